"""The simple models that multi-task learning has to beat, on the estimators' own features."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV

from hgnn_jax.core.choices import MetricName
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.targets import Classes, Target, Values
from hgnn_jax.estimators.posing import Labelled, pose_multitask
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.decisions import held_out_fifth, with_decision_rule
from hgnn_jax.methods.problem import Problem

_MOST_ITERATIONS = 500  # five times scikit-learn's, so that the baseline is not cut short
_PENALTIES = np.logspace(-3, 4, 15)  # half a decade apart
_TINY = 1e-30  # the probability of a class that a task never had


def logistic_regression(x: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> LogisticRegression:
    """With C = 1."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of few rows per class, which is the case under study
        return LogisticRegression(max_iter=_MOST_ITERATIONS).fit(x, y, weight)


def ridge_regression(x: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> RidgeCV:
    """With the penalty chosen by leave-one-out."""
    return RidgeCV(_PENALTIES).fit(x, y, weight)


class Terms(NamedTuple):
    """The settings that a baseline gets just as the model does."""

    encoding: EncoderSettings = EncoderSettings()
    class_weight: object = None
    metric: MetricName = "accuracy"


class Baseline(NamedTuple):
    target_type: type[Target]
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray | None], BaseEstimator]
    pooled: bool  # one model for all tasks, or one for each

    def predict(self, train: Dataset, test: Dataset, terms: Terms) -> np.ndarray:
        """Labels are coded as the estimators code them; or tasks in other units could not be pooled."""
        if train.labels().ndim == 2:
            labelled_rows = (train.one_label(i)[1] for i in range(train.labels().shape[1]))
            return np.stack([self.predict(rows, test, terms) for rows in labelled_rows], 1, dtype=object)
        labelled = Labelled(train.labels(), train.domain, train.weight, terms.class_weight)
        posed = pose_multitask(terms.encoding, self.target_type, train.x, labelled)
        problem, group = posed.problem, labels.positions(test.domain, posed.groups)
        target, x = problem.target, posed.scaling.transform(posed.encoder.transform(test.x))
        if terms.metric != "accuracy":
            is_held = held_out_fifth(problem, seed=0)
            outputs = self._outputs(problem.take(~is_held), problem.x[is_held], problem.group[is_held])
            target = with_decision_rule(problem, HeldOut(np.flatnonzero(is_held), outputs), terms.metric)
        group = np.where(group < 0, problem.groups, group)
        return target.decide(target.link(self._outputs(problem, x, group), group))

    def _outputs(self, problem: Problem, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        """A task that has no training rows gets the pooled model."""
        outputs = np.zeros((len(x), problem.target.outputs))
        models = np.full_like(group, problem.groups) if self.pooled else group
        for task in np.unique(models):
            own = problem if task == problem.groups else problem.take(problem.group == task)
            outputs[models == task] = self._fit_outputs(own, x[models == task])
        return outputs

    def _fit_outputs(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        seen = np.unique(problem.y)
        model = self.fit(problem.x, problem.y, problem.weight) if len(seen) > 1 else None
        if not isinstance(problem.target, Classes):
            return np.full((len(x), 1), seen[0]) if model is None else model.predict(x)[:, None]
        probabilities = np.zeros((len(x), problem.target.outputs))
        probabilities[:, seen] = 1 if model is None else model.predict_proba(x)
        return np.log(probabilities + _TINY)


FOR_CLASSES = {
    "logistic, per task": Baseline(Classes, logistic_regression, pooled=False),
    "logistic, pooled": Baseline(Classes, logistic_regression, pooled=True),
}
FOR_VALUES = {
    "ridge, per task": Baseline(Values, ridge_regression, pooled=False),
    "ridge, pooled": Baseline(Values, ridge_regression, pooled=True),
}
