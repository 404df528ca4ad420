"""Deep CORAL (Sun and Saenko, 2016): the domains' covariances are drawn together."""

import chex
import jax.numpy as jnp
from jax import Array

from hgnn_jax.adaptation.alignment import Alignment, DomainBatch
from hgnn_jax.core.collectives import masked_mean
from hgnn_jax.core.numerics import exact_dot


def covariance(x: Array, mask: Array) -> Array:
    """The unbiased covariance of the rows of `x` where `mask` holds (Eqs. 2 and 3)."""
    chex.assert_rank([x, mask], [2, 1])
    centred = jnp.where(mask[:, None], x - masked_mean(x, mask[:, None], axis=0)[None], 0)
    return exact_dot(centred.T, centred) / jnp.maximum(mask.sum() - 1, 1)


def coral_loss(source_covariance: Array, target_covariance: Array) -> Array:
    """Eq. 1: `‖C_S - C_T‖² / 4d²`."""
    chex.assert_equal_shape([source_covariance, target_covariance])
    return jnp.sum((source_covariance - target_covariance) ** 2) / (4 * len(source_covariance) ** 2)


class Coral(Alignment):
    """The loss on the classification layer, where the paper puts it."""

    def __call__(self, source: DomainBatch, target: DomainBatch, progress: Array) -> Array:
        return coral_loss(covariance(source.logits, source.mask), covariance(target.logits, target.mask))
