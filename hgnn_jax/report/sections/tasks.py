"""The part of a report that goes task by task: which gained from sharing, and which are alike."""

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import listing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation.holdouts import clusters_of
from hgnn_jax.evaluation.intervals import Comparison, Gain
from hgnn_jax.evaluation.metrics import BALANCED_ACCURACY, F1, LOG_LOSS, task_names
from hgnn_jax.evaluation.outcomes import Outcomes
from hgnn_jax.report import diagnostic_plots, plots
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections.scorecards import gain_label
from hgnn_jax.runs.multitask import LABELS_APART, OURS, WITHOUT_TASKS, HoldoutResults
from hgnn_jax.schema import labels

_FEWEST_ROWS = 5  # held out, for a task to be judged
_GAINED, _LOST, _UNCLEAR, _TOO_FEW = "gained", "lost", "unclear", "too small to judge"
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


def _by_task(
    data: Dataset, results: HoldoutResults, comparison: Comparison, rival: str
) -> tuple[pd.DataFrame, dict[str, Gain]]:
    """A row for every task, the largest first; and the gains of those that can be judged."""
    ours, theirs = results.outcomes[OURS], results.outcomes[rival]
    entries = pd.Series(ours.row).groupby(task_names(data, results.truths, ours.row, ours.label)).indices
    labelled = np.nonzero(~np.isnan(np.column_stack([truth.coded for truth in results.truths])))
    table, gains = {}, {}
    for task, size in pd.Series(task_names(data, results.truths, *labelled)).value_counts().items():
        own, other = (each.take(entries.get(task, np.zeros(0, int))) for each in (ours, theirs))
        if _telling_rows(own, comparison) >= _FEWEST_ROWS:
            gains[task] = comparison.gain(own, other)
        scores = [
            comparison.metric.show(comparison.score(each)) if len(each.row) else "" for each in (other, own)
        ]
        table[task] = [_finding(gains.get(task)), f"{size:,}", *scores]
    return pd.DataFrame(table, ["finding", "rows", rival, OURS]).T, gains


def _tally(findings: pd.Series) -> str:
    parts = []
    for finding in (_GAINED, _LOST, _UNCLEAR, _TOO_FEW):
        if (names := list(findings.index[findings == finding])) or finding != _TOO_FEW:
            which = f" ({listing(names, 6)})" if names and finding != _UNCLEAR else ""
            parts.append(f"{finding.capitalize()}: {len(names):,}{which}.")
    if (findings != _TOO_FEW).sum() >= _MANY_TASKS:
        parts.append("About one task in twenty will seem to gain or lose by chance.")
    return " ".join(parts)


def describe_tasks(report: Report, data: Dataset, results: HoldoutResults, comparison: Comparison) -> None:
    """Each task against our model without sharing, if there was one."""
    rival = next((name for name in (WITHOUT_TASKS, LABELS_APART) if name in results.outcomes), None)
    if rival is None:
        return
    if comparison.metric in (F1, BALANCED_ACCURACY):  # a task has too few rows of a rare class for these
        comparison = comparison._replace(metric=LOG_LOSS)
    if results.holdout.way != "rows":  # within one task, the rows are all there is to go by
        comparison = comparison._replace(cluster=clusters_of(np.arange(len(data))))
    table, gains = _by_task(data, results, comparison, rival)
    report.heading("Which tasks gained from sharing?")
    report.text(_tally(table.finding))
    if clearest := sorted(gains, key=lambda task: _finding(gains[task]) == _UNCLEAR)[:_MOST_PLOTTED]:
        some = " Clear cases come first, and then the largest tasks." * (len(clearest) < len(gains))
        figure = diagnostic_plots.gains(
            {task: gains[task] for task in clearest}, gain_label(comparison.metric)
        )
        report.figure(figure, f"Our model's gain over '{rival}', with a 95% interval.{some}")
    needed = f"{_FEWEST_ROWS} held-out rows" + " outside its commonest class" * (
        comparison.metric is LOG_LOSS
    )
    report.text(f"Each task's {comparison.metric.title}. To be judged, a task needs {needed}.", printed=False)
    report.table(table, printed=False)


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
    report.heading("Task attention: which tasks are alike?", printed=False)
    report.figure(
        plots.heat_maps({"task attention": model.task_attention_[np.ix_(shown, shown)]}, list(names[shown])),
        "The darker a cell, the more the model finds its row's task like its column's. A bare diagonal means "
        f"only that no two tasks differ from the rest in the same way.{some}",
    )
