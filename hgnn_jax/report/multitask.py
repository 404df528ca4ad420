"""The report of `multitask`: a verdict, and the evidence for it."""

import copy
import dataclasses

import numpy as np
import pandas as pd

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation import metrics
from hgnn_jax.evaluation.baselines import simple_baselines
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.intervals import Comparison
from hgnn_jax.evaluation.leaks import suspected_leak
from hgnn_jax.report import plots, verdicts
from hgnn_jax.report.page import Report, Verdict
from hgnn_jax.report.questions import question_of, subjects_of
from hgnn_jax.report.sections import overview, scorecards
from hgnn_jax.report.sections.coverage import describe_coverage
from hgnn_jax.report.sections.reliance import describe_reliance
from hgnn_jax.report.sections.tasks import describe_attention, describe_tasks
from hgnn_jax.report.sections.time import describe_time
from hgnn_jax.runs import inputs
from hgnn_jax.runs.multitask import (
    LABELS_APART,
    OURS,
    TRAINING,
    WITHOUT_TASKS,
    HoldoutResults,
    overall_task,
)
from hgnn_jax.schema import labels

_OURS = {
    WITHOUT_TASKS: "your model, trained on the same rows but not told their tasks",
    LABELS_APART: "your model, trained once for each label",
    scorecards.YOURS: "the one that was saved, but trained here without the held-out rows",
}
_MOST_PLOTTED_LABELS = 6


def _size(data: Dataset) -> str:
    rows, tasks = f"{len(data):,} rows", f" in {len(data.names):,} tasks" * (len(data.names) > 1)
    return rows + tasks + f", with {len(data.schema.labels)} labels" * (len(data.schema.labels) > 1)


def _model_summary(model: MultiTaskEstimator, holdout: Holdout) -> str:
    own = "shares_for_later_rows" if holdout.timeline else "shares_for_a_new_task" * (holdout.way == "tasks")
    if shares := model.recipe_.get(own, model.recipe_.get("shares")):
        return "a blend of " + ", ".join(
            f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.005
        )
    return f"sharing={model.recipe_['sharing']}, augment={model.recipe_['augment']}"


def _score_table(results: HoldoutResults, label: int) -> pd.DataFrame:
    """Each model's metrics over all held-out rows, with the deviation from split to split."""
    truth = results.truths[label]
    scores = results.scores[results.scores.task == overall_task(truth, results.truths)]
    by_split, table = dict(list(scores.groupby(["method", "metric"]).value)), {}
    for name, outcomes in results.outcomes.items():
        own, cells = outcomes.take(outcomes.label == label), {}
        for key, metric in metrics.applicable(truth).items():
            if (values := by_split.get((name, key))) is not None:
                value = metric(own, [truth]) if metric.of_label and len(own.row) else values.mean()
                spread = f" ± {metric.show(values.std(), value)}" if len(values) > 1 else ""
                cells[scorecards.title_of(metric)] = metric.show(value) + spread
        table[scorecards.YOURS if name == OURS else name] = cells
    return pd.DataFrame(table).T


def _describe_models(report: Report, results: HoldoutResults, comparison: Comparison) -> None:
    metric, splits = comparison.metric, len(results.holdout.splits)
    report.heading("The models side by side")
    spread = " ± is the standard deviation from split to split." * (splits > 1)
    report.text(
        f"Every model was scored on rows that it had not seen: {results.holdout.description}.{spread}"
    )
    report.text(scorecards.basis(metric, results.truths))
    for i, truth in enumerate(results.truths):
        if len(results.truths) > 1:
            report.text(f"Label '{truth.name}':")
        table = _score_table(results, i)
        report.table(
            table[sorted(table, key=lambda title: title != scorecards.title_of(metric))],
            marked=scorecards.YOURS,
        )
    shown = [own.title for own in metrics.applicable(results.truths[0]).values()]
    scorecards.explain(report, [*results.outcomes, scorecards.YOURS, *shown], _OURS)
    scorecards.describe_gains(report, comparison, results.outcomes, OURS)


def _describe_quality(report: Report, results: HoldoutResults) -> None:
    report.heading("Where does the model go wrong?", printed=False)
    for i, truth in enumerate(results.truths[:_MOST_PLOTTED_LABELS]):
        ours = results.outcomes[OURS].take(results.outcomes[OURS].label == i)
        if len(results.truths) > 1:
            report.text(f"Label '{truth.name}':", printed=False)
        if len(ours.row):
            scorecards.describe_quality(report, {OURS: ours}, truth)


def _describe_training(report: Report, results: HoldoutResults) -> None:
    key = "rmse" if len(results.truths) == 1 else "relative_rmse"
    key = key if results.truths[0].classes is None else "log_loss"
    metric = metrics.METRICS[key]
    training = results.scores.value[results.scores.metric == TRAINING + key]
    held_out = metric(results.outcomes[OURS], results.truths)
    report.heading("Training", printed=False)
    report.text(
        f"The model's {metric.title} is {metric.show(training.mean())} on rows that it "
        f"was trained on, and {metric.show(held_out)} on held-out rows. Only the second says what to "
        "expect. A wide gap means that it has partly learnt its rows by heart, and more rows may help.",
        printed=False,
    )
    if results.curves:
        caption = "The network's error as it trained on the first split, raised a little by deliberate noise."
        if len(results.curves) > 1:
            caption += (
                " Here the held-out rows are a part of the training rows, and decide which step is kept."
            )
        report.figure(plots.curves({"loss": results.curves}), caption)


def _hint(data: Dataset, holdout: Holdout) -> str:
    """Advice for a user whose question is not the one that was answered."""
    if holdout.way == "tasks":
        return "for a new task, train and predict with --unknown-task shared"
    if holdout.way == "subjects":
        other = f"time:{data.schema.time}" if data.schema.time else "rows"
        return f"to see how it does on known {subjects_of(data.schema)}, run again with --holdout {other}"
    if holdout.way == "time":
        return "train it again as new rows come in, since errors grow the further ahead it looks"
    return "if it is meant for a task that is not among these, run again with --holdout tasks" * (
        len(data.names) > 1
    )


def _circumstances(data: Dataset, results: HoldoutResults, reliance: pd.Series) -> verdicts.Circumstances:
    holdout, ours, basis = results.holdout, results.outcomes[OURS], ""
    if holdout.way == "tasks":
        basis = f" of {len(data.names):,} tasks"
    elif holdout.way == "subjects":
        subjects = pd.DataFrame(data.x)[data.schema.subject].iloc[ours.row]
        basis = f" of {subjects.nunique():,} {subjects_of(data.schema)}"
    leaks = (
        suspected_leak(data, truth, holdout.splits[0], ours.take(ours.label == i), reliance)
        for i, truth in enumerate(results.truths[:_MOST_PLOTTED_LABELS])
    )
    question = question_of(holdout, data.schema, len(data.names))
    tried = 0 if results.alone is None else len(pd.unique(data.domain[results.alone.row]))
    alone = "each task" if tried == len(data.names) else f"each of {tried} tasks"
    alone = "each label" if len(data.names) == 1 else alone
    return verdicts.Circumstances(
        question, basis, _hint(data, holdout), alone, next(filter(None, leaks), None)
    )


def write_multitask_report(
    report: Report, model: MultiTaskEstimator, prepared: inputs.Prepared, results: HoldoutResults
) -> Verdict:
    """Adds every section to `report`, and returns the verdict. `model` was trained on all the rows."""
    data, given, holdout = prepared.data, prepared.given, results.holdout
    report.text(f"{str(data.kind).capitalize()}: {_size(data)}. Model: {_model_summary(model, holdout)}.")
    overview.note_roles(report, data.schema)
    overview.note_unit(report, data)
    overview.note_class_names(report, model)
    group, saved = labels.positions(data.domain, model.tasks_), model
    data, aliases = overview.with_aliases(report, data)
    if aliases:
        model, names = copy.copy(model), np.full(len(model.tasks_), "", object)
        names[group] = data.domain
        model.learnt_ = dataclasses.replace(model.learnt_, groups=names)
    if len(data.names) == 1:  # then they add nothing to the linear model
        results = results._replace(
            outcomes={k: v for k, v in results.outcomes.items() if k not in simple_baselines(data)}
        )
    metric = metrics.verdict_metric(results.truths, given.get("metric"), given.get("class_weight"))
    comparison = Comparison(metric, results.truths, holdout.cluster, holdout.overlaps)
    _describe_models(report, results, comparison)
    describe_time(report, data, results)
    describe_tasks(report, data, results, comparison)
    _describe_quality(report, results)
    describe_coverage(report, data, results)
    reliance = describe_reliance(report, saved, data, saved.tasks_[group])
    _describe_training(report, results)
    describe_attention(report, model, data)
    overview.describe(report, data)
    verdict = verdicts.of_multitask(comparison, results, _circumstances(data, results, reliance))
    report.conclude(verdict)
    return verdict
