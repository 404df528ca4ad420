"""Thousands of small tasks. The members know each by a few statistics, so that cost stays linear in tasks."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import sklearn
from jax import Array

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.methods.effects import Residuals, sums_by
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table.data import FoldedData, Member

_FEWEST_ROWS, _MOST_KEPT = 20, 2000  # for a task to keep parameters of its own, and how many do
_FEWEST_MERGED = 200  # tasks, for statistics to be worth it
_FOLDS = 10
_TURNS = 3  # of boosting and of the tasks' effects
_SLOPE_PENALTIES = (2.0, 6.0, 20.0, 60.0)  # in rows
_TINY = 1e-12
# Bounds on the cost.
_MOST_TRIED_COLUMNS = 100
_MOST_COLUMNS, _MOST_ROWS = 8, 50_000  # of the labels, and for the boosting


class Statistics(Part, saved_as="task_statistics"):
    """Columns that describe a row's task: each a level, plus a slope along one of the row's own columns."""

    level: np.ndarray  # [tasks + 1, statistics]
    slope: np.ndarray
    along: np.ndarray  # [statistics]: the column

    def of_rows(self, x: AnyArray, group: AnyArray) -> AnyArray:
        xp = x.__array_namespace__()
        return xp.asarray(self.level)[group] + xp.asarray(self.slope)[group] * x[:, self.along]


class WithTaskStatistics(Model, saved_as="with_task_statistics"):
    """`inner`, given the statistics of each row's task as further columns, and the small tasks as one."""

    inner: Model
    statistics: Statistics
    merged: np.ndarray  # [tasks + 1]

    def _inputs(self, x: Array, group: Array) -> tuple[Array, Array]:
        return jnp.concatenate([x, self.statistics.of_rows(x, group)], axis=1), jnp.asarray(self.merged)[
            group
        ]

    def outputs(self, x: Array, group: Array) -> Array:
        return self.inner.outputs(*self._inputs(x, group))

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(*self._inputs(x, group))


def _merged(group: np.ndarray) -> np.ndarray:
    """An index from 1 for each large task, and 0 for the others and for an unknown one."""
    counts = np.append(np.bincount(group), 0)
    is_kept = counts >= _FEWEST_ROWS
    is_kept[np.argsort(-counts, kind="stable")[_MOST_KEPT:]] = False
    return (np.cumsum(is_kept) * is_kept).astype(np.int32)


def has_many_tasks(group: np.ndarray) -> bool:
    return bool((_merged(group) == 0).sum() > _FEWEST_MERGED)


def _shrinkage(data: FoldedData, values: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The penalty that suits the tasks' means of these centred `values`, and those means."""
    residuals = Residuals(np.zeros((len(values), 1, 1)), values[:, None, None], weight[:, None])
    penalty = residuals.best_penalty(data.group, data.tasks)
    return penalty, residuals.effects(data.group, data.tasks, penalty).ravel()


def _unexplained(data: FoldedData, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What the columns leave of `y`, by boosting in turn with the tasks' effects (Sigrist, 2022)."""
    rows, effects = data.some_of(np.flatnonzero(weight), _MOST_ROWS), np.zeros(data.tasks)
    model = sklearn.ensemble.HistGradientBoostingRegressor(
        max_iter=60, learning_rate=0.15, max_leaf_nodes=12, max_bins=63, early_stopping=False, random_state=0
    )
    for _ in range(_TURNS):
        with limited_threads(1, "openmp"):
            left = y - model.fit(data.x[rows], (y - effects[data.group])[rows]).predict(data.x)
        effects = _shrinkage(data, left, weight)[1]
    return left


class _Line(NamedTuple):
    """One statistic: a line for each task, and its value in each row when fitted without that row's fold."""

    level: np.ndarray
    slope: np.ndarray
    along: int
    by_row: np.ndarray


class TaskSums:
    """Sums over each task's rows, whole and for each row without its own fold."""

    def __init__(self, data: FoldedData):
        fold = data.folds.deal(_FOLDS, data.group, seed=data.seed)
        self.data, self.cell = data, np.unique(data.group * np.int64(_FOLDS) + fold, return_inverse=True)[1]

    def of(self, *terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stacked, group = np.column_stack(terms).astype(float), self.data.group
        sums = sums_by(group, stacked, self.data.tasks + 1)
        return sums.T, (sums[group] - sums_by(self.cell, stacked, self.cell.max() + 1)[self.cell]).T

    def sizes(self) -> _Line:
        """The logarithm of each task's rows, kept within the rows' own: a new task has none."""
        whole, by_row = (np.log1p(sums[0]) for sums in self.of(np.ones(len(self.cell))))
        return _Line(whole.clip(by_row.min(), by_row.max()), np.zeros_like(whole), 0, by_row)

    def ridge(
        self, y: np.ndarray, weight: np.ndarray, penalties: tuple[float, float], along: int = 0
    ) -> _Line:
        """Each task's ridge regression of `y` on one column, with penalties on the level and on the slope."""
        z = self.data.x[:, along]

        def solved(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            count, zs, squares, ys, products = sums
            count = count + penalties[0]
            slope = (products - zs * ys / count) / (squares - zs**2 / count + penalties[1])
            return (ys - slope * zs) / count, slope

        whole, (level, slope) = map(
            solved, self.of(weight, weight * z, weight * z**2, weight * y, weight * y * z)
        )
        return _Line(*whole, along, level + slope * z)

    def best_slopes(self, y: np.ndarray, weight: np.ndarray, penalty: float) -> _Line:
        """The `ridge` whose column, and penalty on the slopes, predict best out of fold."""

        def loss(line: _Line) -> float:
            return float(weight @ (y - line.by_row) ** 2)

        spread = self.data.x.var(0) + _TINY
        columns = range(min(len(spread), _MOST_TRIED_COLUMNS))  # a table's numbers come first
        lines = (self.ridge(y, weight, (penalty, _SLOPE_PENALTIES[1] * spread[i]), i) for i in columns)
        along = min(lines, key=loss).along
        return min(
            (self.ridge(y, weight, (penalty, each * spread[along]), along) for each in _SLOPE_PENALTIES),
            key=loss,
        )


def _statistics(data: FoldedData) -> tuple[Statistics, np.ndarray]:
    """Each task's size, and its shrunk mean label, effect and line; and those of each row, out of fold."""
    centred = (data.truth - data.mean_truth())[:, :, int(data.width == 2) :]
    weights, sums = np.broadcast_to(data.weight[:, :, None], centred.shape), TaskSums(data)
    lines = [sums.sizes()]
    for y, weight in zip(
        *(own.reshape(len(own), -1).T[:_MOST_COLUMNS] for own in (centred, weights)), strict=True
    ):
        left = _unexplained(data, y, weight)
        of_mean, of_effect = (_shrinkage(data, values, weight)[0] for values in (y, left))
        lines += [sums.ridge(y, weight, (of_mean, np.inf)), sums.ridge(left, weight, (of_effect, np.inf))]
        lines.append(sums.best_slopes(left, weight, of_effect))
    level, slope, along, by_row = (np.stack(own, axis=-1) for own in zip(*lines, strict=True))
    centre, spread = by_row.mean(0), np.where(np.ptp(by_row, axis=0) > 0, by_row.std(0), 1)
    level, slope, by_row = (
        (own / spread).astype(np.float32) for own in (level - centre, slope, by_row - centre)
    )
    return Statistics(level, slope, along.astype(np.int32)), by_row


class MemberInputs(NamedTuple):
    """The rows as the members are to see them. With few tasks, that is as they are."""

    data: FoldedData
    statistics: Statistics | None = None
    merged: np.ndarray | None = None

    @classmethod
    def of(cls, data: FoldedData) -> Self:
        if not has_many_tasks(data.group):
            return cls(data)
        (statistics, by_row), merged = _statistics(data), _merged(data.group)
        inner = dataclasses.replace(data, x=np.hstack([data.x, by_row]), group=merged[data.group])
        return cls(inner, statistics, merged)

    def for_all_tasks(self, members: dict[str, Member]) -> dict[str, Member]:
        """These members of `data`, with models that take the problem's own columns and tasks."""
        if self.statistics is None or self.merged is None:
            return members
        return {
            name: member._replace(model=WithTaskStatistics(member.model, self.statistics, self.merged))
            for name, member in members.items()
        }
