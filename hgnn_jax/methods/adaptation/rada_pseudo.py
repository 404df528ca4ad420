"""`rada_pseudo`: RADA's objective, with the target's pseudo-labels and class shares. In neither paper."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.adaptation.objective import AdaptationObjective, Rows
from hgnn_jax.core.collectives import masked_mean, total
from hgnn_jax.core.numerics import unit_rows
from hgnn_jax.core.objective import Batch, Loss
from hgnn_jax.core.types import Params
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.adaptation.adversarial import Adversarial, default_steps, fit_bottleneck
from hgnn_jax.methods.adaptation.shift import calibration
from hgnn_jax.methods.adaptation.shift.projection import Projection
from hgnn_jax.methods.adaptation.shift.selection import Trust, pseudo_label_trust
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.exchange import exchange
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.training.batches import Sampler, bucket, pad_rows
from hgnn_jax.training.job import Job

# Chosen on the development sets of docs/adaptation.md.
_FULL_WEIGHT_SHARE = 0.5  # a source class counts fully if the target has at least this much of its share
_LEAST_WEIGHT = 0.02  # of a class that the target seems to lack
_EXCHANGE_WEIGHT = 0.3  # of the pull towards the other domains' classes
_EXCHANGE_SHARPNESS = 10.0  # turns the cosines of that pull into logits


class Guidance(NamedTuple):
    """The objective's state. Training does not change it."""

    labels: np.ndarray  # for every row of the problem: true, guessed, or -1 for none
    weights: np.ndarray  # of each class's source rows


def guidance(labels: np.ndarray, guessed: np.ndarray, classes: int) -> Guidance:
    """The objective's state, from the source's `labels` and the pseudo-labels of the rows that follow."""
    source, target = (np.bincount(y, minlength=classes) / len(y) for y in (labels, guessed[guessed >= 0]))
    weights = np.clip(target / _FULL_WEIGHT_SHARE / np.maximum(source, 1e-9), _LEAST_WEIGHT, 1)
    every = np.concatenate([labels, guessed]).astype(np.int32)
    return Guidance(pad_rows(every, bucket(len(every))), (weights / (weights @ source)).astype(np.float32))


@dataclasses.dataclass(frozen=True)
class PseudoLabelObjective:
    """`base`, with source rows weighted by class, and a classification loss on the target too.

    With `exchanges`, rows are also pulled towards what their class draws from the other domains.
    """

    base: AdaptationObjective
    exchanges: bool = False

    def __call__(self, params: Params, state: Guidance, batch: Batch, key: Array, step: Array) -> Loss:
        rows, axis_name = self.base.forward(params, batch), self.base.axis_name
        labels = jnp.asarray(state.labels)[batch.row.reshape(-1)]
        labelled, labels = rows.mask & (labels >= 0), jnp.maximum(labels, 0)
        weights = jnp.where(rows.is_target, 1, state.weights[labels])
        losses = weights * Classes.loss(rows.logits, labels)
        terms = {
            "classification": masked_mean(losses, labelled & ~rows.is_target, axis_name),
            "pseudo_label": masked_mean(losses, labelled & rows.is_target, axis_name),
        }
        if self.exchanges:
            pulls = self._exchange_losses(rows, labels, labelled, len(batch.mask))
            terms["exchange"] = _EXCHANGE_WEIGHT * masked_mean(weights * pulls, labelled, axis_name)
        alignment, metrics = self.base.alignment(params, rows, step, weights)
        return jnp.stack(list(terms.values())).sum() + alignment, (state, terms | metrics)

    def _exchange_losses(self, rows: Rows, labels: Array, labelled: Array, domains: int) -> Array:
        axis_name, features = self.base.axis_name, rows.features
        features = unit_rows(features - masked_mean(features, rows.mask[:, None], axis_name, 0)[None])
        features = features.reshape(domains, -1, features.shape[1])
        members = jax.nn.one_hot(labels, rows.logits.shape[1]) * labelled[:, None]
        members = members.reshape(*features.shape[:2], -1)
        drawn, _ = exchange(total(members.mT @ features, axis_name), total(members.sum(1), axis_name))
        logits = _EXCHANGE_SHARPNESS * features @ unit_rows(drawn).mT
        return Classes.loss(logits.reshape(len(labels), -1), labels)


def calibrated(
    fitted: Fitted, problem: Problem, projection: Projection, trust: Trust, held_out_right: np.ndarray
) -> Fitted:
    """`fitted`, with a temperature that makes its mean confidence on the target its estimated accuracy."""
    rows = fitted.reencoded(problem).take(np.flatnonzero(problem.in_target)[projection.target_sample])
    logits = outputs_of(fitted.model, rows.x, rows.group)
    apparent = calibration.apparent_accuracy(
        projection.guess.agreement_rate, projection.target.graph, logits.argmax(1)
    )
    accuracy = apparent + trust.accuracy_offset
    if len(held_out_right):
        accuracy = calibration.with_target_labels(accuracy, held_out_right, projection.held_out_ranks)
    return calibration.with_mean_confidence(fitted, logits, accuracy)


@dataclasses.dataclass(frozen=True)
class RadaPseudo:
    settings: AdaptationSettings
    projection: Projection | None = None  # of the problem, if the caller has made it already

    abilities: ClassVar[Abilities] = Abilities(anchors=True)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return Adversarial(self.settings, "rada").used_settings(problem, trainer) | {"sources"}

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        projection = self.project(problem)
        fitted = RadaPseudo(self.settings, projection).uncalibrated(problem, trainer)
        right = projection.held_out_guesses == projection.target_labels
        return calibrated(fitted, problem, projection, pseudo_label_trust(projection), right)

    def uncalibrated(self, problem: Problem, trainer: Trainer) -> Fitted:
        return fit_bottleneck(self.job(problem), problem, trainer, "rada_pseudo")

    def exchanges(self, problem: Problem) -> bool:
        sources = problem.groups - 1
        return self.settings.sources == "exchange" and sources > 1

    def project(self, problem: Problem) -> Projection:
        return self.projection or Projection(problem, each_source_centred=self.exchanges(problem))

    def job(self, problem: Problem) -> Job:
        settings, exchanges = self.settings, self.exchanges(problem)
        # With labels on both sides, half the usual steps are enough.
        steps = settings.steps or default_steps(len(problem.x), settings.batch_size) // 2
        rada = Adversarial(dataclasses.replace(settings, steps=steps), "rada")
        guessed = self.project(problem).pseudo_labels()
        job = rada.job(problem)._replace(
            objective=PseudoLabelObjective(rada.objective(problem), exchanges),
            state=guidance(problem.y[~problem.in_target], guessed, problem.target.outputs),
            name="rada_pseudo",
        )
        if exchanges:  # a batch from each source, not one from them all
            return job._replace(sampler=Sampler(problem.group, settings.batch_size, settings.seed))
        return job
