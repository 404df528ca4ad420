"""RADA and the methods that its paper compares it with: one network, under each one's discriminator."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Literal

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

from hgnn_jax.adaptation import relationships
from hgnn_jax.adaptation.networks import MADA_WIDTH, AdaptationNetwork
from hgnn_jax.adaptation.objective import AdaptationObjective
from hgnn_jax.core.choices import Adversary
from hgnn_jax.core.collectives import AXIS, masked_mean
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.objective import Batch, Loss
from hgnn_jax.core.types import Params, PyTree
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.job import Job, initial_params
from hgnn_jax.training.optimisers import Optimiser

MAX_MADA_WEIGHTS = 500_000_000  # 6 GB with their gradients and momentum
_WEIGHT_DECAY = 5e-4  # the field's usual
_SQUARED_WITHIN = 2.0  # deviations of the label; beyond, the loss is linear, which keeps SGD stable
# 2,000 steps suit the benchmarks; larger data get about five passes.
_FEWEST_STEPS, _MOST_STEPS, _PASSES = 2000, 20_000, 5
_STEPS_ROUNDED_TO = 1000  # so that data of similar sizes share a compilation

ClassLayer = Literal["classifier", "discriminator"]


class Bottleneck(Model, saved_as="bottleneck"):
    """`G_f`, then `G_y`: the two layers that prediction needs."""

    extractor_kernel: Array
    extractor_bias: Array
    classifier_kernel: Array
    classifier_bias: Array

    @classmethod
    def of(cls, params: Params) -> "Bottleneck":
        """The model in the parameters of an `AdaptationNetwork`."""
        extractor, classifier = params["extractor"], params["classifier"]
        return cls(extractor["kernel"], extractor["bias"], classifier["kernel"], classifier["bias"])

    def features(self, x: Array, group: Array) -> Array:
        return nn.relu(x @ self.extractor_kernel + self.extractor_bias[None])

    def outputs(self, x: Array, group: Array) -> Array:
        return self.features(x, group) @ self.classifier_kernel + self.classifier_bias[None]


@dataclasses.dataclass(frozen=True)
class ValuesObjective:
    """`base`, source only or DANN, for numbers: Huber's loss takes the cross-entropy's place."""

    base: AdaptationObjective

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        rows = self.base.forward(params, batch)
        losses = optax.huber_loss(rows.logits[:, 0], rows.labels, delta=_SQUARED_WITHIN)
        regression = masked_mean(losses, rows.mask & ~rows.is_target, self.base.axis_name)
        alignment, metrics = self.base.alignment(params, rows, step)
        return regression + alignment, (state, {"regression": regression, **metrics})


def default_steps(rows: int, batch_size: int) -> int:
    steps = _PASSES * rows / (2 * batch_size)
    rounded = _STEPS_ROUNDED_TO * math.ceil(steps / _STEPS_ROUNDED_TO)
    return min(max(rounded, _FEWEST_STEPS), _MOST_STEPS)


@dataclasses.dataclass(frozen=True)
class Adversarial:
    settings: AdaptationSettings
    adversary: Adversary

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        used = {"batch_size", "learning_rate", "bottleneck"}
        used |= (
            {"shrinkage"} if isinstance(problem.target, Classes) else set()
        )  # in `class_relationships` too
        if self.adversary != "source_only":
            used |= {"adversarial_weight", "reversal", "discriminator_width"}
        return used | ({"direction", "relationship_weight"} if self.adversary == "rada" else set())

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        fitted = fit_bottleneck(self.job(problem), problem, trainer, self.adversary)
        return dataclasses.replace(fitted, source_only=fitted if self.adversary == "source_only" else None)

    def steps(self, problem: Problem) -> int:
        return self.settings.steps or default_steps(len(problem.x), self.settings.batch_size)

    def objective(self, problem: Problem) -> AdaptationObjective:
        settings, classes = self.settings, problem.target.outputs
        width = settings.discriminator_width
        if self.adversary == "mada" and classes * (width or MADA_WIDTH) ** 2 > MAX_MADA_WEIGHTS:
            raise InputError(
                f"MADA for {classes} classes exceeds {MAX_MADA_WEIGHTS:,} weights; lower its width"
            )
        return AdaptationObjective(
            AdaptationNetwork(classes, self.adversary, settings.bottleneck, width),
            self.steps(problem),
            adversarial_weight=settings.adversarial_weight,
            reversal=settings.reversal,
            relationship_weight=settings.relationship_weight,
            direction=settings.direction,
            shrinkage=settings.shrinkage,
            axis_name=AXIS,
        )

    def job(self, problem: Problem) -> Job:
        """The training job, in which all sources count as one domain."""
        settings, objective = self.settings, self.objective(problem)
        return Job(
            objective if isinstance(problem.target, Classes) else ValuesObjective(objective),
            Optimiser("sgd", settings.learning_rate, "annealed", objective.steps, _WEIGHT_DECAY),
            Sampler(problem.in_target.astype(np.int32), settings.batch_size, settings.seed),
            initial_params(objective.network, settings.seed, problem.x[:1]),
            name=self.adversary,
        )


def fit_bottleneck(job: Job, problem: Problem, trainer: Trainer, method: str) -> Fitted:
    """Runs a job that trains an `AdaptationNetwork`, for the `method` of that name."""
    training = trainer.run(job, problem)
    return Fitted(Bottleneck.of(training.params), training, {"method": method, "steps": job.optimiser.steps})


def _layer(params: PyTree, name: str) -> Params:
    """One layer's parameters; empty for another kind of network."""
    layer = params.get(name) if isinstance(params, Mapping) else None
    return layer if isinstance(layer, Mapping) else {}


def class_correlations(params: PyTree, of: ClassLayer, classes: int, shrinkage: float) -> np.ndarray | None:
    """Partial correlations between the classes; None unless that layer has an output for each."""
    layer = _layer(params, of)
    layer = layer.get("output", layer)
    if np.shape(layer.get("bias", ())) != (classes,):
        return None
    precision = relationships.precision_matrix(relationships.with_bias(layer), shrinkage)
    return np.array(relationships.partial_correlations(precision))


def discriminator_size(params: PyTree) -> int:
    layers = [_layer(holder, "discriminator") for holder in (params, _layer(params, "alignment"))]
    return sum(leaf.size for leaf in jax.tree.leaves(layers))
