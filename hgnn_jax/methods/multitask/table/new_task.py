"""The answer for a task that training never saw, weighed on folds that hold out whole tasks."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table.blending import LabelBlend
from hgnn_jax.methods.multitask.table.data import FoldedData

_FEWEST_TASKS_FOR_A_SLOPE = 10


class NewTask(Model, saved_as="new_task"):
    """`known` for the tasks of training; for any other, the mean of both blends under the weights of `new`.

    The members of `new` were stopped by a few whole tasks, and often too soon; those of `known` know the
    training tasks too well. Their mean is the steadiest.
    """

    known: LabelBlend
    new: LabelBlend  # with the same kinds of member, in the same order

    takes_unknown_task: ClassVar[bool] = True

    def outputs(self, x: Array, group: Array) -> Array:
        by_member = self.known.by_member(x, group)
        reweighed = dataclasses.replace(self.known, weights=self.new.weights)
        for_new = (reweighed.blend(by_member, group) + self.new.outputs(x, group)) / 2
        return jnp.where(
            group[:, None] < len(self.known.shift) - 1, self.known.blend(by_member, group), for_new
        )

    def features(self, x: Array, group: Array) -> Array:
        return self.known.features(x, group)


def for_smooth_members(data: FoldedData) -> FoldedData:
    """`data`; but in folds of a few whole tasks, without the columns that are constant within each.

    A slope along such a column rests on one point a task. The other blend has it, so it counts half.
    """
    if data.folds.way != "tasks" or data.tasks >= _FEWEST_TASKS_FOR_A_SLOPE:
        return data
    first_rows = np.unique(data.group, return_index=True)[1]
    is_constant = (data.x == data.x[first_rows][data.group]).all(0)
    return dataclasses.replace(data, x=np.where(is_constant, np.float32(0), data.x))


def with_steadied_weights(new: LabelBlend, known: LabelBlend) -> LabelBlend:
    """`new` with its own sum of weights, which sets the confidence, but proportions halfway to `known`'s.

    A few tasks are little evidence for those, and none for a bias: a held-out task always lies off the mean
    of the others.
    """
    own, usual = (blend.weights.sum(0, keepdims=True) for blend in (new, known))
    weights = ((new.weights + known.weights * own / np.where(usual > 0, usual, 1)) / 2).astype(np.float32)
    return dataclasses.replace(new, weights=weights, bias=known.bias)
