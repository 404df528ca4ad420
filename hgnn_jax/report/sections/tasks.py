"""The part of a report that goes task by task: which gained from sharing, and which are alike."""

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import listing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation.intervals import Comparison, Gain
from hgnn_jax.evaluation.metrics import BALANCED_ACCURACY, F1, LOG_LOSS, MOST_LISTED_TASKS, task_names
from hgnn_jax.evaluation.outcomes import Outcomes
from hgnn_jax.report import diagnostic_plots, plots
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections.scorecards import YOURS, gain_label
from hgnn_jax.runs.multitask import FEWEST_JUDGED_ROWS, LABELS_APART, OURS, TASKS_APART, HoldoutResults
from hgnn_jax.schema import labels

_GAINED, _LOST, _UNCLEAR, _TOO_FEW = "gained", "lost", "unclear", "too small to judge"
_UNTRIED = "not trained alone"
_MANY_TASKS = 10  # among which some will stand out by chance
_MOST_PLOTTED, _MOST_MAPPED = 24, 30  # as many as a page can show


def _finding(gain: Gain | None) -> str:
    if gain is None:
        return _TOO_FEW
    return _GAINED if gain.is_better else _LOST if gain.is_worse else _UNCLEAR


def _telling_rows(outcomes: Outcomes, comparison: Comparison) -> int:
    """The number of rows that can tell models apart: for log loss, those outside the commonest class."""
    if comparison.metric is LOG_LOSS and len(outcomes.row):
        commonest = np.bincount(outcomes.truth.astype(int)).argmax()
        outcomes = outcomes.take(outcomes.truth != commonest)
    return outcomes.distinct_rows()


def _entries(data: Dataset, results: HoldoutResults, outcomes: Outcomes) -> dict[str, Outcomes]:
    """The outcomes of each task, or of the largest of very many."""
    names = pd.Series(task_names(data, results.truths, outcomes.row, outcomes.label))
    places = names.groupby(names).indices
    return {task: outcomes.take(places[task]) for task in names.value_counts().index[:MOST_LISTED_TASKS]}


def _by_task(
    data: Dataset, results: HoldoutResults, comparison: Comparison, rival: str
) -> tuple[pd.DataFrame, dict[str, Gain]]:
    """A row for every task, the largest first; and the gains of those that can be judged."""
    every, pair = _entries(data, results, results.outcomes[OURS]), results.shared_and_alone()
    shared, alone = (_entries(data, results, own) for own in pair) if pair else ({}, {})
    labelled = np.nonzero(~np.isnan(np.column_stack([truth.coded for truth in results.truths])))
    sizes, table, gains = pd.Series(task_names(data, results.truths, *labelled)).value_counts(), {}, {}
    for task, size in sizes[(np.arange(len(sizes)) < MOST_LISTED_TASKS) | sizes.index.isin(alone)].items():
        ours = shared.get(task, every.get(task))
        can_tell = ours is not None and _telling_rows(ours, comparison) >= FEWEST_JUDGED_ROWS
        if can_tell and task in alone:
            gains[task] = comparison.gain(shared[task], alone[task])
        scores = [
            "" if own is None else comparison.metric.show(comparison.score(own))
            for own in (alone.get(task), ours)
        ]
        table[task] = [
            _finding(gains.get(task)) if task in gains or not can_tell else _UNTRIED,
            f"{size:,}",
            *scores,
        ]
    return pd.DataFrame(table, ["finding", "rows", rival, YOURS]).T, gains


def _tally(findings: pd.Series) -> str:
    parts = []
    for finding in (_GAINED, _LOST, _UNCLEAR, _TOO_FEW):
        if (names := list(findings.index[findings == finding])) or finding != _TOO_FEW:
            which = f" ({listing(names, 6)})" if names and finding != _UNCLEAR else ""
            parts.append(f"{finding.capitalize()}: {len(names):,}{which}.")
    if untried := (findings == _UNTRIED).sum():
        parts.append(
            f"To save time, {untried:,} more were not trained alone; the others range from large to small."
        )
    if findings.isin([_GAINED, _LOST, _UNCLEAR]).sum() >= _MANY_TASKS:
        parts.append("About one task in twenty will seem to gain or lose by chance.")
    return " ".join(parts)


def describe_tasks(report: Report, data: Dataset, results: HoldoutResults, comparison: Comparison) -> None:
    """Each task's score, against that of our model trained on the task alone if there was one."""
    if len(data.names) == 1 and results.alone is None:
        return
    if comparison.metric in (F1, BALANCED_ACCURACY):  # a task has too few rows of a rare class for these
        comparison = comparison._replace(metric=LOG_LOSS)
    rival, metric = TASKS_APART if len(data.names) > 1 else LABELS_APART, comparison.metric
    table, gains = _by_task(data, results, comparison, rival)
    if results.alone is None:
        report.heading(f"Each task's {metric.title}", printed=False)
        report.table(table[["rows", YOURS]], printed=False)
        return
    report.heading("Which tasks gained from sharing?")
    report.text(f"Your model is set against the same kind of model trained on {rival}.", printed=False)
    report.text(_tally(table.finding))
    if clearest := sorted(gains, key=lambda task: _finding(gains[task]) == _UNCLEAR)[:_MOST_PLOTTED]:
        some = " Clear cases come first, and then the largest tasks." * (len(clearest) < len(gains))
        figure = diagnostic_plots.gains({task: gains[task] for task in clearest}, gain_label(metric))
        report.figure(figure, f"Your model's gain over {rival}. A line that crosses 0 may be chance.{some}")
    needed = f"{FEWEST_JUDGED_ROWS} held-out rows" + " outside its commonest class" * (metric is LOG_LOSS)
    report.text(f"Each task's {metric.title}. To be judged, a task needs {needed}.", printed=False)
    report.table(
        table.sort_values("finding", key=lambda own: own.isin([_UNTRIED, _TOO_FEW]), kind="stable"),
        printed=False,
    )


def describe_attention(report: Report, model: MultiTaskEstimator, data: Dataset) -> None:
    if model.task_attention_ is None or len(model.task_attention_) < 2:
        return
    if model.task_pairs_ is None:
        names, sizes = model.tasks_, np.bincount(labels.positions(data.domain, model.tasks_))
    else:
        pairs = model.task_pairs_
        names = np.array([f"{label}: {task}" if len(model.tasks_) > 1 else label for label, task in pairs])
        sizes = np.ones(len(names), int)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_MAPPED])
    some = f" These are {len(shown)} of the {len(names):,} tasks." * (len(shown) < len(names))
    report.heading("Which tasks are alike?", printed=False)
    report.figure(
        plots.heat_maps({"task attention": model.task_attention_[np.ix_(shown, shown)]}, list(names[shown])),
        "The darker a cell, the more the model finds its row's task like its column's. A bare diagonal means "
        f"only that no two tasks differ from the rest in the same way.{some}",
    )
