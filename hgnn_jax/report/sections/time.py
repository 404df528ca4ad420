"""The part of a report that shows predictions against the truth over time."""

import numpy as np
import pandas as pd

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.report import diagnostic_plots
from hgnn_jax.report.page import Report
from hgnn_jax.runs.multitask import OURS, HoldoutResults

_MOST_TASKS = 4
_MOST_POINTS, _MOST_POINTS_OF_CLASSES = 150, 30  # on a line


def describe_time(report: Report, data: Dataset, results: HoldoutResults) -> None:
    """Adds a plot for a few tasks, of the first label and the latest backtest."""
    holdout, truth, ours = results.holdout, results.truths[0], results.outcomes[OURS]
    ours = ours.take((ours.label == 0) & ((ours.split == 0) | (holdout.way != "time")))
    if holdout.timeline is None or not len(ours.row):
        return
    time, actual, predicted, what = holdout.timeline.time, truth.coded, ours.predicted, truth.name
    if truth.classes is not None:
        name = truth.shares().index[-1 if len(truth.classes) == 2 else 0]
        code, what = list(truth.classes).index(name), f"% '{name}'"
        actual, predicted = (
            np.where(np.isnan(actual), np.nan, 100 * (actual == code)),
            100.0 * (predicted == code),
        )
    rows = pd.DataFrame({"time": time, "task": data.domain, "truth": actual, "prediction": np.nan})
    rows.loc[ours.row, "prediction"] = predicted
    rows = rows.dropna(subset=["time", "truth"]).assign(is_later=lambda own: own.time >= time[ours.row].min())
    rows = rows[~rows.is_later | rows.prediction.notna()]
    # From the task with the largest labels down, so that the choice knows nothing of the errors.
    levels = rows[rows.is_later].groupby("task").truth.agg(["mean", "size"])
    levels = levels[levels["size"] >= levels["size"].median()].sort_values("mean", ascending=False)
    most, figures = _MOST_POINTS if truth.classes is None else _MOST_POINTS_OF_CLASSES, []
    for task in levels.index[np.unique(np.linspace(0, len(levels) - 1, _MOST_TASKS).round().astype(int))]:
        own = rows[rows.task == task].drop(columns="task")
        moment = pd.factorize(own.time, sort=True)[0]
        points = own.groupby([own.is_later.to_numpy(), moment * most // max(most, moment.max() + 1)]).mean()
        points = (
            points.assign(time=pd.to_datetime(points.time, unit="s"))
            if holdout.timeline.are_dates
            else points
        )
        title = str(task) if len(data.names) > 1 else "All rows"
        caption = "Each point is the mean of several rows." * (len(points) < len(own))
        figures.append((diagnostic_plots.over_time(points, title, what), caption))
    report.heading("Predictions against the truth, over time", printed=False)
    report.text(
        "The model was trained on the rows left of the dashed line, and had seen no label to the right of it."
        + f" These are {len(figures)} of the {len(data.names):,} tasks." * (len(figures) < len(data.names)),
        printed=False,
    )
    report.figures(*figures)
