"""The simple models that ours have to beat, on the estimators' own features."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from hgnn_jax.core.choices import MetricName
from hgnn_jax.core.limits import MAX_PAIRED_TASKS
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.evaluation.outcomes import Answers
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.label_scale import calibrated, with_label_scales
from hgnn_jax.methods.multitask.decisions import held_out_fifth, with_decision_rule
from hgnn_jax.methods.problem import Problem
from hgnn_jax.schema import labels

# The names to show.
COMMONEST, MEAN, LINEAR, BOOSTED = "commonest answer", "mean answer", "linear", "boosted trees"

_MOST_ITERATIONS = 500  # five times scikit-learn's, so that the baseline is not cut short
_PENALTIES = np.logspace(-3, 4, 15)  # half a decade apart
_STRENGTHS = (0.01, 0.1, 1.0, 10.0)  # logistic regression's C
_RATE, _USUAL_ROUNDS = 0.1, 100  # scikit-learn's, for boosting
_MOST_RATE = 0.3  # many classes divide the trees among them, so their fewer rounds must learn faster
_FOLDS, _FEWEST_HELD_OUT = 5, 10  # rows, for them to choose a setting
_ROUNDING = 1e-5  # of the labels' deviation
_TINY = 1e-30  # the probability of a class that a task never had
# Bounds on the cost.
_BOOSTED_TREES, _MOST_ROUNDS, _MOST_BOOSTED_CLASSES, _AXES = 1500, 500, 100, 64
_MANY_ROWS = 20_000
_MOST_INDICATORS, _MOST_INDICATOR_CELLS = 300, 30_000_000


def logistic_penalty(C: float) -> dict[str, float]:
    """The argument of `LogisticRegression` for this `C`, which scikit-learn 1.10 replaces by its inverse."""
    return {"alpha": 1 / C} if hasattr(LogisticRegression(), "alpha") else {"C": C}


def logistic_regression(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None, C: float = 1.0
) -> LogisticRegression:
    with warnings.catch_warnings(action="ignore"):  # of few rows per class, which is the case under study
        return LogisticRegression(**logistic_penalty(C), max_iter=_MOST_ITERATIONS).fit(x, y, weight)


def _logistic(rows: Problem) -> BaseEstimator:
    return logistic_regression(rows.x, rows.y, rows.weight)


def _ridge(rows: Problem) -> BaseEstimator:
    """Ridge regression, with the penalty chosen by leave-one-out."""
    return RidgeCV(_PENALTIES).fit(rows.x, rows.y, rows.weight)


def _tuned_ridge(rows: Problem) -> BaseEstimator:
    """`_ridge`; or where rows are not independent, with the penalty that suits their folds."""
    if rows.folds.keys is None:
        return _ridge(rows)
    splits = [tuple(map(np.flatnonzero, split)) for split in rows.folds.splits(_FOLDS)]
    x = rows.x.astype(np.float64)  # as leave-one-out does itself: single precision loses the small penalties
    return RidgeCV(_PENALTIES, cv=splits, scoring="neg_mean_squared_error").fit(x, rows.y, rows.weight)


def _divided(rows: Problem) -> tuple[Problem, Problem] | None:
    """A split into four fifths, with every class among them, and the rest. None if the rows are too few."""
    is_held = np.random.default_rng(0).permutation(len(rows.x)) % _FOLDS == 0
    if rows.folds.keys is not None:
        is_held = rows.folds.splits(_FOLDS)[0].held_out
    if isinstance(rows.target, Classes):
        is_held[np.unique(rows.y, return_index=True)[1]] = False
    return (rows.take(~is_held), rows.take(is_held)) if is_held.sum() >= _FEWEST_HELD_OUT else None


def _tuned_logistic(rows: Problem) -> BaseEstimator:
    if (parts := _divided(rows)) is None:
        return _logistic(rows)
    kept, held = parts

    def loss(C: float) -> float:
        model = logistic_regression(kept.x, kept.y, kept.weight, C)
        chances = model.predict_proba(held.x)[np.arange(len(held.y)), np.searchsorted(model.classes_, held.y)]
        return float(np.average(-np.log(chances + _TINY), weights=held.weight))

    return logistic_regression(rows.x, rows.y, rows.weight, min(_STRENGTHS, key=loss))


def _boosted(rows: Problem) -> BaseEstimator:
    """Boosted trees with the rounds that suit a held-out fifth; refitted on all rows where that is cheap."""
    classes = len(np.unique(rows.y)) if isinstance(rows.target, Classes) else 0
    most = max(1, min(_MOST_ROUNDS, _BOOSTED_TREES // max(classes, 1)))
    model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        max_iter=most,
        learning_rate=float(np.clip(_RATE * _USUAL_ROUNDS / most, _RATE, _MOST_RATE)),
        min_samples_leaf=int(np.clip(len(rows.x) // 20, 2, 20)),
        l2_regularization=0.0 if most >= _USUAL_ROUNDS else 1.0,  # or fast rounds overshoot
        n_iter_no_change=20,
        early_stopping=False,
        random_state=0,
    )
    if (parts := _divided(rows)) is None:
        return model.fit(rows.x, rows.y, rows.weight)
    kept, held = parts
    model.set_params(early_stopping=True)
    model.fit(kept.x, kept.y, kept.weight, X_val=held.x, y_val=held.y, sample_weight_val=held.weight)
    rounds = max(1, int(np.argmax(model.validation_score_)))
    if len(rows.x) > _MANY_ROWS or most < _USUAL_ROUNDS:
        return model
    return model.set_params(early_stopping=False, max_iter=rounds).fit(rows.x, rows.y, rows.weight)


class BaselineSettings(NamedTuple):
    """The settings that a baseline gets just as the model does."""

    encoding: EncoderSettings = EncoderSettings()
    class_weight: object = None
    metric: MetricName = "accuracy"


class Encoded(NamedTuple):
    """One label's training rows, and the rows to answer for. An unknown task comes after the last."""

    problem: Problem
    x: np.ndarray
    group: np.ndarray
    label_scale: str = "linear"  # the setting, for the baselines that are tuned

    def with_task_columns(self) -> "Encoded":
        """All rows as one task, with an indicator for each of the largest, and labels on one scale."""
        problem = self.problem
        most = min(_MOST_INDICATORS, _MOST_INDICATOR_CELLS // len(problem.x)) * (problem.groups > 1)
        largest = np.argsort(-np.bincount(problem.group), kind="stable")[:most]
        train, test = (np.hstack([own.x, own.group[:, None] == largest]) for own in (problem, self))
        group, target, y = np.zeros_like(problem.group), problem.target, problem.y
        if isinstance(target, Values):
            values = target.uncode(y, problem.group)
            target, y = Values.fit(values, group)
        problem = dataclasses.replace(problem, x=train, y=y, group=group, target=target)
        if isinstance(target, Values) and self.label_scale != "linear":
            # Single precision has left the zeros a little to either side.
            values = np.where(np.abs(values) < _ROUNDING * target.spread, 0, values)
            problem = with_label_scales(problem, values[:, None], self.label_scale)
        return Encoded(problem, test, np.zeros_like(self.group))

    def on_main_axes(self) -> "Encoded":
        """A copy with deep features reduced by PCA, since trees are slow on thousands and gain little."""
        if not self.problem.are_features or min(self.problem.x.shape) <= _AXES:
            return self
        axes = PCA(_AXES, random_state=0).fit(self.problem.x)
        problem = dataclasses.replace(self.problem, x=axes.transform(self.problem.x))
        return self._replace(problem=problem, x=axes.transform(self.x))


def encoded(train: Dataset, test: Dataset, settings: BaselineSettings) -> list[Encoded]:
    """The encoded rows for each label, coded as the estimators do, to pool tasks in other units."""
    if train.labels().ndim == 2:
        labelled_rows = (train.one_label(i)[1] for i in range(train.labels().shape[1]))
        return [encoded(rows, test, settings)[0] for rows in labelled_rows]
    labelled = FitLabels(train.labels(), train.domain, train.weight, settings.class_weight)
    encoding = dataclasses.replace(
        settings.encoding, label_scale="auto"
    )  # which leaves the labels as they are
    preprocessed = preprocess_multitask(encoding, target_type_of(train), train.x, labelled)
    group = labels.positions(test.domain, preprocessed.groups)
    x = preprocessed.scaling.transform(preprocessed.encoder.transform(test.x))
    group = np.where(group < 0, preprocessed.problem.groups, group)
    return [Encoded(preprocessed.problem, x, group, settings.encoding.label_scale)]


def _constant(rows: Encoded) -> Answers:
    """Always the commonest class, with the classes' shares for probabilities; or always the mean."""
    problem, weight = rows.problem, rows.problem.sample_weight
    if isinstance(problem.target, Classes):
        totals = np.bincount(problem.y, weight, problem.target.outputs)
        return Answers(problem.target, np.tile(totals / totals.sum(), (len(rows.x), 1)))
    mean = np.average(problem.target.uncode(problem.y, problem.group), weights=weight)
    return Answers(problem.target, np.full(len(rows.x), mean))


class Baseline(NamedTuple):
    fit: Callable[[Problem], BaseEstimator]
    tasks: Literal["apart", "pooled", "column"]  # a model for each; one for all; or one that is told the task
    is_trees: bool = False

    def answers(self, rows: Encoded, metric: MetricName) -> Answers:
        rows = rows.on_main_axes() if self.is_trees else rows
        problem, x, group, _ = rows.with_task_columns() if self.tasks == "column" else rows
        target = problem.target
        is_rescaled = isinstance(target, Values) and target.scale and target.scale.name != "linear"
        if metric != "accuracy" or is_rescaled:
            is_held = held_out_fifth(problem, seed=0)
            outputs = self._outputs(problem.take(~is_held), problem.x[is_held], problem.group[is_held])
            held_out = HeldOut(np.flatnonzero(is_held), outputs)
            target = (
                calibrated(problem, held_out)
                if is_rescaled
                else with_decision_rule(problem, held_out, metric)
            )
        return Answers(target, target.link(self._outputs(problem, x, group), group))

    def _outputs(self, problem: Problem, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        """A task that has no training rows gets the pooled model."""
        outputs = np.zeros((len(x), problem.target.outputs))
        models = group if self.tasks == "apart" else np.full_like(group, problem.groups)
        with limited_threads(1 if len(problem.x) <= _MANY_ROWS else None):  # threads would cost more
            for task in np.unique(models):
                own = problem if task == problem.groups else problem.take(problem.group == task)
                outputs[models == task] = self._fit_outputs(own, x[models == task])
        return outputs

    def _fit_outputs(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        seen = np.unique(problem.y)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of few rows per class
            model = self.fit(problem) if len(seen) > 1 else None
        if not isinstance(problem.target, Classes):
            return np.full((len(x), 1), seen[0]) if model is None else model.predict(x)[:, None]
        probabilities = np.zeros((len(x), problem.target.outputs))
        probabilities[:, seen] = 1 if model is None else model.predict_proba(x)
        return np.log(probabilities + _TINY)


def simple_baselines(data: Dataset) -> dict[str, Baseline]:
    """Untuned linear models, for each task and for all tasks pooled, by the name to show."""
    name, fit = ("ridge", _ridge) if data.kind == "regression" else ("logistic", _logistic)
    apart = {f"{name}, per task": Baseline(fit, "apart")} if len(data.names) <= MAX_PAIRED_TASKS else {}
    return apart | {f"{name}, pooled": Baseline(fit, "pooled")}


def target_type_of(data: Dataset) -> type[Target]:
    return Values if data.kind == "regression" else Classes


def all_answers(
    by_label: Sequence[Encoded], metric: MetricName, more: Mapping[str, Baseline]
) -> dict[str, list[Answers]]:
    """The answers of the usual baselines and of any `more`, by name and label."""
    targets = [rows.problem.target for rows in by_label]
    classifies = isinstance(targets[0], Classes)
    models = {**more, LINEAR: Baseline(_tuned_logistic if classifies else _tuned_ridge, "column")}
    if max(target.outputs for target in targets) <= _MOST_BOOSTED_CLASSES:
        models[BOOSTED] = Baseline(_boosted, "column", is_trees=True)
    found = {name: [model.answers(rows, metric) for rows in by_label] for name, model in models.items()}
    return {COMMONEST if classifies else MEAN: list(map(_constant, by_label)), **found}
