"""The estimators as a user meets them."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax import multitask as mt
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.schema import labels
from tests.helpers import SMALL, assert_trees_close, blobs, slow, small_adapter, table

X, Y, TASK = blobs()
NEW = blobs(seed=1)[0]


@pytest.mark.parametrize(
    ("sharing", "form", "augment"),
    [
        ("auto", "tucker", "auto"),
        ("dmtl", "tucker", "hgnn"),
        slow("dmtrl", "tucker", "class"),
        slow("dmtrl", "tt", "none"),
        slow("dmtrl", "laf", "task"),
        slow("tnrmtl", "tucker", "none"),
        slow("tnrmtl", "tt", "prototype"),
        slow("tnrmtl", "laf", "hgnn"),
    ],
)
def test_classifiers_learn_and_predict_each_row_alone(sharing, form, augment):
    model = MultiTaskClassifier(sharing, augment, form=form, **SMALL).fit(X, Y, task=TASK)
    assert model.score(NEW, Y, task=TASK) > 0.95
    together = model.predict_proba(NEW, TASK)
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(NEW[7:8], TASK[7]), together[7:8], atol=1e-6)
    assert (model.task_embeddings_ is not None, model.class_embeddings_ is not None) == (
        augment in ("hgnn", "task"),
        augment in ("hgnn", "class"),
    )


def test_prediction_is_eq_3_with_embeddings_of_the_whole_training_set():
    model = MultiTaskClassifier("dmtl", "hgnn", **SMALL).fit(X, Y, TASK)
    by_task = [
        np.stack([a[t == TASK] for t in range(2)])
        for a in (model.learnt_.encode(X), model.hidden_features(X), Y)
    ]
    found, head = (
        jax.jit(mt.HGNN(3).apply)({"params": model.params_["hgnn"]}, *by_task),
        model.params_["head"],
    )
    scores = mt.prediction_scores(
        model.hidden_features(NEW), found.task[1], found.classes[1], head["kernel"][1], head["bias"][1]
    )
    np.testing.assert_allclose(model.predict_proba(NEW, 1), scores / scores.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(
    ("sharing", "augment"),
    [("dmtl", "hgnn"), slow("dmtrl", "hgnn"), slow("tnrmtl", "none"), ("auto", "auto")],
)
def test_regressors_learn_tasks_in_different_units(sharing, augment):
    def targets(x):
        return np.where(TASK, 1e9 + x[:, 0].astype(float), 1e-3 * x[:, 1])

    predicted = (
        MultiTaskRegressor(sharing, augment, **SMALL | {"steps": 300})
        .fit(X, targets(X), TASK)
        .predict(NEW, TASK)
    )
    for t in range(2):
        assert np.mean((predicted - targets(NEW))[t == TASK] ** 2) < 0.15 * targets(NEW)[t == TASK].var()


def test_scikit_learn_conventions():
    for model in (MultiTaskClassifier("dmtrl", steps=3), MultiTaskRegressor(seed=4), DomainAdapter("dann")):
        assert clone(model).get_params() == model.get_params()
        assert is_regressor(model) != is_classifier(model)
        with pytest.raises(NotFittedError):
            model.predict(X)


def test_frames_with_text_gaps_and_wild_scales_and_labels_as_given():
    frame = table()
    frame.loc[::9, "a"] = np.nan
    frame["id"], frame["c"] = [f"row {i}" for i in range(len(frame))], frame.c.astype(float) * 1e-3 + 1e9
    x, before = frame.drop(columns=["site", "outcome"]), frame.copy()
    model = MultiTaskClassifier(**SMALL).fit(x, frame.outcome, frame.site)
    pd.testing.assert_frame_equal(frame, before)
    assert list(model.classes_) == ["+1", "-1", "007"] and list(model.feature_names_in_) == list(x)
    assert (
        model.predict(frame[["outcome", "c", "colour", "a", "größe"]], frame.site) == frame.outcome
    ).mean() > 0.9
    with pytest.raises(InputError, match="lacks the columns 'c'"):
        model.predict(x.drop(columns="c"), frame.site)
    with pytest.raises(InputError, match="unknown task 'east'"):
        model.predict(x, "east")


def test_labels_that_differ_only_in_case_are_pointed_out(caplog):
    assert list(labels.encode_classes(["yes", "Yes.", "no"], 3)[0]) == ["Yes.", "no", "yes"]
    assert "'Yes.', 'yes' count as different classes" in caplog.text


def test_column_coding():
    columns = TableEncoder().fit(pd.DataFrame({"n": [1, np.nan, 3, 8], "t": ["a", "b", "a", "b"]}))
    assert columns.transform(pd.DataFrame({"t": ["b", "new"], "n": [np.nan, 2]})).tolist() == [
        [3, 1, 0, 1],
        [2, 0, 0, 0],
    ]


@pytest.mark.parametrize("augment", ["hgnn", "auto"])
@pytest.mark.slow
def test_many_unequal_tasks_with_missing_classes(augment):
    x, y, _ = blobs(600, groups=1)
    task = np.r_[np.arange(60), np.arange(140) % 20, np.zeros(400, int)]
    model = MultiTaskClassifier(augment=augment, **SMALL).fit(x, 2 * y - 1, task)
    assert model.score(x, 2 * y - 1, task) > 0.95 and model.task_attention_.shape == (60, 60)
    np.testing.assert_allclose(model.task_attention_.sum(1), 1, atol=1e-5)


def test_auto_scaling():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    deep = np.maximum(rng.standard_normal((300, 64)) + rng.standard_normal((2, 64))[y], 0)
    loudness = np.abs(rng.standard_normal((300, 64))) * (1 + y[:, None])
    cases = deep, np.round(3 * deep), deep * np.geomspace(1e-4, 1e4, 64), loudness, deep[:, :5]
    scalings = [fit_scaling(x, "auto", y) for x in cases]
    assert [(s.by_row, s.root) for s in scalings] == [(True, False), (True, True), *[(False, False)] * 3]


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["cat", "dog"] * 9, "classification"),
        (["-1", "+1"] * 9, "classification"),
        (np.arange(650) % 65, "classification"),
        (np.linspace(0, 1, 50), "regression"),
        (np.random.default_rng(0).poisson(40, 500), "regression"),
    ],
)
def test_inferring_the_kind(y, kind):
    assert labels.infer_kind(np.array(y))[0] == kind


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, (X, 0 * Y), "only one class"),
        ({}, (X, Y[1:]), "one value for each of the 120 rows"),
        ({}, (X * np.inf, Y), "infinite value in row 0"),
        ({}, (X[:0], Y[:0]), "shape"),
        ({}, (np.ones((2001, 1)), np.arange(2001)), "2,001 classes exceed"),
        ({"sharing": "soft"}, (X, Y), "sharing must be one of"),
        ({"steps": 0}, (X, Y), "steps must be"),
        ({"augment": "hgnn", "hidden": 10**8}, (X, Y), "over the limit"),
    ],
)
def test_bad_input(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        MultiTaskClassifier(**settings).fit(*arguments)


ADAPTER = small_adapter("rada")


@pytest.mark.parametrize("method", ["source_only", "dann", "mada", "multiclass", "rada"])
def test_adapters_learn_the_classes_and_refit_identically(method):
    model = DomainAdapter(method, **small_adapter(method))
    first = model.fit(X, Y, X_target=NEW + 0.5).params_
    assert model.score(NEW + 0.5, Y) > 0.95 and model.transform(NEW).shape == (120, 16)
    assert_trees_close(model.fit(X, Y, X_target=NEW + 0.5).params_, first, 0)
    sizes = {"source_only": 0, "dann": 17 * 17, "mada": 3 * (17 * 33)}
    assert model.discriminator_size_ == sizes.get(method, 17 * 19)


def drifted(seed):
    """Three classes, each high in a column of its own. In the target, the first column reads high."""
    rng, y = np.random.default_rng(seed), np.arange(300) % 3
    source, target = 3 * np.eye(3, 6)[y] + 0.6 * rng.standard_normal((2, 300, 6))
    return source, y, target + 3 * np.eye(6)[0]


def drift_accuracies(method, **settings):
    width = None if method == "source_only" else 32
    model = DomainAdapter(method, steps=1000, bottleneck=16, discriminator_width=width, **settings)
    problems = {seed: drifted(seed) for seed in range(3)}
    return np.array(
        [model.set_params(seed=seed).fit(x, y, new).score(new, y) for seed, (x, y, new) in problems.items()]
    )


@pytest.mark.parametrize("method", ["dann", "rada"])
@pytest.mark.slow
def test_adversarial_methods_beat_source_only_under_drift_and_owe_it_to_the_reversal(method):
    unadapted, adapted = drift_accuracies("source_only"), drift_accuracies(method)
    assert adapted.min() > 0.95 and (adapted - unadapted).min() > 0.04
    assert abs((drift_accuracies(method, reversal=0) - unadapted).mean()) < 0.02


def test_the_regulariser_lowers_the_divergence_and_relationships_have_names():
    y = np.array(["a", "b", "c"])[Y]
    plain, rada = (DomainAdapter(m, **ADAPTER).fit(X, y, NEW + 0.5) for m in ("multiclass", "rada"))
    assert rada.history_["divergence"][-1] < plain.history_["divergence"][-1]
    relationships = rada.class_relationships()
    assert relationships.loc["a", "b"] == relationships.loc["b", "a"] and relationships.loc["c", "c"] == 1


@pytest.mark.parametrize(("classes", "steps"), [(2, 100), (345, 500)])
@pytest.mark.slow
def test_rada_learns_with_two_classes_and_with_more_than_its_bottleneck(classes, steps):
    x, y, side = blobs(max(200, 8 * classes), 64, classes, shift=0.2)
    model = DomainAdapter("rada", steps=steps).fit(x[side == 0], y[side == 0], x[side == 1])
    assert model.score(x[side == 1], y[side == 1]) > 0.9
