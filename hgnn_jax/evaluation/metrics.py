"""What is measured on held-out rows, task by task."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset


class Score(TypedDict):
    """A row of results.csv."""

    method: str
    task: str
    seed: int
    metric: str
    value: float


class Metric(NamedTuple):
    """How to show one."""

    title: str
    digits: int
    unit: str  # of a difference
    difference_digits: int
    higher_is_better: bool = True


METRICS = {
    "accuracy": Metric("test accuracy, %", 1, "points", 2),
    "balanced_accuracy": Metric("Balanced accuracy (every class counts equally), %", 1, "points", 2),
    "h_score": Metric("H-score, %", 1, "points", 2),
    "nmse": Metric("test MSE over target variance", 4, "nMSE", 4, higher_is_better=False),
}
ALL_ROWS = "all rows"  # in place of a task's name

Measure = Callable[[Dataset, np.ndarray, np.ndarray], dict[str, pd.Series]]


def _weights(data: Dataset, test: np.ndarray) -> np.ndarray:
    return np.ones(test.sum()) if data.weight is None else data.weight[test]


def _means(values: np.ndarray, weights: np.ndarray, by: list[np.ndarray]) -> pd.Series:
    return (
        pd.Series(values * weights).groupby(by, sort=False).sum()
        / pd.Series(weights).groupby(by, sort=False).sum()
    )


def accuracies(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> dict[str, pd.Series]:
    """By metric and task, from the classes `predicted` for the rows in the mask `test`."""
    truth, task, weights = data.labels()[test], data.domain[test], _weights(data, test)
    right = 100.0 * (predicted == truth)
    return {
        "accuracy": _means(right, weights, [task]),
        "balanced_accuracy": _means(right, weights, [task, truth]).groupby(level=0, sort=False).mean(),
    }


def squared_errors(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> dict[str, pd.Series]:
    """By metric and task, from the values `predicted` for the rows in the mask `test`."""
    truth = labels.as_values(data.labels(), len(data))
    errors = _means((predicted.astype(float) - truth[test]) ** 2, _weights(data, test), [data.domain[test]])
    # The variance of all a task's rows: that of a handful of test rows can be nearly zero.
    variance = pd.Series(truth).groupby(data.domain).var(ddof=0)[errors.index]
    return {"nmse": errors / variance.where(variance > 0, truth.var() or 1.0)}


def measured(
    measure: Measure, data: Dataset, test: np.ndarray, predicted: np.ndarray
) -> dict[str, pd.Series]:
    """`measure`, with the tasks in the data's order. Each of several labels is measured on its own."""
    if data.labels().ndim == 1:
        found = measure(data, test, predicted)
        return {name: values.reindex(data.names).dropna() for name, values in found.items()}
    by_metric: dict[str, list[pd.Series]] = {}
    for i, label in enumerate(data.options.labels):
        known, own = data.one_label(i)
        if test[known].any():
            for name, values in measured(measure, own, test[known], predicted[known[test], i]).items():
                tasks = [label if len(data.names) == 1 else f"{label}: {task}" for task in values.index]
                by_metric.setdefault(name, []).append(values.set_axis(tasks))
    return {name: pd.concat(values) for name, values in by_metric.items()}
