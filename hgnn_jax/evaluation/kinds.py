"""All that differs between judging classes and judging numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskEstimator, MultiTaskRegressor
from hgnn_jax.evaluation import baselines, metrics, splits

_VALUE_COLOURS = 5  # quantiles, in a plot


class Judging(NamedTuple):
    estimator: type[MultiTaskEstimator]
    baselines: dict[str, baselines.Baseline]  # by the name to show
    metric: str  # the one that the verdict rests on
    measure: metrics.Measure
    strata: Callable[[Dataset], list[np.ndarray]]  # each of which a split divides in proportion
    colours: Callable[[Dataset, Dataset], np.ndarray]  # an index for each of some rows of the whole


def _class_colours(whole: Dataset, rows: Dataset) -> np.ndarray:
    return labels.positions(rows.labels(), pd.unique(whole.labels()))


def _value_colours(whole: Dataset, rows: Dataset) -> np.ndarray:
    ranks = pd.Series(labels.as_values(rows.labels(), len(rows))).rank(pct=True).to_numpy()
    return np.ceil(ranks * _VALUE_COLOURS).astype(int) - 1


def _class_strata(data: Dataset) -> list[np.ndarray]:
    y = data.labels()
    return [data.domain, y if y.ndim == 1 else splits.rarest(y)]


def _value_strata(data: Dataset) -> list[np.ndarray]:
    y = data.labels()
    return [data.domain] if y.ndim == 1 else [data.domain, splits.rarest(np.where(pd.isna(y), np.nan, 1))]


_JUDGING: dict[Kind, Judging] = {
    "classification": Judging(
        MultiTaskClassifier,
        baselines.FOR_CLASSES,
        "accuracy",
        metrics.accuracies,
        _class_strata,
        _class_colours,
    ),
    "regression": Judging(
        MultiTaskRegressor,
        baselines.FOR_VALUES,
        "nmse",
        metrics.squared_errors,
        _value_strata,
        _value_colours,
    ),
}


def judging(data: Dataset) -> Judging:
    return _JUDGING[data.kind or labels.infer_kind(data.labels())[0]]
