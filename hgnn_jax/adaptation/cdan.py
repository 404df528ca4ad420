"""CDAN (Long, Cao, Wang and Jordan, 2018): a discriminator that sees the features times the predictions."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.adaptation.alignment import Alignment, DomainBatch
from hgnn_jax.adaptation.losses import domain_loss
from hgnn_jax.adaptation.networks import Discriminator
from hgnn_jax.adaptation.reversal import reversal_ramp, reverse_gradient
from hgnn_jax.core.collectives import masked_mean

LARGEST_PRODUCT = 4096  # past so many entries, the paper takes the randomised map
_RANDOMISED_WIDTH = 1024
_DISCRIMINATOR_WIDTHS = (1024, 1024)


def multilinear_map(features: Array, probabilities: Array) -> Array:
    """`f ⊗ g` for each row, flattened."""
    chex.assert_equal_shape_prefix([features, probabilities], 1)
    return (features[:, :, None] * probabilities[:, None, :]).reshape(len(features), -1)


def randomised_map(features: Array, probabilities: Array, for_features: Array, for_classes: Array) -> Array:
    """`(R_f f) ⊙ (R_g g) / √d`, whose inner products are on average those of `multilinear_map`."""
    chex.assert_equal_shape_suffix([for_features, for_classes], 1)
    return (features @ for_features) * (probabilities @ for_classes) / for_features.shape[1] ** 0.5


def conditioned(features: Array, probabilities: Array) -> Array:
    """The discriminator's input. Any random matrices are standard normal, and always the same."""
    sizes = features.shape[1], probabilities.shape[1]
    if sizes[0] * sizes[1] <= LARGEST_PRODUCT:
        return multilinear_map(features, probabilities)
    rng = np.random.default_rng(0)
    matrices = (jnp.asarray(rng.standard_normal((size, _RANDOMISED_WIDTH), np.float32)) for size in sizes)
    return randomised_map(features, probabilities, *matrices)


class Cdan(Alignment):
    """`E(D, G)`, without the entropy weights of CDAN+E. The predictions take no gradient from it."""

    @nn.compact
    def __call__(self, source: DomainBatch, target: DomainBatch, progress: Array) -> Array:
        features, logits, mask = (jnp.concatenate(pair) for pair in zip(source, target, strict=True))
        features = reverse_gradient(features, reversal_ramp(progress))
        joint = conditioned(features, jax.lax.stop_gradient(nn.softmax(logits)))
        is_target = jnp.arange(len(mask)) >= len(source.mask)
        domain_logits = Discriminator(1, _DISCRIMINATOR_WIDTHS, name="discriminator")(joint)
        losses = domain_loss(domain_logits, is_target)[:, 0]
        return masked_mean(losses, mask & ~is_target) + masked_mean(losses, mask & is_target)
