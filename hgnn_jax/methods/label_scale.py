"""Choosing the scale of numeric labels on held-out rows, and calibrating the way back from it."""

import dataclasses
from typing import cast

import numpy as np
import sklearn

from hgnn_jax.core.threads import limited_threads
from hgnn_jax.encoders.labels.scales import POWERS, LabelScale, is_long_tailed
from hgnn_jax.encoders.labels.targets import Target, Values
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.folds import Split
from hgnn_jax.methods.problem import Problem

_FOLDS, _FEWEST_ROWS, _MOST_ROWS = 3, 50, 4000
_MOST_TREE_COLUMNS = 400
_ROWS_FOR_HALF_MEAN = 2  # a task's mean is drawn to the common one


def _quick_model(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A stand-in for our models: ridge regression, averaged with boosted trees where those are cheap."""
    linear = sklearn.linear_model.RidgeCV(np.logspace(-2, 4, 7)).fit(x, y).predict(new)
    if x.shape[1] > _MOST_TREE_COLUMNS:
        return linear
    trees = sklearn.ensemble.HistGradientBoostingRegressor(
        max_iter=40, learning_rate=0.2, max_leaf_nodes=12, min_samples_leaf=5, max_bins=63, random_state=0
    )
    return (linear + trees.fit(x, y).predict(new)) / 2


def _held_out(x: np.ndarray, y: np.ndarray, group: np.ndarray, splits: list[Split]) -> np.ndarray:
    """The quick model's answers for the held-out rows, or NaN. Each task's mean label is a column."""
    answers = np.full(len(y), np.nan)
    for kept, held in splits:
        centre, spread = y[kept].mean(), y[kept].std() or 1.0
        scores, tasks = (y[kept] - centre) / spread, group.max() + 1
        means = np.bincount(group[kept], scores, tasks) / (
            np.bincount(group[kept], None, tasks) + _ROWS_FOR_HALF_MEAN
        )
        with_tasks = np.column_stack([x, means[group]])
        answers[held] = centre + spread * _quick_model(with_tasks[kept], scores, with_tasks[held])
    return answers


def _chosen(name: str, rows: Problem, values: np.ndarray) -> LabelScale:
    """The scale of that `name`; for `auto`, the one whose held-out answers have the least deviance."""
    if len(values) < _FOLDS or (
        name == "auto" and (len(values) < _FEWEST_ROWS or not is_long_tailed(values))
    ):
        return LabelScale.of(values, "linear")
    some = np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]
    splits, losses = rows.folds.within_time().take(some).splits(_FOLDS, np.arange(len(some))), {}
    is_held = np.any([split.held_out for split in splits], axis=0)
    weight, truth = (
        None if rows.sample_weight is None else rows.sample_weight[some][is_held],
        values[some][is_held],
    )
    for scale in (LabelScale.of(values, each) for each in (POWERS if name == "auto" else [name])):
        with limited_threads(1):
            answers = _held_out(rows.x[some], scale.forward(values[some]), rows.group[some], splits)[is_held]
        scale = scale.calibrated(answers, truth, weight, slope=False)
        losses[scale] = np.average(scale.deviances(scale.inverse(answers), truth), weights=weight)
    return min(losses, key=losses.__getitem__)


def with_label_scales(problem: Problem, values: np.ndarray, name: str, is_pooled: bool = False) -> Problem:
    """`problem` with each label coded on a scale of its own.

    `values` has the labels `[rows, labels]`, with NaN at the gaps. If `is_pooled`, all groups share a coding.
    """
    parts, coded = [], problem.y.reshape(values.shape).copy()
    for i, part in enumerate(cast(tuple[Values, ...], problem.target.columns())):
        known = ~np.isnan(values[:, i])
        scale = _chosen(name, problem if known.all() else problem.take(known), values[known, i])
        if scale.name != "linear":
            groups, group = np.unique(problem.group[known] * (not is_pooled), return_inverse=True)
            fitted, coded[known, i] = Values.fit(scale.forward(values[known, i]), group)
            part = dataclasses.replace(fitted.among(groups, len(part.centre)), time_unit=part.time_unit)
        parts.append(dataclasses.replace(part, scale=scale))
    target = problem.target.with_columns(parts)
    return dataclasses.replace(problem, y=coded.reshape(problem.y.shape), target=target)


def calibrated(problem: Problem, held_out: HeldOut | None) -> Target:
    """The problem's target, with the way back from any scale set by the model's own held-out answers."""
    parts = list(problem.target.columns())
    for i, part in enumerate(parts):
        if held_out is not None and isinstance(part, Values) and part.scale is not None:
            coded, weight = (own[held_out.rows, i] for own in problem.label_columns())
            group, known = problem.group[held_out.rows], weight > 0
            answers, truth = (part.uncode(own, group)[known] for own in (held_out.outputs[:, i], coded))
            plain = dataclasses.replace(part.scale, shift=0.0, slope=1.0)
            if known.any():
                scale = plain.calibrated(answers, plain.inverse(truth), weight[known])
                parts[i] = dataclasses.replace(part, scale=scale)
    return problem.target.with_columns(parts)
