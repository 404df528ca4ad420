"""Eq. 11, and the objectives it contains: source only, DANN (Eq. 3), MADA and multi-class (Eq. 4)."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hgnn_jax.adaptation.losses import class_weighted_domain_loss, domain_loss
from hgnn_jax.adaptation.networks import AdaptationNetwork
from hgnn_jax.adaptation.relationships import divergence, relationship_loss, with_bias
from hgnn_jax.adaptation.reversal import reversal_ramp, reverse_gradient
from hgnn_jax.core.choices import Direction, check_literal
from hgnn_jax.core.collectives import masked_mean
from hgnn_jax.core.defaults import RELATIONSHIP_WEIGHT, SHRINKAGE
from hgnn_jax.core.objective import Batch, Loss, Metrics
from hgnn_jax.core.types import Params, PyTree


class Rows(NamedTuple):
    """A batch after the forward pass, its groups joined end to end."""

    features: Array
    logits: Array
    labels: Array
    is_target: Array
    mask: Array


@dataclass(frozen=True)
class AdaptationObjective:
    """The objective of `network.method`, on a batch whose last group is the target and the rest source.

    Attributes:
        steps: the length of training, over which the reversal ramps up.
        adversarial_weight: λ_adv, on the discriminator's loss.
        reversal: the strength that the ramp rises to. It scales only the reversed gradient.
        relationship_weight: λ_R, on Eq. 9 or 10 as `direction` says.
        axis_name: the `pmap` axis that shares out the rows, if any.
    """

    network: AdaptationNetwork
    steps: int
    adversarial_weight: float = 1.0
    reversal: float = 1.0
    relationship_weight: float = RELATIONSHIP_WEIGHT
    direction: Direction = "d_to_y"
    shrinkage: float = SHRINKAGE
    axis_name: str | None = None

    def __post_init__(self) -> None:
        check_literal("direction", self.direction, Direction)

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        rows = self.forward(params, batch)
        losses = optax.softmax_cross_entropy_with_integer_labels(rows.logits, rows.labels)
        classification = masked_mean(losses, rows.mask & ~rows.is_target, self.axis_name)
        alignment, metrics = self.alignment(params, rows, step)
        return classification + alignment, (state, {"classification": classification, **metrics})

    def forward(self, params: Params, batch: Batch) -> Rows:
        mask = batch.mask.reshape(-1)
        x = jnp.where(mask[:, None], batch.x.reshape(len(mask), -1), 0)
        features, logits = cast(tuple[Array, Array], self.network.apply({"params": params}, x))
        is_target = jnp.arange(len(mask)) >= len(mask) - batch.mask.shape[1]
        return Rows(features, logits, jnp.where(mask & ~is_target, batch.y.reshape(-1), 0), is_target, mask)

    def alignment(
        self, params: Params, rows: Rows, step: Array, row_weights: Array | float = 1.0
    ) -> tuple[Array, Metrics]:
        """Everything in Eq. 11 but the classification loss, and its unweighted parts by name."""
        method = self.network.method
        if method == "source_only":
            return jnp.zeros(()), {}
        losses = self._domain_losses(params, rows, step) * row_weights
        metrics = {"domain": masked_mean(losses, rows.mask, self.axis_name)}
        loss = self.adversarial_weight * metrics["domain"]
        if method in ("multiclass", "rada"):
            layers = with_bias(params["classifier"]), with_bias(params["discriminator"]["output"])
            metrics["divergence"] = divergence(*layers, self.direction, self.shrinkage)
            if method == "rada":
                metrics["relationship"] = relationship_loss(*layers, self.direction, self.shrinkage)
                loss += self.relationship_weight * metrics["relationship"]
        return loss, metrics

    def _domain_losses(self, params: Params, rows: Rows, step: Array) -> Array:
        features = reverse_gradient(rows.features, self.reversal * reversal_ramp(step / self.steps))
        predicted = jax.nn.softmax(rows.logits)
        logits = cast(
            Array, self.network.apply({"params": params}, features, predicted, method="discriminate")
        )
        if self.network.method in ("dann", "mada"):
            return domain_loss(logits, rows.is_target).sum(1)
        known = jax.nn.one_hot(rows.labels, self.network.classes)
        weights = jnp.where(rows.is_target[:, None], predicted, known)
        return class_weighted_domain_loss(logits, rows.is_target, weights)
