"""`explain`: against Shapley's definition, and on tables as users have them."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from experiments.explanations import additive
from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.methods.shapley import Background, Player
from tests.helpers import SMALL, blobs, small_adapter, table

PLAIN = {"sharing": "dmtl", "augment": "none", "calibration": "none", **SMALL}


@pytest.mark.parametrize("seed", range(3))
def test_values_are_shapleys_where_no_more_than_two_players_interact(seed):
    rng = np.random.default_rng(seed)
    x, pairs, groups = rng.normal(size=(200, 5)), rng.normal(size=(5, 5)), [[0], [1, 4], [2], [3]]
    background = Background.of(x, [Player(np.array(own), True) for own in groups])

    def function(rows):
        return np.einsum("ni,ij,nj->n", np.sin(rows), pairs, rows)[:, None]

    def by_definition(row):
        values, orders = np.zeros(4), list(itertools.permutations(range(4)))
        for start, order in itertools.product(background.starts, orders):
            mixed = start.copy()
            for player in order:
                before = function(mixed[None])
                mixed[groups[player]] = row[groups[player]]
                values[player] += (function(mixed[None]) - before).item()
        return values / len(orders) / len(background.starts)

    (found,) = background.shapley_values(function, x[:3], function(x[:3]))
    offsets = np.mean([by_definition(row) for row in background.references], axis=0)
    np.testing.assert_allclose(found[:, 1:, 0], [by_definition(row) - offsets for row in x[:3]], atol=1e-9)
    np.testing.assert_allclose(found.sum(1), function(x[:3]))


def test_the_background_is_like_the_rows_and_has_none_of_them():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 1)) + [0, 0, 5] * rng.normal(size=(64, 3))
    rows = Background.of(x, [Player(np.array([i]), True) for i in range(3)])
    assert not np.isin(np.vstack([rows.starts, rows.references]), x).any()
    np.testing.assert_allclose(rows.references.mean(0), x.mean(0), atol=0.3)
    assert np.corrcoef(rows.references.T)[0, 1] > 0.9


def test_the_blend_recovers_an_additive_truth(brief_table_model):
    rng = np.random.default_rng(0)
    (x, effects), (new, truth) = additive(2000, rng), additive(300, rng)
    model = MultiTaskRegressor(task="site", calibration="none").fit(x, effects.sum(axis=1))
    found = model.explain(new)
    assert list(found) == ["base", *new] and abs(found.base[0]) < 0.3
    np.testing.assert_allclose(found.sum(axis=1), model.predict(new), atol=1e-9)
    assert found.noise.abs().mean() < 0.05 and ((found[truth.columns] - truth).abs().mean() < 0.2).all()
    pd.testing.assert_frame_equal(model.explain(new[5:8]), found[5:8], atol=1e-6)


def test_classes_sum_to_a_stated_probability_and_columns_follow_x():
    frame = table().assign(id=np.arange(120), base=np.arange(120) % 4)
    x = frame.drop(columns=["outcome", "site"])
    model = MultiTaskClassifier(**PLAIN).fit(x, frame.outcome, frame.site)
    shown = x[x.columns[::-1]].assign(extra="?").set_axis(frame.index + 50)
    found, probabilities = model.explain(shown, frame.site), model.predict_proba(x, frame.site)
    assert list(found) == ["_base", *shown, "task"] and found.index.equals(shown.index)
    assert not found[["id", "extra"]].any(axis=None)
    np.testing.assert_allclose(found.sum(axis=1), probabilities.max(1), atol=1e-6)
    of_one = model.explain(x, frame.site, class_name="007").sum(axis=1)
    np.testing.assert_allclose(of_one, probabilities[:, list(model.classes_).index("007")], atol=1e-6)
    with pytest.raises(InputError, match="no class 'cat'"):
        model.explain(x, frame.site, class_name="cat")


def test_subjects_several_task_columns_and_several_labels():
    rng, i = np.random.default_rng(0), np.arange(240)
    x = pd.DataFrame({"region": i % 2, "ward": i % 3, "patient": i // 6 + 1000, "dose": rng.normal(size=240)})
    y = pd.DataFrame({"p": x.dose + 5 * rng.normal(size=40)[i // 6], "q": 3.0 * x.ward})
    model = MultiTaskRegressor(task=["region", "ward"], **PLAIN).fit(x, y)
    (p, q), predictions = model.explain(x), model.predict(x)
    np.testing.assert_allclose(np.column_stack([p.sum(axis=1), q.sum(axis=1)]), predictions, atol=1e-6)
    assert p.abs().mean()[1:].idxmax() == "patient" and q.region.equals(q.ward) and q.ward.std() > 1
    assert not model.explain(x.assign(patient=1))[0].patient.any()


def test_a_matrix_with_its_tasks_in_a_column_keeps_its_positions():
    x, _, task = blobs()
    joined = np.column_stack([task, x])
    model = MultiTaskRegressor(task=0, **PLAIN).fit(joined, x[:, 2])
    assert list(model.explain(joined)) == ["base", *"0123456"]
    moved = joined + 3 * (np.arange(7) == 3) * x[:, 2].std()
    assert list(model.drift(moved).query("drifted").index) == ["3"]


def test_an_adapter_explains_its_target_and_keeps_none_of_its_rows():
    (x, y, _), target = blobs(), blobs(seed=1)[0] + 1
    model = DomainAdapter("source_only", **small_adapter("source_only")).fit(x, y, target)
    np.testing.assert_allclose(
        model.explain(target).sum(axis=1), model.predict_proba(target).max(1), atol=1e-6
    )
    assert not any(np.isin(leaf, target).any() for leaf in jax.tree.leaves(model.learnt_.explainer))


def test_sparse_rows_are_refused():
    wide = scipy.sparse.csr_array((np.ones(120), (np.arange(120), 7000 * (np.arange(120) % 6))))
    model = MultiTaskClassifier(**PLAIN).fit(wide, np.arange(120) % 2)
    for method, reason in (
        (model.explain, "not the columns of a dense table"),
        (model.drift, "were learnt from"),
    ):
        with pytest.raises(InputError, match=reason):
            method(wide)


def test_a_model_of_a_matrix_takes_a_frames_columns_by_position():
    x, _, _ = blobs()
    model = MultiTaskRegressor(**PLAIN).fit(x, x[:, 2])
    found = model.explain(pd.DataFrame(x, columns=list("uvwxyz")))
    pd.testing.assert_frame_equal(found, model.explain(x).set_axis(["base", *"uvwxyz"], axis=1), atol=1e-5)
