"""`auto` on tables, as a user meets it: when it is chosen, how it stops, resumes and exports."""

import jax
import numpy as np
import pandas as pd
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.encoders import Classes
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.export import describe, export
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.methods import MultiTaskSettings
from hgnn_jax.methods.multitask.auto import MultiTaskAuto
from tests.helpers import SMALL, assert_trees_close, blobs, interrupted, on_devices, steps_trained

X, Y, TASK = blobs()
NOISE = np.random.default_rng(0).standard_normal((120, 128))


@pytest.mark.parametrize(
    ("x", "settings", "scaling", "method"),
    [
        (X, {}, "auto", "table"),
        (NOISE[:, :50], {}, "auto", "table"),
        (NOISE * np.geomspace(1e-3, 1e3, 128), {}, "auto", "table"),
        (NOISE > 0, {}, "auto", "table"),
        (NOISE[:, :50].clip(0, 4).round(), {}, "auto", "table"),  # a questionnaire
        ((8 * NOISE[:, :50]).clip(0, 16).round(), {}, "auto", "prototype"),  # pixels
        (NOISE, {}, "auto", "prototype"),
        (NOISE, {}, "columns", "prototype"),
        (np.where(NOISE.max() == NOISE, -9999, NOISE), {}, "auto", "prototype"),
        (X, {}, "rows", "prototype"),
        (X[:12], {}, "auto", "prototype"),
        (X, {"sharing": "offset"}, "auto", "prototype"),
        (X, {"l2": 0.1}, "auto", "prototype"),
        (X, {"sharing": "dmtl"}, "auto", "hgnn"),
    ],
)
def test_auto_tells_tables_from_features(x, settings, scaling, method):
    auto, labelled = MultiTaskAuto(MultiTaskSettings(**settings)), FitLabels(Y[: len(x)], TASK[: len(x)])
    preprocessed = preprocess_multitask(
        EncoderSettings(scaling=scaling), Classes, x, labelled, auto.abilities
    )
    assert auto.choose(preprocessed.problem) == method
    assert not (method == "table" and preprocessed.scaling.by_row)


def test_what_the_table_model_cannot_do_is_refused():
    with pytest.raises(InputError, match="at least 20 rows"):
        MultiTaskClassifier(augment="table").fit(X[:12], Y[:12])
    with pytest.raises(InputError, match="sharing would have no effect"):
        MultiTaskClassifier("dmtl", "table").fit(X, Y)


@pytest.mark.slow
def test_on_noise_it_stops_early_and_gives_the_base_rate_and_resumes_exactly(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((400, 6)), rng.random(400) < 0.15
    whole = MultiTaskClassifier(hidden=16).fit(x, y, np.arange(400) % 2)
    risk, taken = whole.predict_proba(NOISE[:, :6], TASK)[:, 1], len(whole.history_["loss"])
    assert taken < whole.recipe_["steps"] / 2 and abs(risk.mean() - y.mean()) < 0.02 and risk.std() < 0.05
    model = MultiTaskClassifier(hidden=16, checkpoint_dir=tmp_path)
    with interrupted(after_step=100):
        model.fit(x, y, np.arange(400) % 2)
    for expected in (range(100, taken), ()):  # the second time it has finished
        with steps_trained() as steps:
            model.fit(x, y, np.arange(400) % 2)
        assert [step for step in steps if step < taken] == list(expected)  # one call is loaded ahead
        assert len(model.history_["loss"]) == taken
        np.testing.assert_array_equal(model.predict_proba(NOISE[:, :6], TASK)[:, 1], risk)


@pytest.mark.slow
def test_four_devices_train_the_same_networks():
    one = MultiTaskClassifier(**SMALL).fit(X, Y, TASK)
    with on_devices(4):
        four = MultiTaskClassifier(**SMALL).fit(X, Y, TASK)
    np.testing.assert_allclose(four.history_["loss"][:20], one.history_["loss"][:20], rtol=1e-3)
    assert_trees_close(four.predict_proba(X, TASK), one.predict_proba(X, TASK), 0.02)


@pytest.mark.slow
def test_it_falls_back_on_the_linear_model_or_on_trees_as_the_labels_ask():
    rng = np.random.default_rng(0)
    x, task = rng.standard_normal((600, 6)), np.arange(600) % 2
    for y, member in ((x.sum(1) + task, "linear"), (5.0 * (x[:, 0] > 0.3) * (x[:, 1] < 0), "boosted trees")):
        model = MultiTaskRegressor(**SMALL).fit(
            x[:400], y[:400] + 0.05 * rng.standard_normal(400), task[:400]
        )
        assert model.recipe_["shares"][member] > 0.6 and model.score(x[400:], y[400:], task[400:]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("augment", ["auto", "none"])
def test_export_holds_bounds_several_labels_and_the_unknown_task(augment):
    y = pd.DataFrame({"three": Y, "two": np.where(TASK, X[:, 0] > 0, np.nan)})
    model = MultiTaskClassifier(augment=augment, unknown_task="shared", metric="f1", **SMALL).fit(X, y, TASK)
    new, task = np.where(np.eye(120, 6), -9999, X).astype(np.float32), np.arange(120, dtype=np.int32) % 3
    found = jax.export.deserialize(export(model).serialize()).call(new, task)
    three, two = model.predict_proba(new, task)
    np.testing.assert_allclose(found, np.stack([three, np.pad(two, [(0, 0), (0, 1)])], 1), atol=1e-4)
    told = describe(model)
    assert (list(told["labels"]), told["unknown_task"], len(told["decision_factors"])) == (list(y), 2, 2)


@pytest.mark.slow
def test_an_export_agrees_on_values_halfway_between_those_of_training(brief_table_model):
    rng = np.random.default_rng(0)
    even = 2 * rng.integers(0, 12, (400, 3))
    y = (even % 4).sum(1) + rng.normal(0, 0.1, 400)
    model = MultiTaskRegressor().fit(0.1 * even + 7, y)
    assert model.recipe_["shares"]["boosted trees"] > 0.1
    odd = 0.1 * (even + 1) + 7
    exported = export(model).call(np.float32(odd), np.zeros(400, np.int32))
    np.testing.assert_allclose(exported, model.predict(odd), atol=1e-3)


def test_an_export_takes_the_columns_in_the_order_of_the_training_table():
    frame = pd.DataFrame(X[:, :3], columns=["x10", "b", "x2"])
    model = MultiTaskClassifier("dmtl", "none", **SMALL).fit(frame, Y, TASK)
    assert [each["column"] for each in describe(model)["x"]] == list(frame)
    exported = export(model).call(
        frame.to_numpy(np.float32), np.unique(TASK, return_inverse=True)[1].astype(np.int32)
    )
    np.testing.assert_allclose(exported, model.predict_proba(frame, TASK), atol=1e-5)
    assert model.learnt_.scaling.order == (1, 2, 0)
