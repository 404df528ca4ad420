"""The simple models that multi-task learning has to beat, on the estimators' own features."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.targets import Classes, Target, Values
from hgnn_jax.estimators.posing import pose_multitask

_MOST_ITERATIONS = 500  # five times scikit-learn's, so that the baseline is not cut short
_PENALTIES = np.logspace(-3, 4, 15)  # half a decade apart


def logistic_regression(x: np.ndarray, y: np.ndarray) -> LogisticRegression:
    """With C = 1."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of few rows per class, which is the case under study
        return LogisticRegression(max_iter=_MOST_ITERATIONS).fit(x, y)


def ridge_regression(x: np.ndarray, y: np.ndarray) -> RidgeCV:
    """With the penalty chosen by leave-one-out."""
    return RidgeCV(_PENALTIES).fit(x, y)


class Baseline(NamedTuple):
    target_type: type[Target]
    fit: Callable[[np.ndarray, np.ndarray], BaseEstimator]
    pooled: bool  # one model for all tasks, or one for each

    def predict(self, train: Dataset, test: Dataset, scaling: ScalingName) -> np.ndarray:
        """Labels are coded as the estimators code them; or tasks in other units could not be pooled."""
        settings = EncoderSettings(scaling=scaling)
        posed = pose_multitask(settings, self.target_type, train.x, train.labels(), train.domain)
        problem, group = posed.problem, labels.positions(test.domain, posed.groups)
        x = posed.scaling.transform(posed.encoder.transform(test.x))
        if self.pooled:
            return problem.target.uncode(self._fit_predict(problem.x, problem.y, x), group)
        coded = np.zeros(len(test), problem.y.dtype)
        for task in np.unique(group):
            own = problem.group == task
            coded[group == task] = self._fit_predict(problem.x[own], problem.y[own], x[group == task])
        return problem.target.uncode(coded, group)

    def _fit_predict(self, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        if len(np.unique(y)) == 1:
            return np.full(len(new), y[0])
        return self.fit(x, y).predict(new)


FOR_CLASSES = {
    "logistic, per task": Baseline(Classes, logistic_regression, pooled=False),
    "logistic, pooled": Baseline(Classes, logistic_regression, pooled=True),
}
FOR_VALUES = {
    "ridge, per task": Baseline(Values, ridge_regression, pooled=False),
    "ridge, pooled": Baseline(Values, ridge_regression, pooled=True),
}
