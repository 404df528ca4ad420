"""The simple models that multi-task learning has to beat, on the estimators' own features."""

import warnings
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.columns import Columns
from hgnn_jax.estimators.scaling import fit_scaling, scale_rows, target_scales


def logistic_regression(x: np.ndarray, y: np.ndarray) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of few rows per class, which is the case under study
        return LogisticRegression(max_iter=500).fit(x, y)


def _fit_predict(x: np.ndarray, y: np.ndarray, new: np.ndarray, classify: bool) -> np.ndarray:
    if len(np.unique(y)) == 1:
        return np.full(len(new), y[0])
    return (logistic_regression(x, y) if classify else RidgeCV(np.logspace(-3, 4, 15)).fit(x, y)).predict(new)


def predict_baseline(train: Dataset, test: Dataset, pooled: bool, scaling: str) -> np.ndarray:
    """Logistic regression (C = 1) or ridge (penalty by leave-one-out), for each task or for all at once."""
    classify = train.kind == "classification"
    if classify:
        classes, y = labels.encode_classes(train.labels(), len(train))
    else:
        # Standardised by task, as the regressor does; or tasks in other units could not be pooled.
        tasks, group = labels.encode_groups(train.domain, len(train), "task")
        y = labels.as_targets(train.labels(), len(train))
        centre, spread = target_scales(y, group)
        y = (y - centre[group]) / spread[group]
    columns = Columns.fit(train.x)
    x = columns.transform(train.x)
    fitted = fit_scaling(x, scaling, y if classify else None)
    x, new = scale_rows(fitted, x), scale_rows(fitted, columns.transform(test.x))
    predicted = np.zeros(len(test), y.dtype)
    everyone = [(np.ones(len(train), bool), np.ones(len(test), bool))]
    for old, asked in everyone if pooled else ((train.domain == n, test.domain == n) for n in test.names):
        predicted[asked] = _fit_predict(x[old], y[old], new[asked], classify)
    if classify:
        return classes[predicted]
    group = labels.positions(test.domain, tasks)
    return centre[group] + spread[group] * predicted
