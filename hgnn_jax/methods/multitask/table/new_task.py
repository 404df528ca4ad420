"""The blend for a task that training never saw, whose folds hold out whole tasks."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table.data import FoldedData

_TASKS_FOR_A_SLOPE = 10


class NewTask(Model, saved_as="new_task"):
    """`known` for the first `tasks`, and `new` for the index after them."""

    known: Model
    new: Model
    tasks: int = static()

    takes_unknown_task: ClassVar[bool] = True

    def outputs(self, x: Array, group: Array) -> Array:
        return jnp.where(
            group[:, None] < self.tasks, self.known.outputs(x, group), self.new.outputs(x, group)
        )

    def features(self, x: Array, group: Array) -> Array:
        return self.known.features(x, group)


def without_task_columns(data: FoldedData) -> FoldedData:
    """`data` for members that extrapolate: without columns that are constant within each of a few tasks.

    However many the rows, a slope along such a column rests on one point a task.
    """
    if data.folds.way != "tasks" or data.tasks >= _TASKS_FOR_A_SLOPE:
        return data
    first_rows = np.unique(data.group, return_index=True)[1]
    is_constant = (data.x == data.x[first_rows][data.group]).all(0)
    return dataclasses.replace(data, x=np.where(is_constant, np.float32(0), data.x))
