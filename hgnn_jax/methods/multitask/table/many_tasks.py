"""Thousands of small tasks. The members know each by a few statistics, so that cost stays linear in tasks."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.ensemble import HistGradientBoostingRegressor

from hgnn_jax.core.threads import limited_threads
from hgnn_jax.methods.effects import Residuals, sums_by
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table.data import FoldedData, Member

_FEWEST_ROWS, _MOST_KEPT = 20, 2000  # for a task to keep parameters of its own, and how many do
_FEWEST_MERGED = 200  # tasks, for statistics to be worth it
_FOLDS = 10
_TURNS = 3  # of boosting and of the tasks' effects
_MOST_COLUMNS, _MOST_ROWS = 8, 50_000  # of the labels, and for the boosting


class WithTaskStatistics(Model, saved_as="with_task_statistics"):
    """`inner`, given the statistics of each row's task as further columns, and the small tasks as one."""

    inner: Model
    statistics: np.ndarray  # [tasks + 1, columns]
    merged: np.ndarray  # [tasks + 1]

    def _inputs(self, x: Array, group: Array) -> tuple[Array, Array]:
        return jnp.concatenate([x, jnp.asarray(self.statistics)[group]], axis=1), jnp.asarray(self.merged)[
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
    model = HistGradientBoostingRegressor(
        max_iter=60, learning_rate=0.15, max_leaf_nodes=12, max_bins=63, early_stopping=False, random_state=0
    )
    for _ in range(_TURNS):
        with limited_threads(1, "openmp"):
            left = y - model.fit(data.x[rows], (y - effects[data.group])[rows]).predict(data.x)
        effects = _shrinkage(data, left, weight)[1]
    return left


def _statistics(data: FoldedData) -> tuple[np.ndarray, np.ndarray]:
    """Each task's size, shrunk mean label and shrunk effect; and the same for each row, out of fold."""
    centred = (data.truth - data.mean_truth())[:, :, int(data.width == 2) :]
    weights = np.broadcast_to(data.weight[:, :, None], centred.shape)
    values, weight, penalties = [], [], []
    for y, own in zip(
        *(each.reshape(len(each), -1).T[:_MOST_COLUMNS] for each in (centred, weights)), strict=True
    ):
        for column in (y, _unexplained(data, y, own)):
            values.append(column * own)
            weight.append(own)
            penalties.append(_shrinkage(data, column, own)[0])
    terms = np.column_stack([np.ones(len(data.x)), *values, *weight])

    def of(sums: np.ndarray) -> np.ndarray:
        totals, counts = np.split(sums[:, 1:], 2, axis=1)
        return np.column_stack([np.log1p(sums[:, 0].clip(0)), totals / (counts + penalties)])

    sums = sums_by(data.group, terms, data.tasks + 1)
    fold = data.folds.deal(_FOLDS, data.group, seed=data.seed)
    _, cell = np.unique(data.group.astype(np.int64) * _FOLDS + fold, return_inverse=True)
    by_row = of(sums[data.group] - sums_by(cell, terms, cell.max() + 1)[cell])
    centre, spread = by_row.mean(0), np.where(by_row.std(0) > 0, by_row.std(0), 1)
    return ((of(sums) - centre) / spread).astype(np.float32), ((by_row - centre) / spread).astype(np.float32)


class MemberInputs(NamedTuple):
    """The rows as the members are to see them. With few tasks, that is as they are."""

    data: FoldedData
    statistics: np.ndarray | None = None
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
