"""The answer for a task that training never saw: the usual blend, mixed with one that knows no tasks."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import static
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.multitask.table.blending import Weights, weigh
from hgnn_jax.methods.multitask.table.data import FoldedData, Member, log_softmax

# The pooled blend's share, chosen on the development tables of docs/dependence.md.
_SHARE_FOR_CLASSES, _SHARE_FOR_VALUES = 0.5, 0.25
_MOST_ROWS = 20_000  # bounds its cost


class ForNewTask(Model, saved_as="for_new_task"):
    """`usual` for the tasks of training. For any other, a weighted mean of its answers and `pooled`'s.

    Classes have their probabilities averaged. Among logits, the surer blend would decide alone.
    """

    usual: Model
    pooled: Model  # has one task
    share: np.ndarray  # of `pooled`
    tasks: int = static()
    width: int = static()  # of a label's outputs

    takes_unknown_task: ClassVar[bool] = True

    @classmethod
    def of(cls, usual: Model, pooled: Model, tasks: int, width: int) -> "ForNewTask":
        share = _SHARE_FOR_VALUES if width == 1 else _SHARE_FOR_CLASSES
        return cls(usual, pooled, np.array(share, np.float32), tasks, width)

    def outputs(self, x: Array, group: Array) -> Array:
        usual, is_new = self.usual.outputs(x, group), group[:, None] >= self.tasks

        def with_new_tasks() -> Array:
            return jnp.where(is_new, self._mixed(usual, self.pooled.outputs(x, jnp.zeros_like(group))), usual)

        return jax.lax.cond(is_new.any(), with_new_tasks, lambda: usual)

    def _outputs_in_blocks(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        usual, is_new = outputs_of(self.usual, x, group), group[:, None] >= self.tasks
        if not is_new.any():
            return usual
        return np.where(is_new, self._mixed(usual, outputs_of(self.pooled, x, np.zeros_like(group))), usual)

    def _mixed(self, usual: AnyArray, pooled: AnyArray) -> AnyArray:
        if self.width == 1:
            return (1 - self.share) * usual + self.share * pooled
        xp = usual.__array_namespace__()
        first, second = (log_softmax(own.reshape(-1, self.width)) for own in (usual, pooled))
        return xp.logaddexp(xp.log1p(-self.share) + first, xp.log(self.share) + second).reshape(usual.shape)

    def features(self, x: Array, group: Array) -> Array:
        return self.usual.features(x, group)


def weigh_pooled(data: FoldedData, members: Sequence[Member]) -> Weights:
    """The usual weights; but for numbers, without a bias and with a sum of 1.

    The further a held-out task lies above the mean, the lower that of the others. So the errors of a few
    whole tasks would shrink even a true slope.
    """
    weights = weigh(data, members)
    if data.width > 1:
        return weights
    sums = weights.shares.sum(0)
    return weights._replace(shares=weights.shares / np.where(sums > 0, sums, 1), bias=0 * weights.bias)


def pooled_rows(data: FoldedData) -> tuple[FoldedData, np.ndarray]:
    """The rows as one task, in the same folds, and their indices.

    Of a large table, they are a sample with every fold and label.
    """
    folds = np.unique(data.fold)
    most = min(_MOST_ROWS, data.most_rows_for_every_fold)
    rows = np.arange(len(data.x))
    if len(rows) > most:
        samples = [data.some_of(rows[data.fold == fold], most // len(folds) + 1) for fold in folds]
        rows = np.union1d(np.concatenate(samples), data.weight.argmax(0))
    pooled = dataclasses.replace(
        data,
        x=data.x[rows],
        group=np.zeros(len(rows), np.int32),
        truth=data.truth[rows],
        weight=data.weight[rows],
        fold=data.fold[rows],
        folds=data.folds.take(rows),
    )
    return pooled, rows
