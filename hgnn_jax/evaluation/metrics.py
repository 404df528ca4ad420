"""What is measured on held-out rows, task by task."""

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
    "nmse": Metric("test MSE over target variance", 4, "nMSE", 4, higher_is_better=False),
}


def accuracies(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> dict[str, pd.Series]:
    """By metric and task, from the classes `predicted` for the rows in the mask `test`."""
    truth = data.labels()[test]
    rows = pd.DataFrame({"task": data.domain[test], "label": truth, "value": 100.0 * (predicted == truth)})
    by_class = rows.groupby(["task", "label"], sort=False).value.mean()
    return {
        "accuracy": rows.groupby("task", sort=False).value.mean(),
        "balanced_accuracy": by_class.groupby("task", sort=False).mean(),
    }


def squared_errors(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> dict[str, pd.Series]:
    """By metric and task, from the values `predicted` for the rows in the mask `test`."""
    truth = labels.as_values(data.labels(), len(data))
    errors = pd.Series((predicted - truth[test]) ** 2).groupby(data.domain[test], sort=False).mean()
    # The variance of all a task's rows: that of a handful of test rows can be nearly zero.
    variance = pd.Series(truth).groupby(data.domain).var(ddof=0)[errors.index]
    return {"nmse": errors / variance.where(variance > 0, truth.var() or 1.0)}
