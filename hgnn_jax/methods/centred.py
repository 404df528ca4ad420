"""`centred`: the source-only network, with target rows moved onto the source's moments. In neither paper."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.adversarial import Adversarial, fit_bottleneck
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer

_MOST_GAIN = 5  # either way, so that a column that hardly varies on one side is not blown up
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


def centre(source_only: Fitted, problem: Problem) -> Fitted:
    """Matches the means, and the deviations too unless the rows were scaled as wholes."""
    x = source_only.reencoded(problem).x
    source, target = x[~problem.in_target], x[problem.in_target]
    gain = np.ones(problem.columns, x.dtype)
    if not problem.scaled_by_row:
        gain = np.clip((source.std(0) + _TINY) / (target.std(0) + _TINY), 1 / _MOST_GAIN, _MOST_GAIN)
    model = Centred(source_only.model, gain, source.mean(0) - gain * target.mean(0), problem.groups - 1)
    recipe = source_only.recipe | {"method": "centred"}
    return Fitted(model, source_only.training, recipe, source_only=source_only)


@dataclasses.dataclass(frozen=True)
class Centring:
    settings: AdaptationSettings

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        job = Adversarial(self.settings, "source_only").job(problem)._replace(name="centred")
        return centre(fit_bottleneck(job, problem, trainer, "source_only"), problem)
