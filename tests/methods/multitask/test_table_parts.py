"""The members of the blend for tables, against plain NumPy loops and against scikit-learn's own answers."""

import chex
import jax
import numpy as np
import numpy.lib.recfunctions
import pytest
from scipy.special import logsumexp, softmax

from hgnn_jax import InputError, MultiTaskClassifier
from hgnn_jax.core.objective import Batch
from hgnn_jax.encoders import Values
from hgnn_jax.methods import Problem
from hgnn_jax.methods.folds import stratified_folds
from hgnn_jax.methods.multitask.table import mixed, network, trees
from hgnn_jax.methods.multitask.table.bagging import Bagging, resolve
from hgnn_jax.methods.multitask.table.blending import fit_weights
from hgnn_jax.methods.multitask.table.coding import folded
from hgnn_jax.methods.multitask.table.data import FoldedData, losses_of
from hgnn_jax.methods.multitask.table.forest import Tree, build_forest, leaf
from hgnn_jax.training.batches import rows_of
from hgnn_jax.training.stopping import Stopping


def data_of(width, rows=150, labels=1, tasks=3, seed=0):
    """The last label has gaps, if there are several."""
    rng = np.random.default_rng(seed)
    x, group = rng.standard_normal((rows, 4), np.float32), np.arange(rows, dtype=np.int32) % tasks
    signal = x[:, :labels, None] * np.linspace(2, -2, width) + rng.normal(size=(tasks, labels, width))[group]
    signal += 0.3 * rng.normal(size=signal.shape)
    truth = (signal if width == 1 else signal == signal.max(2, keepdims=True)).astype(np.float32)
    weight = np.ones((rows, labels), np.float32)
    weight[::4, 1:] = 0
    return FoldedData(
        x, group, truth, weight, stratified_folds(5, truth[:, 0].argmax(1), group, seed=seed), seed
    )


def bagging_of(data):
    return Bagging(data, resolve(MultiTaskClassifier(hidden=5, dropout=0), data))


def network_by_loops(p, table, row, task):
    scaled = (row - table["centre"]) * table["inverse_spread"]
    z, gain, waves = scaled / np.sqrt(1 + scaled**2 / 9), 1 + 5 * p["gain"], []
    for i, (frequency, phase) in enumerate(
        zip(p["numbers"]["frequency"], p["numbers"]["phase"], strict=True)
    ):
        slot = i % len(table["numbers"])
        column = table["numbers"][slot]
        part = (frequency * z[column] + phase + 0.5) % 1 - 0.5
        waves.append(0.3 * gain[column] * table["is_number"][slot] * 8 * part * (1 - 2 * abs(part)))
    hidden = np.r_[z * gain, waves, table["trust"][task] * p["task_embedding"]["values"][task]]
    rank = table["rank"][task]
    for layer in range(2):
        hidden = hidden @ p[f"layer_{layer}"]["kernel"] + p[f"layer_{layer}"]["bias"]
        own = table["rank_trust"][rank] * p[f"task_gain_{layer}"]["values"][rank]
        hidden = hidden / (1 + np.exp(-hidden)) * (1 + 5 * own)
    last = hidden @ p["last"]["kernel"] + p["last"]["bias"] + 0.1 * scaled @ p["linear"]["kernel"]
    return table["base"] + last + table["trust"][task] * p["task_bias"]["values"][task]


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_waves_and_the_clip(self):
        turns = np.linspace(-2, 2, 81, dtype=np.float32)
        np.testing.assert_allclose(self.variant(network.wave)(turns), np.sin(2 * np.pi * turns), atol=0.06)
        np.testing.assert_allclose(
            self.variant(network.smooth_clip)(np.array([0, 4.0, -1e9])), [0, 2.4, -3], 1e-6
        )

    @chex.variants(with_jit=True, without_jit=True)
    def test_losses(self):
        logits, truth = np.array([[1.0, 2, 4]]), np.array([[0.0, 1, 0]])
        np.testing.assert_allclose(self.variant(losses_of)(logits, truth), [logsumexp(logits) - 2], 1e-6)
        np.testing.assert_allclose(self.variant(losses_of)(logits[:, 2:], truth[:, 1:2]), [4.5])

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_forest_walks_its_trees_and_its_tasks_codes(self):
        def stump(feature, threshold, left, right):
            arrays = [feature, 0, 0], [threshold, 0, 0], [[1, 2], [0, 0], [0, 0]], [False, True, True]
            return Tree(*map(np.array, arrays), np.array([[0], [left], [right]]), 1)

        sums = [[stump(0, 1.0, 1, 2), stump(1, 0.5, 10, 20)], [leaf(np.array([7.0]))]]
        forest = build_forest(sums, codes=np.array([[0], [1]]))
        x = np.array([[1.0], [0.5], [1.1]], np.float32)
        assert self.variant(forest.outputs)(x, np.array([0, 1, 1])).tolist() == [[11, 7], [21, 7], [22, 7]]


def test_the_network_and_a_small_tasks_trust():
    data = data_of(3, rows=40, tasks=2)
    bagging = bagging_of(data)
    (job, packing), table = bagging.job(), rows_of(bagging.table(), 0)
    params = packing.unpack(np.random.default_rng(0).normal(0, 0.3, job.params.shape[1]).astype(np.float32))
    found, _ = jax.jit(bagging.network.apply)({"params": params, "table": table}, bagging.x[:3], np.arange(3))
    expected = [network_by_loops(params, table, bagging.x[i], i) for i in range(3)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(table["trust"][:3], [20 / 30, 20 / 30, 0])


def test_only_the_largest_tasks_have_gains():
    sizes = np.random.default_rng(0).permutation(40) + 1
    data = data_of(1, rows=sizes.sum())
    data.group[:] = np.repeat(np.arange(40), sizes)
    table = rows_of(bagging_of(data).table(), 0)
    trust = table["rank_trust"][table["rank"]]
    np.testing.assert_allclose(trust[:40], np.where(sizes > 9, sizes / (sizes + 500), 0), rtol=1e-6)
    assert not trust[40:].any() and len(set(table["rank"][:40][sizes > 9])) == 31


@pytest.mark.slow
def test_no_network_learns_from_its_own_fold():
    data = data_of(1, rows=40)
    bagging = bagging_of(data)
    job, rows = (job := bagging.job()[0]), job.sampler.rows(0)
    objective = type(job.objective)(job.objective.network, job.objective.packing, 0.0)

    @jax.jit
    def gradient(truth):
        labels = rows_of(job.labels._replace(truth=truth), rows)
        batch = Batch(
            bagging.x[rows], labels, job.sampler.mask, np.arange(rows.size).reshape(rows.shape), rows
        )
        return jax.grad(lambda p: objective(p, job.state, batch, jax.random.key(0), 0)[0])(job.params)

    changed = gradient(data.truth) != gradient(data.truth + (data.fold == 2)[:, None, None])
    assert changed.any(1).tolist() == [True, True, False, True, True]


def test_stopping_keeps_each_members_best_and_waits_for_the_last():
    stopping = Stopping(lambda state: state["loss"], every=10, patience=20)
    best, over = stopping.start({"loss": np.zeros(2), "w": np.zeros((2, 3))}), []
    for step, loss in zip(range(10, 60, 10), [[5, 5], [3, 4], [4, 2], [np.nan, 3], [9, 9]], strict=True):
        best, _ = stopping.review(best, {"loss": np.array(loss), "w": np.full((2, 3), step)}, step)
        over.append(stopping.is_over(best, step))
    assert best.state["w"][:, 0].tolist() == [20, 30] and over == [False] * 4 + [True]


@pytest.mark.parametrize("seed", range(3))
def test_folds_spread_tasks_and_rare_classes(seed):
    rng = np.random.default_rng(seed)
    group, y = rng.integers(0, 4, 203), np.arange(203) < 5
    fold = stratified_folds(5, y, group, seed=seed)
    assert sorted(fold[y]) == [0, 1, 2, 3, 4] and np.ptp(np.bincount(fold)) == 1
    assert all(np.ptp(np.bincount(fold[~y & (group == task)])) <= 1 for task in range(4))


def test_the_mixed_model_solves_hendersons_equations(monkeypatch):
    monkeypatch.setattr(mixed, "_ITERATIONS", 500)
    data, penalties = data_of(1), mixed.Penalties(3.0, 5.0, 20.0)
    data.weight[:] = np.linspace(0.5, 1.5, 150)[:, None]
    design = mixed.Design(data, cuts_tails=False)
    start = mixed.Effects(*(np.zeros((*shape, 5), np.float32) for shape in [(1,), (4,), (3,), (3, 4)]))
    found = design.outputs(design.solve(penalties, start).effects)[np.argsort(design.rows), 2, 0, 0]
    x, tasks = (data.x - data.x.mean(0)) / np.maximum(data.x.std(0), 1), np.eye(3)[data.group]
    whole = np.column_stack([np.ones(150), x, tasks, *(x * tasks[:, [task]] for task in range(3))])
    prior, weight = np.repeat([0, *penalties], [1, 4, 3, 12]), data.weight * (data.fold != 2)[:, None]
    effects = np.linalg.solve(
        whole.T @ (weight * whole) + np.diag(prior), whole.T @ (weight * data.truth[:, 0])
    )
    np.testing.assert_allclose(found, whole @ effects[:, 0], atol=0.01)


@pytest.mark.parametrize("differ", [0.0, 1.0])
def test_tasks_get_slopes_of_their_own_as_far_as_they_differ(differ):
    data, rng = data_of(1, rows=600, tasks=20), np.random.default_rng(1)
    slopes = 1 + differ * rng.standard_normal((20, 4))
    data.truth[:, 0, 0] = (data.x * slopes[data.group]).sum(1) + 0.3 * rng.standard_normal(600)
    model = mixed.fit_mixed(data).model
    found = model.kernel[:, 0] + (0 if model.slopes is None else model.slopes[:20, :, 0])
    assert np.abs(found - slopes).mean() < (0.1 if differ else 0.03)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("fit", [trees.fit_boosted, trees.fit_randomised, mixed.fit_mixed])
def test_a_member_as_arrays_answers_as_it_did_on_the_held_out_rows(fit, width, monkeypatch):
    """With one round, the model is that round's; and the trees' held-out outputs are scikit-learn's."""
    monkeypatch.setattr("hgnn_jax.methods.multitask.table.data._MOST_ROWS_FOR_EVERY_FOLD", 0)
    data = data_of(width, labels=2)
    member, rows = fit(data), data.validation_rows
    found = np.reshape(jax.jit(member.model.outputs)(data.x[rows], data.group[rows]), member.held_out.shape)
    known = data.weight[rows] > 0
    assert len(rows) == 30 and np.ptp(member.held_out[known], axis=0).max() > 1
    np.testing.assert_allclose(found[known], member.held_out[known], atol=1e-4)


@pytest.mark.parametrize("fit", [trees.fit_randomised, mixed.fit_mixed])
def test_held_out_outputs_know_nothing_of_labels_that_are_noise(fit):
    data = data_of(1, rows=200, tasks=100)
    data.truth[:] = np.random.default_rng(1).standard_normal(data.truth.shape)
    assert np.corrcoef(fit(data).held_out.ravel(), data.truth.ravel())[0, 1] < 0.15


def test_the_blend_drops_noise_and_cools_an_overconfident_member():
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((4000, 3))
    truth = rng.multinomial(1, softmax(logits, axis=1))
    weights, bias = fit_weights(np.stack([4 * logits, rng.normal(0, 3, logits.shape)]), truth, np.ones(4000))
    assert weights[0] == pytest.approx(0.25, abs=0.02) and weights[1] < 0.02 and np.abs(bias).max() < 0.1


@pytest.mark.parametrize(
    ("offset", "factor", "keeps_means", "keeps_spreads"),
    [(1, 2, True, True), (100, 2, False, True), (0, 1000, False, False)],
)
def test_tasks_share_a_scale_unless_they_are_far_apart(offset, factor, keeps_means, keeps_spreads):
    group, noise = np.arange(200) % 2, np.random.default_rng(0).standard_normal(200)
    target, coded = Values.fit(np.where(group, offset + factor * (noise + 0.1), noise), group)
    data, recoding = folded(Problem(np.zeros((200, 1)), coded, group, target), 0)
    scores = data.truth[:, 0]
    np.testing.assert_allclose(
        (recoding.shift[group] + recoding.scale[group] * scores)[:, 0], coded, atol=1e-5
    )
    first, second = scores[group == 0], scores[group == 1]
    assert (abs(first.mean() - second.mean()) > 0.1, second.std() > 1.5 * first.std()) == (
        keeps_means,
        keeps_spreads,
    )


@pytest.mark.parametrize("change", ["children swapped", "values unscaled", "field renamed"])
def test_trees_that_scikit_learn_stores_differently_are_refused(change, monkeypatch):
    convert = trees._from_nodes

    def changed(nodes):
        if change == "field renamed":
            return convert(numpy.lib.recfunctions.rename_fields(nodes, {"left": "lower"}))
        tree = convert(nodes)
        swapped = change == "children swapped"
        return (
            tree._replace(children=tree.children[:, ::-1]) if swapped else tree._replace(value=2 * tree.value)
        )

    monkeypatch.setattr(trees, "_from_nodes", changed)
    with pytest.raises(InputError, match="scikit-learn .* keeps its trees in a way"):
        trees.fit_boosted(data_of(1))
