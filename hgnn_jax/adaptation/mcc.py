"""MCC (Jin, Wang, Long and Wang, 2020): the least confusion between classes on the target."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.adaptation.alignment import Alignment, DomainBatch
from hgnn_jax.core.numerics import exact_dot

TEMPERATURE = 2.5


def class_confusion_loss(logits: Array, mask: Array, temperature: float = TEMPERATURE) -> Array:
    """The mean over classes of their confusion with the others, for the target's `logits` `[rows, classes]`.

    Rows count more the surer they are, and those weights take no gradient.
    """
    chex.assert_rank([logits, mask], [2, 1])
    logs = jax.nn.log_softmax(logits / temperature)
    probabilities = jnp.exp(logs)
    entropy = jax.lax.stop_gradient(-jnp.sum(probabilities * logs, axis=1))
    weights = jnp.where(mask, 1 + jnp.exp(-entropy), 0)
    weights = mask.sum() * weights / weights.sum()
    confusion = exact_dot(probabilities.T * weights[None], probabilities)
    confusion /= jnp.maximum(confusion.sum(1, keepdims=True), 1e-12)
    return (confusion.sum() - jnp.trace(confusion)) / len(confusion)


class Mcc(Alignment):
    def __call__(self, source: DomainBatch, target: DomainBatch, progress: Array) -> Array:
        return class_confusion_loss(target.logits, target.mask)
