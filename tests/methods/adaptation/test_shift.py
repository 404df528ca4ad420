"""The numerical parts of our adapters, against plain NumPy."""

import chex
import numpy as np
import pytest
import scipy.linalg
from scipy.special import expit, ndtri, softmax

from experiments.studies.adaptation import estimate_errors
from hgnn_jax.encoders import Classes, Values
from hgnn_jax.evaluation.metrics import target_scores
from hgnn_jax.evaluation.outcomes import Answers, Truth
from hgnn_jax.methods import Problem
from hgnn_jax.methods.adaptation import target_labels
from hgnn_jax.methods.adaptation.shift import algebra, calibration, discriminant, shares
from hgnn_jax.methods.adaptation.shift.importance import importance_weights
from hgnn_jax.methods.adaptation.shift.moments import Moments, distance_ratio
from hgnn_jax.methods.base import Estimates
from hgnn_jax.methods.folds import stratified_folds
from hgnn_jax.methods.models import Mixture, Model
from tests.helpers import blobs

RNG = np.random.default_rng(0)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def sides(source, target):
    x, group = np.concatenate([source, target]), np.repeat([0, 1], [len(source), len(target)])
    return Problem(x.astype(np.float32), np.zeros(len(x)), group, Values(np.zeros(2), np.ones(2)))


class Scaled(Model, saved_as="test_scaled"):
    factor: np.ndarray

    def outputs(self, x, group):
        return self.factor * x


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_squared_distances(self):
        a, b = RNG.standard_normal((3, 4)), RNG.standard_normal((5, 4))
        expected = [[sum((p - q) ** 2) for q in b] for p in a]
        np.testing.assert_allclose(self.variant(algebra.squared_distances)(a, b), expected, atol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_cosines_are_those_of_fishers_discriminant(self):
        (x, y, _), (target, guessed, _) = blobs(30, 5, groups=1), blobs(21, 5, groups=1, seed=1)
        trusted = np.eye(3)[guessed] * (np.arange(21) < 9)[:, None]
        rows, classes = np.concatenate([x, target[:9]]).astype(float), np.concatenate([y, guessed[:9]])
        means = np.array([rows[classes == k].mean(0) for k in range(3)])
        within = (
            sum(np.outer(row - means[k], row - means[k]) for row, k in zip(rows, classes, strict=True)) / 39
        )
        within += 0.3 * np.trace(within) / 5 * np.eye(5)
        axes = scipy.linalg.eigh(np.cov(means.T), within)[1][:, -2:]
        source, projected = (unit((side - means.mean(0)) @ axes) for side in (x, target))
        start = own = np.array([unit(source[y == k].sum(0)) for k in range(3)])
        for _ in range(3):
            own = unit(softmax(projected @ own.T / 0.1, axis=1).T @ projected + 2 * start)
        given = discriminant.inputs_of(x, np.eye(3)[y], target), algebra.on_device(trusted)
        found = self.variant(discriminant.cosines)(*given, discriminant.View(5, 0, 0.3, 0.4))
        np.testing.assert_allclose(found[:21], projected @ (0.6 * start + 0.4 * own).T, atol=1e-3)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_mixture_averages_probabilities(self):
        x, members = RNG.standard_normal((4, 3)), (Scaled(np.array(1.0)), Scaled(np.array(-3.0)))
        found = self.variant(Mixture.outputs)(Mixture(members, np.array([0.75, 0.25])), x, np.zeros(4, int))
        expected = [0.75 * softmax(row) + 0.25 * softmax(-3 * row) for row in x]
        np.testing.assert_allclose(np.exp(found), expected, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 10_000])
def test_nearest_rows_across_blocks_and_far_from_zero(offset):
    rows, queries = (offset + RNG.standard_normal((count, 3)) for count in (70, 600))
    expected = [np.argsort(((rows - query) ** 2).sum(1))[:3] for query in queries]
    assert np.mean(algebra.nearest(queries, rows, 3) == expected) > 0.995  # float32 may swap a near tie


def test_no_row_is_its_own_neighbour_even_among_duplicates():
    found = algebra.nearest_others(np.repeat([[0.0], [1.0]], 6, axis=0), 3)
    assert (found != np.arange(12)[:, None]).all() and (found // 6 == np.arange(12)[:, None] // 6).all()


def test_kernel_ridge():
    rows, truth, queries = (RNG.standard_normal(shape) for shape in ((20, 3), (20, 2), (7, 3)))
    penalties, width = RNG.uniform(0.1, 1, 20), np.mean([sum((p - q) ** 2) for p in rows for q in rows])

    def kernel(a):
        return np.array([[np.exp(-sum((p - q) ** 2) / width) for q in rows] for p in a])

    weights = np.linalg.solve(kernel(rows) + np.diag(penalties), truth - truth.mean(0))
    found = algebra.kernel_ridge(rows, truth, penalties, queries)
    np.testing.assert_allclose(found, truth.mean(0) + kernel(queries) @ weights, atol=1e-4)


def test_standardising_undoes_a_change_of_units_and_leaves_indicators():
    source, target = (
        np.column_stack([RNG.standard_normal((900, 2)), RNG.random(900) < p]) for p in (0.5, 0.9)
    )
    problem = sides(source, target * [3, 1, 1] + [20, -9, 0])
    moved = Moments.standardising(problem).moved(problem)
    np.testing.assert_allclose(moved.x[:900], source, atol=1e-5)
    np.testing.assert_allclose(moved.x[900:], target, atol=0.35)
    np.testing.assert_array_equal(moved.x[900:, 2], target[:, 2])
    assert distance_ratio(problem) > 10 and distance_ratio(moved) < 1.3


def test_importance_weights_favour_the_targets_region_and_keep_half_the_rows():
    source = RNG.standard_normal((400, 2))
    weights = importance_weights(sides(source, RNG.standard_normal((400, 2)) + np.array([2, 0])))[:400]
    assert weights.mean() == pytest.approx(1) and np.mean(weights**2) <= 2
    assert np.average(source[:, 0], weights=weights) > 0.4


def test_a_labelled_target_row_never_answers_for_itself():
    labels = np.repeat([2, 0, 1], 3)
    assert all(sorted(stratified_folds(3, labels)[labels == k]) == [0, 1, 2] for k in range(3))
    assert not target_labels.cross_validated(labels, lambda kept: kept).any()


def test_anchors_move_a_mixtures_shares_the_further_the_more_they_are():
    truth, prior = RNG.standard_normal((400, 1)), {"a": 1.0, "b": 0.0}
    held_out = truth + RNG.standard_normal((2, 400, 1)) * np.array([1, 0.5])[:, None, None]
    few, many = (shares.by_target_labels(prior, held_out[:, :n], truth[:n])["b"] for n in (3, 400))
    assert few < 0.5 and many == pytest.approx(0.8, abs=0.06)  # the inverse variances are as 1 to 4
    lucky = np.stack([truth[:4] + 0.01, truth[:4]])
    assert shares.by_target_labels(prior, lucky, truth[:4])["b"] < 0.01


def test_temperatures():
    logits = 5 * RNG.standard_normal((2000, 4))
    temperature = calibration.temperature_for(logits, 0.6)
    assert softmax(logits / temperature, axis=1).max(1).mean() == pytest.approx(0.6, abs=1e-3)
    classes = (logits / 2 + RNG.gumbel(size=logits.shape)).argmax(1)  # drawn at a temperature of 2
    assert calibration.temperature_at(1.0, logits, classes) == pytest.approx(2, rel=0.1)
    near, far = (calibration.temperature_at(distance, logits[:0], classes[:0]) for distance in (1, 10))
    assert near == 1 and far > 1.5


def test_labels_correct_the_estimate_however_their_rows_were_picked():
    ranks = RNG.permutation(20_000) / 20_000 + 2.5e-5
    right = RNG.random(len(ranks)) < expit(2 + 1.75 * ndtri(ranks))
    assert right[ranks < 0.2].mean() < right.mean() - 0.3
    for rows in (ranks < 0.2, ranks > 0.5, np.arange(2000)):
        for guess in (0.5, 0.95):
            found = calibration.with_target_labels(guess, right[rows], ranks[rows])
            assert found == pytest.approx(right.mean(), abs=0.025)
    evenly = (np.arange(50) + 0.5) / 50
    assert calibration.with_target_labels(0.9, evenly > 0.5, evenly) == pytest.approx(0.7, abs=0.002)


def test_scores_by_hand():
    truth, chosen = np.array([0, 0, 0, 0, 1, 2, 2]), np.array([0, 2, 2, 1, 1, 2, 0])
    target = Classes(np.arange(3), last_is_unknown=True)
    found = target_scores(Answers(target, np.eye(3)[chosen]), Truth.for_target(target, truth))
    assert found == pytest.approx({"accuracy": 300 / 7, "h_score": 200 / (1 / 0.625 + 1 / 0.5)})
    answers, y = np.array([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8], [0.6, 0.4]]), np.array(["a", "b", "b", "z"])
    errors = estimate_errors(
        Classes(np.array(["a", "b"])), answers, y, Estimates(0.9, 0, np.array([0.5, 0.5]), 0)
    )
    assert errors == pytest.approx({"confidence_gap": 25, "accuracy_error": 40, "shares_error": 25})
