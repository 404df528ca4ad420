"""The report: its measures, intervals, held-out rows, verdicts and page."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

from experiments.verdicts import Case, claims
from hgnn_jax import (
    DomainAdapter,
    DomainRegressor,
    InputError,
    MultiTaskClassifier,
    MultiTaskRegressor,
    load,
    report,
)
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.evaluation import holdouts, intervals, metrics
from hgnn_jax.evaluation.column_effects import importance
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth
from hgnn_jax.report import verdicts
from hgnn_jax.runs.multitask import HoldoutResults
from tests.helpers import SMALL, blobs, table

PLAIN = {"sharing": "dmtl", "augment": "none", **SMALL}
NUMBERS = Values(np.zeros(1), np.ones(1))


def tasks_table(rows=300, tasks=6, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 100, rows), "D")
    x = pd.DataFrame({"a": rng.normal(size=rows).round(1), "day": days.strftime("%d %b %Y")})
    task = np.array([f"t{i}" for i in rng.integers(0, tasks, rows)], object)
    return Dataset(x, rng.integers(0, 2, rows), task, "made up", kind="classification")


def said_right(right, split=0):
    """The outcomes of a model that is right on just these rows."""
    truth = Truth("y", np.arange(len(right)) % 2.0, np.arange(2))
    chosen = np.where(right, truth.coded, 1 - truth.coded).astype(int)
    found = Outcomes.of(
        Answers(Classes(truth.classes), 0.1 + 0.8 * np.eye(2)[chosen]), truth, np.arange(len(right))
    )
    comparison = intervals.Comparison(metrics.ACCURACY, [truth], np.arange(len(right)) % 30, True)
    return found, comparison


@pytest.mark.parametrize("classes", [2, 4])
def test_the_measures_are_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    y, weight = np.minimum(rng.integers(0, classes + 1, 200), classes - 1), rng.uniform(0.5, 2, 200)
    p = rng.dirichlet(np.full(classes, 3), 200) * 0.8 + 0.2 * np.eye(classes)[y]
    found = metrics.measured(
        Answers(Classes(np.arange(classes)), p), Truth.of("y", y, True), np.arange(200), weight
    )
    counted, weighted = [0] if classes == 2 else list(range(classes)), {"sample_weight": weight}
    assert found == pytest.approx(
        {
            "overall_accuracy": 100 * sklearn.metrics.accuracy_score(y, p.argmax(1), **weighted),
            "overall_balanced_accuracy": 100
            * sklearn.metrics.balanced_accuracy_score(y, p.argmax(1), **weighted),
            "overall_f1": 100
            * sklearn.metrics.f1_score(y, p.argmax(1), labels=counted, average="macro", **weighted),
            "log_loss": sklearn.metrics.log_loss(y, p, **weighted),
            "auc": sklearn.metrics.roc_auc_score(np.eye(classes)[y][:, counted], p[:, counted], **weighted),
            "average_precision": sklearn.metrics.average_precision_score(
                np.eye(classes)[y][:, counted], p[:, counted], **weighted
            ),
        }
    )


def test_errors_are_in_the_labels_units_and_pass_over_gaps():
    truth = Truth.of("y", np.array([10, None, 30, 50], object), False)
    found = metrics.measured(Answers(NUMBERS, np.array([13.0, 0, 26])), truth, np.arange(3), None)
    assert found == pytest.approx(
        {"rmse": 12.5**0.5, "mae": 3.5, "relative_rmse": 12.5**0.5 / np.std([10, 30, 50])}
    )


def test_a_class_that_training_lacked_counts_as_missed():
    truth = Truth.of("y", np.array(["a", "b", "c"]), True)
    found = Outcomes.of(
        Answers(Classes(np.array(["a", "c"])), np.array([[0.9, 0.1]] * 2 + [[0.2, 0.8]])), truth, np.arange(3)
    )
    assert list(found.predicted) == [0, 0, 2] and found.loss == pytest.approx(-np.log([0.9, 1e-4, 0.8]))


@pytest.mark.parametrize(
    ("rare", "settings", "title"),
    [
        (50, {}, "accuracy"),
        (4, {}, "log loss"),
        (4, {"metric": "f1"}, "F1"),
        (4, {"class_weight": "balanced"}, "balanced accuracy"),
    ],
)
def test_a_rare_class_is_not_judged_by_accuracy(rare, settings, title):
    assert metrics.verdict_metric([Truth.of("y", np.arange(100) < rare, True)], **settings).title == title


def test_repeating_a_split_adds_no_certainty():
    rng = np.random.default_rng(0)
    (ours, comparison), (theirs, _) = said_right(rng.random(90) < 0.8), said_right(rng.random(90) < 0.7)
    once = comparison.gain(ours, theirs)
    assert comparison.gain(*(Outcomes.joined([own] * 5, "split") for own in (ours, theirs))) == pytest.approx(
        once
    )
    gaps = 100.0 * (ours.truth == ours.predicted) - 100.0 * (theirs.truth == theirs.predicted)
    by_cluster = gaps.reshape(3, 30).mean(0)
    variance = by_cluster.var(ddof=1) / 30 * (1 + 2 / 30) + (100 / 90) ** 2
    assert once == pytest.approx((gaps.mean(), 2.04523 * variance**0.5), rel=1e-5)


def test_six_rows_prove_little():
    (right, comparison), (half, _) = said_right(np.ones(6, bool)), said_right(np.arange(6) < 3)
    assert comparison.gain(right, right).margin > 30 and not comparison.gain(right, half).is_better
    assert intervals.accuracy_range(right) == pytest.approx((60.97, 100), abs=0.01)
    truth = Truth("y", np.zeros(6), None)
    errors = Outcomes.of(Answers(NUMBERS, np.array([1.0, -1] * 3)), truth, np.arange(6))
    assert intervals.rmse_range(errors, truth) == pytest.approx((0.644, 2.202), abs=0.001)


@pytest.mark.slow
def test_equally_good_models_are_seldom_told_apart_and_unequal_ones_often():
    assert sum(claims(Case("classes"), seed)[0] for seed in range(100, 200)) <= 10
    assert sum(claims(Case("numbers", handicap=0.5), seed)[0] for seed in range(20)) >= 10


@pytest.mark.parametrize(
    ("shares", "answer", "step"),
    [
        (
            (0.95, 0.7, 0.7),
            "Yes: on Q, .* 95% of the rows.* boosted trees .*sharing helped",
            "Use the saved model; H",
        ),
        ((0.7, 0.95, 0.95), "No: .*sharing hurt", "Use boosted trees instead"),
        ((0.9, 0.9, 0.9), "Not clearly: .*no clear difference", "or boosted trees if you prefer"),
        ((0.5, 0.5, 0.5), "Not that these rows show: .*commonest", "Do not rely"),
    ],
)
def test_the_verdict_follows_the_outcomes(shares, answer, step):
    (ours, comparison), (trees, _), (alone, _), (constant, _) = (
        said_right(np.arange(600) < 600 * share) for share in (*shares, 0.5)
    )
    found = {"multi-task": ours, "boosted trees": trees, "commonest answer": constant}
    holdout = holdouts.Holdout("rows", [], np.zeros(0), "")
    results = HoldoutResults(None, found, {}, comparison.truths, holdout, alone.take(np.arange(600)[::-2]))
    verdict = verdicts.of_multitask(comparison, results, verdicts.Circumstances("Q", hint="H"))
    assert re.match(answer, verdict.answer) and re.search(step, verdict.next_step)
    assert "600 held-out" in verdict.trust
    leaking = verdicts.of_multitask(comparison, results, verdicts.Circumstances("Q", leak="refund"))
    assert leaking.next_step.startswith("Do not rely") and "'refund'" in leaking.next_step


@pytest.mark.parametrize("tasks", [3, 12, 100])
def test_each_way_of_holding_out(tasks):
    data = tasks_table(tasks=tasks)
    keys, task = data.row_keys(), data.domain
    for train, held in holdouts.holdout_of(data, None, 0.7, 3).splits:
        assert set(task[train]) == set(task) and not set(keys[train]) & set(keys[held])
    folds = holdouts.holdout_of(data, "tasks", 0.7, 3).splits
    assert len(folds) == min(tasks, 5) and (np.sum([held for _, held in folds], 0) == 1).all()
    assert not any(set(task[train]) & set(task[held]) for train, held in folds)
    backtests, days = holdouts.holdout_of(data, "time:day", 0.7, 3).splits, pd.to_datetime(data.x.day)
    for (train, held), share in zip(backtests, (0.7, 0.6, 0.5), strict=True):
        assert days[train].max() < days[held].min()
        assert (train.mean(), held.mean()) == pytest.approx((share, 0.3), abs=0.02)


def test_a_tasks_held_out_rows_do_not_repeat_its_chance_mix_of_classes():
    data = tasks_table(4000, 200)
    (split,) = holdouts.holdout_of(
        dataclasses.replace(data, x=np.arange(4000)[:, None]), "rows", 0.5, 1
    ).splits
    shares = [pd.Series(data.y[side]).groupby(data.domain[side]).mean() for side in split]
    assert abs(shares[0].corr(shares[1])) < 0.2


@pytest.mark.parametrize(
    ("holdout", "message"),
    [
        ("sites", "must be auto, rows, tasks, subjects or time:COLUMN"),
        ("subjects", "needs a column of several subjects"),
        ("time:when", "no column 'when'"),
        ("time:colour", "neither dates nor numbers"),
        ("time:gappy", "row 3, column 'gappy'"),
        ("time:sorted", "too few values of 'outcome'"),
        ("tasks", "two tasks or more"),
    ],
)
def test_a_bad_holdout_is_refused_before_any_work(cli, holdout, message):
    frame = table().assign(
        gappy=lambda rows: rows.a.mask(rows.index == 2), sorted=lambda rows: 1 * (rows.outcome == "007")
    )
    frame.assign(outcome=frame.outcome == "007").to_csv("d.csv", index=False)
    cli("multitask", "d.csv", "--label", "outcome", "--holdout", holdout, "--out", "run", fails=message)
    assert not Path("run").exists()


@pytest.mark.slow
def test_the_command_scores_the_latest_rows_and_writes_for_tensorboard(cli):
    frame = table().assign(day=np.arange(120)[::-1] // 2)
    frame.loc[frame.day > 50, "site"] = "late"
    frame.to_csv("d.csv", index=False)
    flags = [part for name, value in PLAIN.items() for part in ("--" + name.replace("_", "-"), value)]
    roles = "--label", "outcome", "--task", "site", "--ignore", "day", "--holdout", "time:day"
    said = cli("multitask", "d.csv", *roles, *flags, "--out", "run", "--tensorboard")
    assert "latest 30% of the rows by 'day'" in said and "60 held-out rows" in said
    model = load("run")
    assert "day" not in model.feature_names_in_ and "late" in set(pd.read_csv("run/results.csv").task)
    assert model.hidden == 16 and list(model.predict(frame)) == list(model.predict(frame, frame.site))
    (events,) = Path("run/tensorboard/model/training").iterdir()
    assert (
        b"prediction" in events.read_bytes()
        and np.float32(model.history_["loss"].mean()).tobytes() in events.read_bytes()
    )


@pytest.mark.slow
def test_a_rare_class_and_a_tiny_task_from_python():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["noise", "<i>signal</i>", "more"])
    y = np.where(X.iloc[:, 1] + 0.5 * rng.normal(size=1500) > 1.95, "bad", "good")
    X["site"] = ["tiny"] + ["big"] * 1499
    estimator = MultiTaskClassifier(task="site", **PLAIN)
    found = report(estimator, X, y, seeds=2)
    scores = found.scores.groupby(["method", "metric"]).value.mean()
    assert scores["commonest answer", "auc"] == 0.5 and scores["commonest answer", "overall_accuracy"] > 95
    assert (
        min(scores[name, "auc"] for name in ("linear", "boosted trees", "without tasks", "multi-task")) > 0.85
    )
    assert "log loss" in found.verdict.answer and "accuracy" not in found.verdict.answer
    assert "Too small to judge: 1 (&#x27;tiny&#x27;)" in found.html and "<i>" not in found.html
    assert "None" not in re.sub('"data:.*?"', "", found.html) and found.html.index(
        "Did it help?"
    ) < found.html.index("<h2>")
    assert not hasattr(estimator, "learnt_") and found.model.score(X, y) > 0.9


@pytest.mark.slow
def test_opposite_tasks_must_be_known_but_gain_nothing_from_sharing():
    rng, task = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 3))
    y = np.where(task, 1, -1) * X[:, 0] + 0.1 * rng.normal(size=400)
    known = report(MultiTaskRegressor(**PLAIN), X, y, task=task, seeds=1)
    errors = known.scores.query("metric == 'nmse'").groupby("method").value.mean()
    assert errors["each task alone"] < 0.1 < 0.9 < errors["without tasks"] and errors["multi-task"] < 0.1
    assert "sharing helped" not in known.verdict.answer  # opposite tasks have nothing to share
    new = report(MultiTaskRegressor(**PLAIN), X, y, task=task, holdout="tasks")
    assert new.verdict.answer.startswith("No") and new.scores.query("metric == 'rmse'").value.min() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("adapter", "label"), [(DomainAdapter, "outcome"), (DomainRegressor, "c")])
def test_an_adapters_report_names_the_shifted_column_and_the_strange_row(adapter, label):
    source, target = table(), table(seed=1)
    target["größe"] += 20_000
    target.loc[6, "a"] = 60
    X, U, few = source.drop(columns=label), target.drop(columns=label), target[label].where(target.index < 6)
    found = report(adapter("centred", steps=100), X, source[label], X_target=U, y_target=few)
    page, examples = (re.sub(r"\s*<[^>]*>\s*", "|", html) for html in (found.html, found.examples))
    assert re.search(r"typical in target\|+größe\|+100\|", page)
    assert re.search(r"most novel rows[^0-9]*row 7\|", examples)
    assert (
        found.verdict.trust.startswith("Hardly: it rests on 6 labelled")
        and "Label more" in found.verdict.next_step
    )
    assert {"linear", "boosted trees", "source_only", "centred"} < set(found.scores.method)


@pytest.mark.parametrize("named", [0, 1])
@pytest.mark.slow
def test_one_side_may_have_named_columns_and_the_other_none(named):
    x, y, _ = blobs()
    sides = [x, x + np.float32([0, 0, 50, 0, 0, 0])]
    sides[named] = pd.DataFrame(sides[named]).add_prefix("c")
    found = report(DomainAdapter("centred", steps=100), sides[0], y, X_target=sides[1], y_target=y)
    assert re.search(r"typical in target\|+c?2\|+100\|", re.sub(r"\s*<[^>]*>\s*", "|", found.html))


def test_reliance_finds_the_column_that_matters():
    X = table().drop(columns=["site", "outcome"])
    model = MultiTaskClassifier(**PLAIN).fit(X, X.colour == "red")
    moved = importance(model, Dataset(X, None, repeated("all", 120), "X"), None).of_inputs
    assert moved.index[0] == "colour" and 35 < moved.iloc[0] < 65 and moved.iloc[1] < 10


def test_report_refuses_what_does_not_apply():
    X, y = np.eye(6), np.arange(6) % 2
    for estimator, arguments, message in [
        (DomainAdapter(), {}, "needs X_target"),
        (DomainAdapter(), {"X_target": X, "holdout": "tasks"}, "'holdout' does not apply"),
        (MultiTaskClassifier(), {"X_target": X}, "'X_target' does not apply"),
        (MultiTaskClassifier(), {"seeds": 0}, "seeds must be"),
        (object(), {}, "four estimators"),
    ]:
        with pytest.raises(InputError, match=message):
            report(estimator, X, y, **arguments)
