"""Answers for a task that training never saw."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.methods.models import Model

_MOST_REFERENCE_TASKS = 32  # each costs a pass through the model


def reference_tasks(tasks: np.ndarray) -> np.ndarray:
    """All these tasks, or an even sample of them; filled up with -1."""
    chosen = tasks[:: -(-len(tasks) // _MOST_REFERENCE_TASKS)]
    return np.pad(chosen, (0, _MOST_REFERENCE_TASKS - len(chosen)), constant_values=-1).astype(np.int32)


def own_or_shared(model: Model, x: Array, task: Array, others: Array) -> Array:
    """Each row's outputs for its `task`; where that is -1, their mean over the tasks in `others`."""
    own, count = model.outputs(x, jnp.maximum(task, 0)), (others >= 0).sum()

    def add(i: Array, summed: Array) -> Array:
        return summed + model.outputs(x, jnp.full_like(task, others[i]))

    summed = jax.lax.fori_loop(0, jnp.where((task < 0).any(), count, 0), add, jnp.zeros_like(own))
    return jnp.where(task[:, None] < 0, summed / count, own)


class WithUnknownTask(Model, saved_as="with_unknown_task"):
    """Takes the index past the last task too. What the tasks share is the mean of their outputs."""

    model: Model
    unknown: np.ndarray  # that index
    others: np.ndarray

    def outputs(self, x: Array, group: Array) -> Array:
        return own_or_shared(
            self.model, x, jnp.where(group == self.unknown, -1, group), jnp.asarray(self.others)
        )

    def features(self, x: Array, group: Array) -> Array:
        return self.model.features(x, group)


def for_any_task(model: Model, tasks: int) -> Model:
    if model.takes_unknown_task:
        return model
    return WithUnknownTask(model, np.array(tasks, np.int32), reference_tasks(np.arange(tasks)))
