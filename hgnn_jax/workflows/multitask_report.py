"""The report of `multitask`: a verdict, and the evidence for it."""

import pandas as pd

from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation import criteria, plots
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.intervals import Judge
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.workflows import inputs, overview, scorecards, verdicts
from hgnn_jax.workflows.report import Judged, Report
from hgnn_jax.workflows.study import Study
from hgnn_jax.workflows.task_report import describe_attention, describe_tasks
from hgnn_jax.workflows.trials import (
    LABELS_APART,
    OURS,
    TRAINING,
    WITHOUT_TASKS,
    Trial,
    overall_task,
    run_trial,
)

_OURS = {
    WITHOUT_TASKS: "our model, trained on the same rows but not told their tasks",
    LABELS_APART: "our model, trained once for each label",
    OURS: "our model, as it is saved but for the held-out rows",
}
_MOST_PLOTTED_LABELS = 6


def _size(data: Dataset) -> str:
    rows, tasks = f"{len(data):,} rows", f" in {len(data.names):,} tasks" * (len(data.names) > 1)
    return rows + tasks + f", with {len(data.options.labels)} labels" * bool(data.options.labels)


def _model_summary(model: MultiTaskEstimator) -> str:
    if shares := model.recipe_.get("shares"):
        return "a blend of " + ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share)
    return f"sharing={model.recipe_['sharing']}, augment={model.recipe_['augment']}"


def _score_table(trial: Trial, label: int) -> pd.DataFrame:
    """Over the held-out rows of all splits together, with the deviation from split to split."""
    truth = trial.truths[label]
    scores = trial.scores[trial.scores.task == overall_task(truth, trial.truths)]
    by_split, table = dict(list(scores.groupby(["method", "metric"]).value)), {}
    for name, outcomes in trial.outcomes.items():
        own, cells = outcomes.take(outcomes.label == label), {}
        for metric, criterion in criteria.suited(truth).items():
            if (values := by_split.get((name, metric))) is not None:
                value = criterion(own, [truth]) if criterion.of_label and len(own.row) else values.mean()
                spread = f" ± {criterion.show(values.std(), value)}" if len(values) > 1 else ""
                cells[scorecards.title_of(criterion)] = criterion.show(value) + spread
        table[name] = cells
    return pd.DataFrame(table).T


def _describe_models(report: Report, trial: Trial, judge: Judge) -> None:
    criterion, splits = judge.criterion, len(trial.holdout.training)
    report.heading("The models side by side")
    spread = " ± is the standard deviation from split to split." * (splits > 1)
    report.text(f"Every model was scored on rows that it had not seen: {trial.holdout.description}.{spread}")
    report.text(scorecards.basis(criterion, trial.truths))
    for i, truth in enumerate(trial.truths):
        if len(trial.truths) > 1:
            report.text(f"Label '{truth.name}':")
        table = _score_table(trial, i)
        report.table(table[sorted(table, key=lambda title: title != scorecards.title_of(criterion))])
    shown = [own.title for own in criteria.suited(trial.truths[0]).values()]
    scorecards.explain(report, [*trial.outcomes, *shown], _OURS)
    scorecards.describe_gains(report, judge, trial.outcomes, OURS)


def _describe_quality(report: Report, trial: Trial) -> None:
    report.heading("Where does the model go wrong?", printed=False)
    for i, truth in enumerate(trial.truths[:_MOST_PLOTTED_LABELS]):
        ours = trial.outcomes[OURS].take(trial.outcomes[OURS].label == i)
        if len(trial.truths) > 1:
            report.text(f"Label '{truth.name}':", printed=False)
        if len(ours.row):
            scorecards.describe_quality(report, {OURS: ours}, truth)


def _describe_training(report: Report, trial: Trial) -> None:
    metric = "rmse" if len(trial.truths) == 1 else "relative_rmse"
    metric = metric if trial.truths[0].classes is None else "log_loss"
    criterion = criteria.CRITERIA[metric]
    training = trial.scores.value[trial.scores.metric == TRAINING + metric]
    held_out = criterion(trial.outcomes[OURS], trial.truths)
    report.heading("Training", printed=False)
    report.text(
        f"The model's {criterion.title} is {criterion.show(training.mean())} on rows that it "
        f"was trained on, and {criterion.show(held_out)} on held-out rows. Only the second says what to "
        "expect. A wide gap means that it has partly learnt its rows by heart, and more rows may help.",
        printed=False,
    )
    if trial.curves:
        caption = "The network's loss as it trained on the first split, raised a little by deliberate noise."
        if len(trial.curves) > 1:
            caption += (
                " Here the held-out rows are a part of the training rows, and decide which step is kept."
            )
        report.figure(plots.curves({"loss": trial.curves}), caption)


def judge_multitask(
    study: Study, report: Report, model: MultiTaskEstimator, prepared: inputs.Prepared, holdout: Holdout
) -> Judged:
    """`model` was trained on all of the `prepared` rows. Its recipe is tried again on each split."""
    data, given = prepared
    report.text(f"{str(data.kind).capitalize()}: {_size(data)}. Model: {_model_summary(model)}.")
    trial = run_trial(study, data, given, holdout)
    if len(data.names) == 1:  # then they add nothing to the linear model
        trial = trial._replace(
            outcomes={k: v for k, v in trial.outcomes.items() if k not in judging(data).baselines}
        )
    criterion = criteria.deciding(trial.truths, given.get("metric"), given.get("class_weight"))
    judge = Judge(criterion, trial.truths, holdout.cluster, overlapping=holdout.way == "rows")
    _describe_models(report, trial, judge)
    describe_tasks(report, data, trial, judge)
    _describe_quality(report, trial)
    reliance = scorecards.describe_reliance(report, model, data, labels.positions(data.domain, model.tasks_))
    _describe_training(report, trial)
    describe_attention(report, model, data)
    overview.describe(report, prepared)
    verdict = verdicts.of_multitask(judge, trial.outcomes, holdout, reliance, len(data.names))
    report.conclude(verdict)
    return Judged(verdict, trial.scores)
