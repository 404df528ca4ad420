"""What is measured on held-out rows, task by task."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.methods.decisions import f1_classes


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
    "overall_balanced_accuracy": Metric("balanced accuracy over all test rows, %", 1, "points", 2),
    "overall_f1": Metric("F1 over all test rows, %", 1, "points", 2),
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


def overall(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> dict[str, pd.Series]:
    """The metrics for rare classes, over all tasks together: a small task may have no row of such a class."""
    classes, codes = labels.encode_classes(data.labels(), len(data))
    truth, chosen, weights = codes[test], labels.positions(predicted, classes), _weights(data, test)
    counted = f1_classes(np.bincount(codes, data.weight))
    f1 = f1_score(truth, chosen, labels=counted, average="macro", sample_weight=weights, zero_division=0)
    balanced = _means(1.0 * (chosen == truth), weights, [truth]).mean()
    return {
        "overall_balanced_accuracy": pd.Series({ALL_ROWS: 100 * balanced}),
        "overall_f1": pd.Series({ALL_ROWS: 100 * f1}),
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
        return {
            name: v.reindex(list(dict.fromkeys([*data.names, ALL_ROWS]))).dropna()
            for name, v in found.items()
        }
    by_metric: dict[str, list[pd.Series]] = {}
    for i, label in enumerate(data.options.labels):
        known, own = data.one_label(i)
        if test[known].any():
            for name, values in measured(measure, own, test[known], predicted[known[test], i]).items():
                tasks = [label if len(data.names) == 1 else f"{label}: {task}" for task in values.index]
                by_metric.setdefault(name, []).append(values.set_axis(tasks))
    return {name: pd.concat(values) for name, values in by_metric.items()}
