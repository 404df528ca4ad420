"""Weighing the members by their held-out outputs, which also calibrates the blend."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.optimize
from jax import Array

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.multitask.table.data import FoldedData, Member, answers_of, losses_of

# Penalties against the loss summed over the held-out rows, so that they matter only when those are few.
_TOWARDS_EQUAL = 6.0
_TOWARDS_SUM_OF_ONE = 10.0
_TOWARDS_NO_BIAS = 10.0
_LEAST_SHARE = 0.02  # below it, a member is not worth its size and its time


class LabelBlend(Model, saved_as="label_blend"):
    """A weighted sum of the members' outputs, with weights of its own for each label."""

    members: tuple[Model, ...]
    weights: np.ndarray  # [members, outputs]
    bias: np.ndarray  # [outputs]
    # From standard scores over all tasks to each task's own, which is how `Values` codes them.
    shift: np.ndarray  # [tasks + 1, outputs or 1]
    scale: np.ndarray

    takes_unknown_task: ClassVar[bool] = True

    def _blended(self, by_member: list[AnyArray], group: AnyArray) -> AnyArray:
        xp = by_member[0].__array_namespace__()
        blended = sum(own * self.weights[i][None] for i, own in enumerate(by_member)) + self.bias[None]
        return xp.asarray(self.shift)[group] + xp.asarray(self.scale)[group] * blended

    def outputs(self, x: Array, group: Array) -> Array:
        return self._blended([member.outputs(x, group) for member in self.members], group)

    def _outputs_in_blocks(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        return self._blended([outputs_of(member, x, group) for member in self.members], group)

    def without_idle_members(self) -> "LabelBlend":
        """A copy with only the first member, for its features, and those that have a weight."""
        kept = np.union1d(0, np.flatnonzero(self.weights.any(1)))
        return dataclasses.replace(
            self, members=tuple(self.members[i] for i in kept), weights=self.weights[kept]
        )

    def features(self, x: Array, group: Array) -> Array:
        return self.members[0].features(x, group)


class Weights(NamedTuple):
    shares: np.ndarray  # [members, labels]
    bias: np.ndarray  # [labels, width]
    held_out: np.ndarray  # the blend's outputs for the validation rows


def fit_weights(outputs: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members' weights for one label, none negative, and a bias, that have the least held-out loss.

    `outputs` is `[members, rows, width]`. The weights need not sum to 1: their sum is an inverse temperature.
    """
    members, width = len(outputs), truth.shape[1]
    if width == 1 and weight.any():  # in units of the noise, as the cross-entropy is
        weight = weight / (((outputs - truth) ** 2)[..., 0] @ weight / weight.sum() + 1e-12).min()

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        shares, bias = values[:members], values[members:]
        blended, gap = np.tensordot(shares, outputs, 1) + bias, shares - 1 / members
        errors = weight[:, None] * (answers_of(blended) - truth)
        pull = _TOWARDS_EQUAL * gap + _TOWARDS_SUM_OF_ONE * gap.sum()
        loss = weight @ losses_of(blended, truth) + (gap @ pull + _TOWARDS_NO_BIAS * bias @ bias) / 2
        return loss, np.append(np.tensordot(outputs, errors) + pull, errors.sum(0) + _TOWARDS_NO_BIAS * bias)

    def solved(allowed: np.ndarray) -> np.ndarray:
        bounds = [(0, None if is_allowed else 0) for is_allowed in allowed] + [(None, None)] * width
        start = np.append(allowed / allowed.sum(), np.zeros(width))
        return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x

    shares = solved(np.ones(members, bool))[:members]
    values = solved(shares >= _LEAST_SHARE * shares.sum())
    return values[:members], values[members:]


def weigh(data: FoldedData, members: Sequence[Member]) -> Weights:
    outputs = np.stack([member.held_out for member in members]).astype(float)
    truth, weight = data.truth[data.validation_rows], data.weight[data.validation_rows]
    found = [fit_weights(outputs[:, :, i], truth[:, i], weight[:, i]) for i in range(data.labels)]
    shares, bias = np.stack([own for own, _ in found], axis=1), np.stack([own for _, own in found])
    return Weights(shares, bias, np.einsum("ml,mnlk->nlk", shares, outputs) + bias)
