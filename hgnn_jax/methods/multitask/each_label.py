"""Several labels for a method that knows of one: every pair of a label and a group becomes a task."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import MAX_PAIRED_TASKS
from hgnn_jax.encoders.labels.multi_label import MultiLabel
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.methods.base import Fitted, Method, abilities_of
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.unknown_task import own_or_shared, reference_tasks
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import Trainer


class EachLabel(Model, saved_as="each_label"):
    """Asks `model` once for each label. Where a group never had the label, the label's other tasks answer."""

    model: Model
    task_of: np.ndarray  # [labels, groups + 1]: the pair's task, or -1
    others: np.ndarray  # [labels, reference tasks]
    slots: np.ndarray  # [labels, width]: which of the model's outputs are the label's

    takes_unknown_task: ClassVar[bool] = True

    def outputs(self, x: Array, group: Array) -> Array:
        def one_label(own: tuple[Array, Array, Array]) -> Array:
            task_of, others, slots = own
            return own_or_shared(self.model, x, task_of[group], others)[:, slots]

        by_label = jax.lax.map(one_label, (self.task_of, self.others, self.slots))
        return jnp.moveaxis(by_label, 0, 1).reshape(x.shape[0], -1)

    def features(self, x: Array, group: Array) -> Array:
        return self.model.features(x, jnp.maximum(jnp.asarray(self.task_of)[0, group], 0))


def _fit_pairs(method: Method, problem: Problem, several: MultiLabel, trainer: Trainer) -> Fitted:
    """Each label keeps classes of its own: the "yes" of one has nothing to do with that of another."""
    label, row = np.nonzero(~np.isnan(problem.y.T))
    pairs, task = np.unique(np.column_stack([label, problem.group[row]]), axis=0, return_inverse=True)
    sizes = np.array([part.outputs for part in several.parts])
    target: Target
    if isinstance(several.parts[0], Classes):
        first = np.cumsum(sizes) - sizes
        target, y = Classes(np.arange(sizes.sum())), (problem.y[row, label] + first[label]).astype(np.int32)
    else:
        first = np.zeros_like(sizes)
        target, y = Values(np.zeros(len(pairs)), np.ones(len(pairs))), problem.y[row, label]
    weight = None if problem.weight is None else problem.weight[row, label]
    group = task.ravel().astype(np.int32)
    fitted = method.fit(
        dataclasses.replace(problem.take(row), y=y, group=group, target=target, weight=weight), trainer
    )

    task_of = np.full((len(sizes), problem.groups + 1), -1, np.int32)
    task_of[tuple(pairs.T)] = np.arange(len(pairs))
    others = np.stack([reference_tasks(tasks[tasks >= 0]) for tasks in task_of])
    slots = first[:, None] + np.minimum(np.arange(several.width), sizes[:, None] - 1)
    return dataclasses.replace(
        fitted,
        model=EachLabel(fitted.model, task_of, others, slots.astype(np.int32)),
        diagnostics=dataclasses.replace(fitted.diagnostics, task_pairs=pairs),
        held_out=None,
        held_out_by_way=None,
    )


def fit_labels(method: Method, problem: Problem, trainer: Trainer) -> Fitted:
    """`method.fit`, however many labels the problem has."""
    if problem.groups > MAX_PAIRED_TASKS and not abilities_of(method).many_tasks:
        raise InputError(
            f"{problem.groups:,} tasks exceed this method's limit of {MAX_PAIRED_TASKS:,}; is that the right "
            "column? Only the model for tables, augment='table', takes more"
        )
    if isinstance(problem.target, MultiLabel) and not abilities_of(method).several_labels:
        return _fit_pairs(method, problem, problem.target, trainer)
    return method.fit(problem, trainer)
