"""`prototype`: class embeddings that meet the sample, beside the network. In neither paper.

HGNN's class embeddings only shift a bias. These are class means in a whitened input space: each draws
on the same class in other tasks by attention, and a row then attends over all of them.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import exact_dot, unit_rows
from hgnn_jax.methods.base import Abilities, Diagnostics, Fitted
from hgnn_jax.methods.exchange import exchange
from hgnn_jax.methods.models import Blend, Model
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.methods.whitening import Whitening, weighted_sums, within_classes

# Chosen on the development sets of docs/defaults.md. Saved models depend on the first two.
_TEMPERATURE = 0.1  # of a row's attention over the embeddings
_OWN_TASK_BONUS = 0.5  # added to that attention's logit for the row's own task
_MOST_WEIGHT = 10  # of the prototypes' logits beside the network's
_DAMPED_ABOVE = 3  # an axis is damped once its variance is about this many times the typical one
# Bounds on the cost.
_WHITENING_AXES = 256
_BLOCK_ROWS = 4096


class Prototypes(Model, saved_as="prototypes"):
    """For each class, a soft maximum over the tasks of the row's cosine with that task's embedding."""

    whitening: Whitening
    embeddings: np.ndarray  # [tasks, classes, columns], of length 1

    def features(self, x: Array, group: Array) -> Array:
        return unit_rows(self.whitening.apply(x))

    def outputs(self, x: Array, group: Array) -> Array:
        tasks, classes, columns = self.embeddings.shape
        cosines = exact_dot(self.features(x, group), jnp.reshape(self.embeddings, (-1, columns)).T)
        bonus = _OWN_TASK_BONUS * jax.nn.one_hot(group, tasks)[..., None]
        scores = cosines.reshape(-1, tasks, classes) / _TEMPERATURE + bonus
        return _TEMPERATURE * jax.nn.logsumexp(scores, axis=1)


def fit_prototypes(problem: Problem, borrowed_rows: float) -> tuple[Prototypes, np.ndarray]:
    """The prototypes, and the attention between the tasks.

    What a class draws from other tasks counts as `borrowed_rows` of its own rows.
    """
    x, tasks, classes = problem.x, problem.groups, problem.target.outputs
    whitening = within_classes(x, problem.y, _WHITENING_AXES, _DAMPED_ABOVE)
    blocks = (x[first : first + _BLOCK_ROWS] for first in range(0, len(x), _BLOCK_ROWS))
    lengths = np.concatenate([np.linalg.norm(whitening.apply(block), axis=1) for block in blocks])
    cell = problem.group * classes + problem.y
    weight = problem.label_columns()[1][:, 0]
    sums = weighted_sums(x, cell, tasks * classes, weight / np.maximum(lengths, 1e-6))
    sums = whitening.apply(sums).reshape(tasks, classes, -1)  # whitening is linear, so it may come last
    counts = np.bincount(cell, weight, tasks * classes).reshape(tasks, classes).astype(np.float32)
    drawn, attention = jax.device_get(jax.jit(exchange)(sums, counts))
    embeddings = sums + borrowed_rows * drawn
    embeddings /= np.maximum(np.linalg.norm(embeddings, axis=2, keepdims=True), 1e-12)
    by_task = attention.sum(1) + 1e-9 * np.eye(tasks)  # a task that shares no class attends to itself
    return Prototypes(whitening, embeddings), by_task / by_task.sum(1, keepdims=True)


@dataclasses.dataclass(frozen=True)
class WithPrototypes:
    settings: MultiTaskSettings

    abilities: ClassVar[Abilities] = Abilities(weights=True)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return SharedNetwork(self.settings).used_settings(problem, trainer) | {"borrowed_rows"}

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        network, tasks, columns = SharedNetwork(self.settings), problem.groups, problem.columns
        network.check_size(problem, other_weights=tasks * problem.target.outputs * (columns + tasks))
        fitted = network.fit(problem, trainer)
        prototypes, attention = fit_prototypes(fitted.reencoded(problem), self.settings.borrowed_rows)
        # Class means beat a network when rows are few for the columns, and lose to it when they are many.
        weight = _MOST_WEIGHT * columns / (columns + len(problem.x))
        return Fitted(
            Blend((fitted.model, prototypes), np.array([1, weight], np.float32)),
            fitted.training,
            fitted.recipe | {"augment": "prototype"},
            Diagnostics(task_attention=attention),
        )
