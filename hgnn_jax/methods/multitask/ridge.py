"""`ridge`: the network blended with shared linear weights plus an offset for each task. In neither paper."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.notes import log
from hgnn_jax.methods.base import Abilities, Diagnostics, Fitted, HeldOut
from hgnn_jax.methods.models import Blend, Model, outputs_of
from hgnn_jax.methods.multitask.decisions import held_out_fifth
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.multitask.attention import cosine_attention

_PENALTIES = np.logspace(-4, 6, 21)  # half a decade apart, from next to none to total
_HELD_OUT_PART = 5  # a fifth of each task weighs the two models
_FEWEST_HELD_OUT = 10  # with fewer such rows, the linear model answers alone
_ATTENTION_TEMPERATURE = 0.2  # of the report's map only: at 1 it is nearly flat


class TaskLinear(Model, saved_as="task_linear"):
    kernel: np.ndarray  # [tasks, columns]
    bias: np.ndarray  # [tasks]

    def outputs(self, x: Array, group: Array) -> Array:
        values = jnp.sum(x * jnp.asarray(self.kernel)[group], axis=1) + jnp.asarray(self.bias)[group]
        return values[:, None]


def _ridge_path(x: np.ndarray, y: np.ndarray, leverage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the summed leave-one-out error of every penalty. `leverage` is the intercept's."""
    if len(x) > x.shape[1]:
        squares, axes = np.linalg.eigh((x.T @ x).astype(float))
    else:
        _, values, rows = np.linalg.svd(x.astype(float), full_matrices=False)
        squares, axes = values**2, rows.T
    z, gain = x @ axes.astype(x.dtype), 1 / (np.maximum(squares, 0)[:, None] + _PENALTIES)
    weights = gain * (z.T @ y)[:, None]
    kept = 1 - leverage[:, None] - (z * z) @ gain.astype(x.dtype)
    errors = (y[:, None] - z @ weights.astype(x.dtype)) / np.maximum(kept, 1e-4)
    return (axes @ weights).T, (errors**2).sum(0)


def fit_linear(problem: Problem) -> TaskLinear:
    """A linear model for each task: ridge on all rows, then ridge on each task's residuals.

    Leave-one-out error picks one penalty for the shared weights and one for all the offsets.
    """
    x, y, members = problem.x, problem.y, problem.members()
    weight = problem.label_columns()[1][:, 0]
    x_means, y_means = (np.stack([np.average(v[rows], 0, weight[rows]) for rows in members]) for v in (x, y))
    root = np.sqrt(weight)
    xs = [root[rows, None] * (x[rows] - mean) for rows, mean in zip(members, x_means, strict=True)]
    ys = [root[rows] * (y[rows] - mean) for rows, mean in zip(members, y_means, strict=True)]
    leverages = [weight[rows] / weight[rows].sum(dtype=float) for rows in members]
    weights, errors = _ridge_path(np.concatenate(xs), np.concatenate(ys), np.concatenate(leverages))
    shared = weights[errors.argmin()]
    paths = [
        _ridge_path(a, b - a @ shared.astype(a.dtype), leverage)
        for a, b, leverage in zip(xs, ys, leverages, strict=True)
    ]
    best = np.sum([errors for _, errors in paths], axis=0).argmin()
    kernel = shared + np.stack([weights[best] for weights, _ in paths])
    return TaskLinear(kernel.astype(np.float32), (y_means - (kernel * x_means).sum(1)).astype(np.float32))


def blend_weight(network: np.ndarray, linear: np.ndarray, y: np.ndarray) -> float:
    """The network's share, from 0 to 1, in the mixture with the least squared error on these rows."""
    gap = network - linear
    return float(np.clip(gap @ (y - linear) / max(gap @ gap, 1e-12), 0, 1))


@dataclasses.dataclass(frozen=True)
class WithRidge:
    settings: MultiTaskSettings

    abilities: ClassVar[Abilities] = Abilities(weights=True)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return SharedNetwork(self.settings).used_settings(problem, trainer)

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        if trainer.tuning is not None:  # the trial would be a second fine-tuning, so there is no blend
            log.info("with an encoder to train, the network is fitted alone, without ridge regression")
            return SharedNetwork(self.settings).fit(problem, trainer)
        network = SharedNetwork(self.settings).with_recipe_of(problem)
        share, held_out = self._network_share(network, problem, trainer)
        fitted, linear = network.fit(problem, trainer), fit_linear(problem)
        attention = cosine_attention(jnp.asarray(linear.kernel), temperature=_ATTENTION_TEMPERATURE)
        return Fitted(
            Blend((fitted.model, linear), np.array([share, 1 - share], np.float32)),
            fitted.training,
            fitted.recipe | {"augment": "ridge", "network_share": share},
            Diagnostics(task_attention=np.asarray(attention)),
            held_out_by_way=held_out and {problem.folds.actual_way: held_out},
        )

    def _network_share(
        self, network: SharedNetwork, problem: Problem, trainer: Trainer
    ) -> tuple[float, HeldOut | None]:
        """Trains both models on most of each task, and weighs them on the rest. Also their blend there."""
        rng, is_held = np.random.default_rng(self.settings.seed), np.zeros(len(problem.x), bool)
        for rows in problem.members():
            is_held[rng.permutation(rows)[: len(rows) // _HELD_OUT_PART]] = True
        if problem.folds.keys is not None:
            is_held = held_out_fifth(problem, self.settings.seed)
        if is_held.sum() < _FEWEST_HELD_OUT:
            return 0.0, None
        kept, held = problem.take(~is_held), problem.take(is_held)
        models = network.fit(kept, trainer, "trial").model, fit_linear(kept)
        by_network, by_linear = (outputs_of(model, held.x, held.group)[:, 0] for model in models)
        root = np.sqrt(held.label_columns()[1][:, 0])
        share = blend_weight(root * by_network, root * by_linear, root * held.y)
        return share, HeldOut(
            np.flatnonzero(is_held), (share * by_network + (1 - share) * by_linear)[:, None]
        )
