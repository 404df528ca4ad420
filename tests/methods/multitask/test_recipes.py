"""What we add to the papers: prototypes, the ridge blend, pseudo-labels and the label-free choice."""

import chex
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_moons

from hgnn_jax import DomainAdapter, MultiTaskClassifier
from hgnn_jax.encoders import Classes, Values
from hgnn_jax.methods import Problem
from hgnn_jax.methods.adaptation.rada_pseudo import guidance
from hgnn_jax.methods.adaptation.shift.neighbours import agreement, neighbour_graph
from hgnn_jax.methods.adaptation.shift.projection import principal_components
from hgnn_jax.methods.adaptation.shift.pseudo_labels import TargetRows, pseudo_labels
from hgnn_jax.methods.adaptation.shift.selection import Trust, choose
from hgnn_jax.methods.exchange import exchange
from hgnn_jax.methods.multitask import prototypes, ridge
from hgnn_jax.multitask.objective import margin_losses
from tests.helpers import blobs, small_adapter

RNG = np.random.default_rng(0)
SMALL = small_adapter("auto")


def cosine(a, b):
    return a @ b / np.sqrt((a @ a) * (b @ b))


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_exchange(self):
        counts = np.array([[2.0, 1], [3, 0], [1, 0]])
        sums = RNG.standard_normal((3, 2, 4)) * (counts > 0)[..., None]
        drawn, _ = self.variant(exchange)(sums, counts)
        weights = [counts[s, 0] * np.exp(2 * cosine(sums[0, 0], sums[s, 0])) for s in (1, 2)]
        np.testing.assert_allclose(
            drawn[0, 0], np.average(sums[1:, 0] / counts[1:, :1], 0, weights), atol=1e-6
        )
        np.testing.assert_allclose(drawn[:, 1], [np.zeros(4), sums[0, 1], sums[0, 1]], atol=1e-6)

    @chex.variants(with_jit=True, without_jit=True)
    def test_prototype_logits(self):
        x, y, task = blobs(60)
        fitted = prototypes.fit_prototypes(Problem(x, y, task, Classes(np.arange(3))), 1.0)[0]
        row = x[1] - sum(
            d * (x[1] @ axis) * axis
            for d, axis in zip(fitted.whitening.damping, fitted.whitening.axes, strict=True)
        )
        sums = [
            sum(np.exp(10 * cosine(row, fitted.embeddings[t, k]) + 0.5 * t) for t in (0, 1)) for k in range(3)
        ]
        actual = self.variant(prototypes.Prototypes.outputs)(fitted, x[1:2], task[1:2])
        np.testing.assert_allclose(actual[0], 0.1 * np.log(sums), atol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_margin_losses(self):
        actual = self.variant(margin_losses)(np.array([[9.0, 3, 3], [0, 0, 0]]), np.array([0, 1]))
        np.testing.assert_allclose(actual, [0, 2 / 3], atol=1e-6)


def test_prototypes_join_the_network_with_less_weight_as_rows_grow():
    x, y, task = blobs(60)
    model = MultiTaskClassifier(augment="prototype", steps=100, hidden=16).fit(x, y, task)
    (network, embeddings), scaled = model.learnt_.model.members, model.learnt_.encode(x)
    logits = network.outputs(scaled, task) + 10 * 6 / 66 * embeddings.outputs(scaled, task)
    np.testing.assert_allclose(model.predict_proba(x, task), softmax(logits, axis=1), atol=1e-5)


@pytest.mark.parametrize("offset", [0.0, 2.0])
def test_linear_model_shares_as_much_as_the_tasks_allow(offset):
    rng, task = np.random.default_rng(0), np.arange(400) % 20
    x, weights = rng.standard_normal((400, 5)), 1 + offset * rng.standard_normal((20, 5))
    y = (x * weights[task]).sum(1) + task + 0.3 * rng.standard_normal(400)
    fitted = ridge.fit_linear(Problem(x, y, task, Values(np.zeros(20), np.ones(20))))
    assert np.abs(fitted.kernel - weights).mean() < (0.1 if offset else 0.03)
    assert ridge.blend_weight(y + 1, y - 3, y) == pytest.approx(0.75)


def test_pseudo_labels_empty_the_classes_that_the_target_lacks():
    x, y, side = blobs(800, 40, 10)
    kept = (side == 1) & (y < 4)
    source, target = principal_components(x[side == 0], x[kept] + 5)
    guessed = pseudo_labels(source, y[side == 0], TargetRows(target)).classes
    assert (guessed == y[kept]).mean() > 0.98
    weights = guidance(y[side == 0], guessed, 10).weights
    assert weights[:4].min() > 20 * weights[4:].max()


def test_a_collapsed_candidate_is_never_chosen():
    x, y, _ = blobs(300, groups=1)
    noisy, graph = np.where(np.arange(300) % 5, y, (y + 1) % 3), neighbour_graph(x)
    assert choose({"plain": noisy, "collapsed": 0 * y}, graph, {}).method == "plain"
    assert choose({"plain": noisy, "right": y}, graph, {}).method == "right"
    for trust in (Trust(loss=60), Trust(weight=0)):
        assert choose({"plain": noisy, "right": y}, graph, {"right": trust}).method == "plain"


def test_many_target_labels_overrule_the_neighbours_and_few_do_not():
    x, y, _ = blobs(300, groups=1)
    predicted = {"plain": np.where(np.arange(300) % 5, y, (y + 1) % 3), "smooth": y}
    for anchors, winner in ((5, "smooth"), (500, "plain")):
        right = {"plain": np.ones(anchors, bool), "smooth": np.arange(anchors) % 5 > 0}
        assert choose(predicted, neighbour_graph(x), {}, right).method == winner


def test_agreement_is_beyond_chance_whatever_the_class_shares():
    x, y, _ = blobs(2000, groups=1)
    graph, skewed = neighbour_graph(x), (np.random.default_rng(0).random(2000) < 0.1).astype(int)
    assert abs(agreement(graph, skewed).mean()) < 5 and agreement(graph, y).mean() > 90


def test_pseudo_labels_of_distinct_classes_survive_a_change_of_class_shares():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.random(600) < 0.8, rng.random(600) < 0.2]).astype(int)
    x = rng.standard_normal((1200, 20), np.float32) + y[:, None].astype(np.float32)
    source, target = principal_components(x[:600], x[600:])
    guessed = pseudo_labels(source, y[:600], TargetRows(target)).classes
    assert (guessed == y[600:]).mean() > 0.9  # centring alone: 0.77


@pytest.mark.slow
def test_auto_adapts_under_drift_and_holds_back_without():
    (x, y, _), new = blobs(300, groups=1), blobs(300, groups=1, seed=1)[0]
    drifted = new + x[y == 1].mean(0) / 2 - x[y == 0].mean(0) / 2
    model = DomainAdapter(**SMALL).fit(x, y, drifted)
    assert model.score(drifted, y) > 0.97 > (model.candidate_predictions_["source_only"] == y).mean() + 0.05
    assert model.score(x, y, domain="source") > 0.97 and model.recipe_["method"] == "mixture"
    assert all(name in model.recipe_["choice"]["reason"] for name in model.recipe_["shares"])
    x, y = make_moons(600, noise=0.1, random_state=0)
    assert DomainAdapter(**SMALL).fit(x[:300], y[:300], x[300:]).score(x[300:], y[300:]) > 0.97


@pytest.mark.parametrize("sources", ["pool", "exchange"])
@pytest.mark.slow
def test_several_sources(sources):
    x, y, domain = blobs(360, groups=4)
    model = DomainAdapter("rada_pseudo", sources=sources, **SMALL)
    model.fit(x[domain < 3], y[domain < 3], x[domain == 3], domain=domain[domain < 3])
    assert model.score(x[domain == 3], y[domain == 3]) > 0.95
    assert ("exchange" in model.history_) == (sources == "exchange") and list(model.domains_) == [0, 1, 2]
