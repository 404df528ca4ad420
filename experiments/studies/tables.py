"""Scores over seeds as tables of mean and spread, and as verdicts."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.stats

from experiments.studies.typesetting import ranked, with_spread


class Format(NamedTuple):
    """How a metric is shown."""

    title: str
    digits: int
    unit: str  # of a difference
    difference_digits: int
    higher_is_better: bool = True


FORMATS = {
    "accuracy": Format("test accuracy, %", 1, "points", 2),
    "balanced_accuracy": Format("Balanced accuracy (every class counts equally), %", 1, "points", 2),
    "h_score": Format("H-score, %", 1, "points", 2),
    "confidence_gap": Format("Mean confidence from accuracy, in points", 1, "points", 2, False),
    "nmse": Format("test MSE over target variance", 4, "nMSE", 4, higher_is_better=False),
}


def by_seed(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The unweighted mean over tasks: a row for each seed, a column for each method."""
    chosen = scores[scores.metric == metric]
    return chosen.pivot_table("value", "seed", "method", sort=False)


def spread_note(seeds: int) -> str:
    return f"Mean ± deviation over {seeds} seeds" if seeds > 1 else "One seed"


def summary(scores: pd.DataFrame, metric: str, most_tasks: int | None = None) -> pd.DataFrame:
    """Mean ± standard deviation over seeds, by method and task. Past `most_tasks`, only their mean."""
    cell = functools.partial(with_spread, digits=FORMATS[metric].digits)
    chosen = scores[scores.metric == metric]
    table = chosen.pivot_table("value", "method", "task", aggfunc=cell, sort=False).fillna("")
    if most_tasks is not None and table.shape[1] > most_tasks:
        table = table.iloc[:, :0]
    table.insert(table.shape[1], "mean", by_seed(scores, metric).apply(cell), allow_duplicates=True)
    return ranked(table.rename_axis(index=None, columns=None), table.index, FORMATS[metric].higher_is_better)


def by_metric(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean ± standard deviation over seeds of the mean over tasks, by method and metric."""
    means = scores.groupby(["method", "metric", "seed"], sort=False, as_index=False).value.mean()
    table = means.pivot_table(
        "value", "method", "metric", aggfunc=functools.partial(with_spread, digits=1), sort=False
    )
    return table.rename_axis(index=None, columns=None)


def verdict(
    scores: pd.DataFrame, metric: str, method: str, rivals: Sequence[str], fraction: float = 1.0
) -> str:
    """One sentence on `method` against the best of `rivals`, by a paired t-test over seeds at 5%.

    If each seed trains on its own `fraction` of the same rows, the splits overlap, and the variance gets
    Nadeau and Bengio's correction (2003). Otherwise the interval speaks of other seeds on these very rows.
    """
    means, sign = by_seed(scores, metric), 1 if FORMATS[metric].higher_is_better else -1
    rival = max(rivals, key=lambda name: sign * means[name].mean())
    gains = (means[method] - means[rival]).to_numpy()
    unit, digits = FORMATS[metric].unit, FORMATS[metric].difference_digits
    size = f"{method} against {rival}: {gains.mean():+.{digits}f} {unit}"
    if len(gains) < 2:
        return f"{size}; one seed cannot tell that from chance."
    share = 1 / len(gains) + (1 - fraction) / fraction
    margin = scipy.stats.t.ppf(0.975, len(gains) - 1) * np.sqrt(gains.var(ddof=1) * share)
    direction = "better" if sign * gains.mean() > 0 else "worse"
    finding = "no clear difference" if abs(gains.mean()) <= margin else direction
    return f"{size} (95% interval ± {margin:.{digits}f}): {finding}."
