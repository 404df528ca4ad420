"""Rare classes: the rows' and the classes' weights, and the decision rule."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, f1_score

from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.encoders import Classes, Values
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.weights import training_weights
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.methods import MULTITASK_METHODS, Problem
from hgnn_jax.methods.multitask import ridge
from hgnn_jax.methods.multitask.decisions import fit_decision_factors, held_out_fifth
from tests.helpers import SMALL, blobs, slow

X, Y, TASK = blobs()


def rare(rows, seed):
    """About a tenth are positive, with a known risk."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 6))
    risk = expit(1.2 * x[:, 0] - 2.7)
    return x, (rng.random(rows) < risk) * 1, np.arange(rows) % 2, risk


def test_class_weights_multiply_the_rows_own():
    target, y, own = Classes(np.array(["a", "b"])), np.array([0, 0, 0, 1]), np.array([1.0, 1, 2, 4])
    np.testing.assert_allclose(training_weights(target, y, None, "balanced"), [2 / 3, 2 / 3, 2 / 3, 2])
    np.testing.assert_allclose(training_weights(target, y, own, "balanced"), [0.5, 0.5, 1, 2])
    np.testing.assert_allclose(training_weights(target, y, own, {"b": 3}), [0.25, 0.25, 0.5, 3])
    assert training_weights(target, y, np.full(4, 7.0), None) is None


def test_a_row_of_weight_zero_is_a_row_left_out(caplog):
    y, task, weight = np.r_[Y, 9], np.r_[TASK, 5], np.r_[np.ones(120), 0]
    preprocessed = preprocess_multitask(
        EncoderSettings(), Classes, np.r_[X, X[:1] + 3], FitLabels(y, task, weight)
    )
    plain = preprocess_multitask(EncoderSettings(), Classes, X, FitLabels(Y, TASK))
    assert preprocessed.problem.fingerprint() == plain.problem.fingerprint() and "weight 0 (1)" in caplog.text
    assert (list(preprocessed.groups), list(preprocessed.problem.target.names)) == ([0, 1], [0, 1, 2])


@pytest.mark.parametrize(
    ("model", "weight", "message"),
    [
        (MultiTaskClassifier(), np.r_[1, -1, np.ones(118)], "weight in row 2"),
        (MultiTaskClassifier(), np.r_[1, 1, np.nan, np.ones(117)], "weight is missing in row 3"),
        (MultiTaskClassifier(), np.zeros(120), "every row's weight is zero"),
        (MultiTaskClassifier(), np.ones(5), "one value for each of the 120"),
        (MultiTaskClassifier(class_weight="even"), None, "must be 'balanced' or"),
        (MultiTaskClassifier(class_weight={7: 2}), None, "names '7', but the classes are"),
        (MultiTaskClassifier(class_weight={1: 0}), None, "number above 0"),
        (MultiTaskClassifier(metric="auc"), None, "metric must be one of"),
        (MultiTaskRegressor(metric="f1"), None, "are for classes"),
    ],
)
def test_bad_weights_are_refused(model, weight, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y, TASK, weight)


def test_a_method_that_would_ignore_weights_gets_none(monkeypatch):
    monkeypatch.setattr(MULTITASK_METHODS, "_entries", dict(MULTITASK_METHODS._entries))
    MULTITASK_METHODS.register("plain", lambda settings: object())
    with pytest.raises(InputError, match="augment='plain' takes no weights"):
        MultiTaskClassifier(augment="plain").fit(X, Y, TASK, Y + 1)


@pytest.mark.parametrize("augment", ["auto", slow("prototype"), slow("hgnn")])
def test_weights_settle_which_of_two_labellings_is_learnt(augment):
    x, y, task = np.r_[X, X], np.r_[Y, (Y + 1) % 3], np.r_[TASK, TASK]
    for weights, truth in (([9, 1], Y), ([1, 9], (Y + 1) % 3)):
        model = MultiTaskClassifier(augment=augment, **SMALL).fit(x, y, task, np.repeat(weights, 120))
        assert model.score(X, truth, TASK) > 0.9


def test_weighted_ridge_is_weighted_least_squares():
    x, weight = np.r_[X, X].astype(float), np.repeat([1.5, 0.5], 120)
    problem = Problem(x, x[:, 0] * np.repeat([1, 2], 120), np.r_[TASK, TASK], Values(np.zeros(2), np.ones(2)))
    kernel = ridge.fit_linear(dataclasses.replace(problem, weight=weight)).kernel
    np.testing.assert_allclose(kernel[:, 0], 1.25, atol=0.08)


@pytest.mark.parametrize(
    ("metric", "score"), [("balanced_accuracy", balanced_accuracy_score), ("f1", f1_score)]
)
@pytest.mark.parametrize("distortion", [1, 5])
def test_the_rule_is_near_the_best_threshold_even_if_the_probabilities_are_off(metric, score, distortion):
    _, y, _, risk = rare(4000, 0)
    odds = np.c_[1 - risk, distortion * risk]
    probabilities = odds / odds.sum(1, keepdims=True)
    leaning = fit_decision_factors(probabilities, y, np.ones(4000), np.bincount(y) / 4000, metric)
    best = max(score(y, risk > threshold) for threshold in np.linspace(0.02, 0.5, 25))
    assert score(y, (probabilities * leaning).argmax(1)) > best - 0.02 > score(y, risk > 0.5) + 0.1


def test_a_trial_keeps_a_row_of_every_class_in_every_task():
    y, task = np.r_[Y, 3, 4], np.r_[TASK, 0, 2]
    is_held = held_out_fifth(Problem(np.zeros((122, 1)), y, task, Classes(np.arange(5))), seed=0)
    assert 22 <= is_held.sum() <= 25 and not is_held[-2:].any()


@pytest.mark.slow
@pytest.mark.parametrize("augment", ["auto", "prototype"])
def test_a_metric_moves_the_decisions_and_not_the_probabilities(augment):
    (x, y, task, _), (new, truth, new_task, risk) = rare(1000, 0), rare(4000, 1)
    plain, balanced = (
        MultiTaskClassifier(augment=augment, metric=metric, **SMALL).fit(x, y, task)
        for metric in ("accuracy", "balanced_accuracy")
    )
    probabilities = plain.predict_proba(new, new_task)
    np.testing.assert_array_equal(balanced.predict_proba(new, new_task), probabilities)
    scores = [balanced_accuracy_score(truth, model.predict(new, new_task)) for model in (plain, balanced)]
    assert scores[1] > scores[0] + 0.05
    assert augment != "auto" or np.abs(probabilities[:, 1] - risk).mean() < 0.03


@pytest.mark.slow
def test_the_command_takes_weights_and_judges_by_the_metric(cli, brief_table_model):
    x, y, task, _ = rare(600, 0)
    frame = pd.DataFrame(x).add_prefix("x").assign(label=np.where(y, "bad", "good"), task=task, w=1 + task)
    frame.to_csv("data.csv", index=False)
    options = "--weight", "w", "--metric", "f1", "--class-weight", "bad=2", "--steps", 100, "--seeds", 1
    assert "the verdict rests on F1" in cli("multitask", "data.csv", *options, "--out", "run")
    results, model = pd.read_csv("run/results.csv"), load("run")
    f1 = results[results.metric == "overall_f1"].set_index("method").value
    assert f1["multi-task"] > 20 and f1["logistic, pooled"] > 20 and "w" not in model.feature_names_in_
    frame.drop(columns=["w", "label"]).to_csv("new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv")
    predicted = pd.read_csv("p.csv")
    assert list(predicted.prediction) == list(model.predict(frame, task)) and predicted.confidence.min() < 0.5


def test_a_bad_weight_is_named_by_its_line(cli):
    pd.DataFrame({"a": [1, 2, 3], "label": ["x", "y", "x"], "w": [1, None, 2]}).to_csv("d.csv", index=False)
    cli(
        "multitask",
        "d.csv",
        "--weight",
        "w",
        "--out",
        "run",
        fails="d.csv, line 3, column 'w': a weight must",
    )
    cli("multitask", "d.csv", "--weight", "label", "--label", "label", "--out", "run", fails="named twice")
    np.savez("d.npz", x=X, y=Y)
    cli("multitask", "d.npz", "--weight", "w", "--out", "run", fails="no table, so --weight")
