"""The answer for a task that training never saw, weighed on folds that hold out whole tasks."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table.blending import LabelBlend


class NewTask(Model, saved_as="new_task"):
    """`known` for the tasks of training. For the index after them, the mean of both blends, by `new`'s weights.

    The members of `new` were stopped by a few whole tasks, and often too soon; those of `known` know the
    training tasks too well. Their mean is the steadiest.
    """

    known: LabelBlend
    new: LabelBlend  # with the same kinds of member, in the same order

    takes_unknown_task: ClassVar[bool] = True

    def outputs(self, x: Array, group: Array) -> Array:
        by_member = self.known.by_member(x, group)
        reweighed = dataclasses.replace(self.known, weights=self.new.weights, bias=self.new.bias)
        for_new = (reweighed.blend(by_member, group) + self.new.outputs(x, group)) / 2
        return jnp.where(
            group[:, None] < len(self.known.shift) - 1, self.known.blend(by_member, group), for_new
        )

    def features(self, x: Array, group: Array) -> Array:
        return self.known.features(x, group)
