"""The report of `multitask`: a verdict, and the evidence for it."""

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import listing
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation import criteria, diagnostic_plots, plots
from hgnn_jax.evaluation.holdouts import Holdout, clusters_of
from hgnn_jax.evaluation.intervals import Gain, Judge
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.evaluation.outcomes import Outcomes, Truth
from hgnn_jax.workflows import inputs, overview, scorecards, verdicts
from hgnn_jax.workflows.report import Judged, Report
from hgnn_jax.workflows.study import Study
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
_FEWEST_TASK_ROWS = 5  # held out, for a task to be judged
_UNCLEAR, _TOO_FEW = "unclear", "too small to judge"
# As much as a page can show.
_MOST_PLOTTED_TASKS, _MOST_MAPPED_TASKS, _MOST_PLOTTED_LABELS = 24, 30, 6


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
    by_split = (
        trial.scores[trial.scores.task == overall_task(truth, trial.truths)]
        .groupby(["method", "metric"])
        .value
    )
    means, deviations, table = by_split.mean(), by_split.std(), {}
    for name, outcomes in trial.outcomes.items():
        own, cells = outcomes.take(outcomes.label == label), {}
        for metric, criterion in criteria.suited(truth).items():
            if (name, metric) in means.index:
                value = (
                    criterion(own, [truth]) if criterion.of_label and len(own.row) else means[name, metric]
                )
                spread = deviations[name, metric]
                cells[scorecards.title_of(criterion)] = criterion.show(value) + (
                    "" if np.isnan(spread) else f" ± {criterion.show(spread, value)}"
                )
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


def _task_names(data: Dataset, truths: list[Truth], row: np.ndarray, label: np.ndarray) -> np.ndarray:
    names = np.array([truth.name for truth in truths], object)[label]
    return (
        data.domain[row]
        if len(truths) == 1
        else names
        if len(data.names) == 1
        else names + ": " + data.domain[row]
    )


def _finding(gain: Gain) -> str:
    return "gained" if gain.is_better else "lost" if gain.is_worse else _UNCLEAR


def _telling_rows(outcomes: Outcomes, criterion: criteria.Criterion) -> int:
    """The log loss turns on the rarer classes. Without them, the bolder model would always seem to gain."""
    if criterion is criteria.CRITERIA["log_loss"] and len(outcomes.row):
        return outcomes.take(
            outcomes.truth != np.bincount(outcomes.truth.astype(int)).argmax()
        ).distinct_rows()
    return outcomes.distinct_rows()


def _describe_tasks(report: Report, data: Dataset, trial: Trial, judge: Judge) -> None:
    """Each task against our model without sharing. Too few rows of a rare class would make F1 meaningless."""
    rival = next((name for name in (WITHOUT_TASKS, LABELS_APART) if name in trial.outcomes), None)
    if rival is None:
        return
    if judge.criterion.title in ("F1", "balanced accuracy"):
        judge = judge._replace(criterion=criteria.CRITERIA["log_loss"])
    if (
        trial.holdout.way != "rows"
    ):  # within one task, or one short period, the rows are all there is to go by
        judge = judge._replace(cluster=clusters_of(np.arange(len(data))))
    ours, theirs, criterion = trial.outcomes[OURS], trial.outcomes[rival], judge.criterion
    entries = pd.Series(ours.row).groupby(_task_names(data, trial.truths, ours.row, ours.label)).indices
    labelled = np.nonzero(~np.isnan(np.column_stack([truth.coded for truth in trial.truths])))
    table, gains = {}, {}
    for task, size in pd.Series(_task_names(data, trial.truths, *labelled)).value_counts().items():
        own, other = (each.take(entries.get(task, np.zeros(0, int))) for each in (ours, theirs))
        table[task] = {"rows": f"{size:,}", "finding": _TOO_FEW}
        if len(own.row):
            table[task] |= {
                name: criterion.show(judge.score(each)) for name, each in ((rival, other), (OURS, own))
            }
        if _telling_rows(own, criterion) >= _FEWEST_TASK_ROWS:
            gains[task] = judge.gain(own, other)
            table[task]["finding"] = _finding(gains[task])
    frame = pd.DataFrame(table, ["finding", "rows", rival, OURS]).T
    report.heading("Which tasks gained from sharing?")
    report.text(_tally(frame.finding, len(gains)))
    clearest = sorted(gains, key=lambda task: _finding(gains[task]) == _UNCLEAR)[:_MOST_PLOTTED_TASKS]
    if clearest:
        some = " Clear cases come first, and then the largest tasks." * (len(clearest) < len(gains))
        report.figure(
            diagnostic_plots.gains(
                {task: gains[task] for task in clearest}, scorecards.gain_label(criterion)
            ),
            f"Our model's gain over '{rival}', with a 95% interval.{some}",
        )
    report.text(
        f"Each task's {criterion.title}. To be judged, a task needs {_FEWEST_TASK_ROWS} held-out rows"
        + (" outside its commonest class." if criterion is criteria.CRITERIA["log_loss"] else "."),
        printed=False,
    )
    report.table(frame, printed=False)


def _tally(findings: pd.Series, scored: int) -> str:
    parts = []
    for finding in ("gained", "lost", _UNCLEAR, _TOO_FEW):
        if (names := list(findings.index[findings == finding])) or finding != _TOO_FEW:
            which = f" ({listing(names, 6)})" if names and finding != _UNCLEAR else ""
            parts.append(f"{finding.capitalize()}: {len(names):,}{which}.")
    return " ".join(parts) + " About one task in twenty will seem to gain or lose by chance." * (scored >= 10)


def _describe_quality(report: Report, trial: Trial) -> None:
    report.heading("Where does the model go wrong?", printed=False)
    for i, truth in enumerate(trial.truths[:_MOST_PLOTTED_LABELS]):
        ours = trial.outcomes[OURS].take(trial.outcomes[OURS].label == i)
        if len(trial.truths) > 1:
            report.text(f"Label '{truth.name}':", printed=False)
        if len(ours.row):
            scorecards.describe_quality(report, {OURS: ours}, truth)


def _describe_training(report: Report, trial: Trial) -> None:
    metric = (
        "log_loss"
        if trial.truths[0].classes is not None
        else "rmse"
        if len(trial.truths) == 1
        else "relative_rmse"
    )
    criterion, means = (
        criteria.CRITERIA[metric],
        trial.scores[trial.scores.method == OURS].groupby("metric").value.mean(),
    )
    held_out = criterion(trial.outcomes[OURS], trial.truths)
    report.heading("Training", printed=False)
    report.text(
        f"The model's {criterion.title} is {criterion.show(means[TRAINING + metric])} on rows that it "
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


def _describe_attention(report: Report, model: MultiTaskEstimator, data: Dataset) -> None:
    if model.task_attention_ is None or len(model.task_attention_) < 2:
        return
    if model.task_pairs_ is None:
        names, sizes = model.tasks_, np.bincount(labels.positions(data.domain, model.tasks_))
    else:
        pairs = model.task_pairs_
        names = np.array([f"{label}: {task}" if len(model.tasks_) > 1 else label for label, task in pairs])
        sizes = np.ones(len(names), int)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_MAPPED_TASKS])
    some = f" These are {len(shown)} of the {len(names):,} tasks." * (len(shown) < len(names))
    report.heading("Task attention: which tasks are alike?", printed=False)
    report.figure(
        plots.heat_maps({"task attention": model.task_attention_[np.ix_(shown, shown)]}, list(names[shown])),
        "The darker a cell, the more the model finds its row's task like its column's. A bare diagonal means "
        f"only that no two tasks differ from the rest in the same way.{some}",
    )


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
    _describe_tasks(report, data, trial, judge)
    _describe_quality(report, trial)
    reliance = scorecards.describe_reliance(report, model, data, labels.positions(data.domain, model.tasks_))
    _describe_training(report, trial)
    _describe_attention(report, model, data)
    overview.describe(report, prepared)
    verdict = verdicts.of_multitask(judge, trial.outcomes, holdout, reliance, len(data.names))
    report.conclude(verdict)
    return Judged(verdict, trial.scores)
