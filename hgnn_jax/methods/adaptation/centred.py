"""`centred`: the source-only network, with target rows moved onto the source's moments. In neither paper."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.adaptation.adversarial import Adversarial, fit_bottleneck
from hgnn_jax.methods.adaptation.shift.moments import MOST_GAIN
from hgnn_jax.methods.adaptation.target_labels import joined
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer

_TINY = 1e-6  # gives a column that is constant on both sides a gain of 1


class Centred(Model, saved_as="centred"):
    """`inner`, after the target's rows have become `gain * x + offset`. The sources' stay as they are."""

    inner: Model
    gain: np.ndarray  # [columns]
    offset: np.ndarray
    target_group: int = static()

    def _moved(self, x: Array, group: Array) -> Array:
        return jnp.where((group == self.target_group)[:, None], self.gain[None] * x + self.offset[None], x)

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(self._moved(x, group), group)

    def outputs(self, x: Array, group: Array) -> Array:
        return self.inner.outputs(self._moved(x, group), group)


def _gain_and_offset(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The map of the target onto the source's means, and deviations unless rows were scaled as wholes."""
    source, target = problem.x[~problem.in_target], problem.x[problem.in_target]
    gain = np.ones(problem.columns, source.dtype)
    if not problem.scaled_by_row:
        gain = np.clip((source.std(0) + _TINY) / (target.std(0) + _TINY), 1 / MOST_GAIN, MOST_GAIN)
    return gain, source.mean(0) - gain * target.mean(0)


def centre(source_only: Fitted, problem: Problem) -> Fitted:
    model = Centred(source_only.model, *_gain_and_offset(source_only.reencoded(problem)), problem.groups - 1)
    recipe = source_only.recipe | {"method": "centred"}
    by_product = source_only if problem.anchored is None else None  # or it has learnt from moved rows
    return Fitted(model, source_only.training, recipe, source_only=by_product)


@dataclasses.dataclass(frozen=True)
class Centring:
    settings: AdaptationSettings

    abilities: ClassVar[Abilities] = Abilities(anchors=True)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return Adversarial(self.settings, "source_only").used_settings(problem, trainer)

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        learnt_from = problem
        if problem.anchored is not None:  # they join the source as the network will see their like
            gain, offset = _gain_and_offset(problem)
            x = np.where(problem.anchored[:, None], gain * problem.x + offset, problem.x)
            learnt_from = joined(dataclasses.replace(problem, x=x))
        job = Adversarial(self.settings, "source_only").job(learnt_from)._replace(name="centred")
        return centre(fit_bottleneck(job, learnt_from, trainer, "source_only"), problem)
