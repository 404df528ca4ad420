"""The discriminators' losses, row by row."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


def domain_loss(logits: Array, is_target: Array, mask: Array | None = None) -> Array:
    """Binary cross-entropy of every branch: `[rows, branches]` from `logits` of that shape.

    With one branch this is `L_d` of Eq. 3. `is_target` and `mask` are `[rows]`; padding gives 0.
    """
    chex.assert_rank([logits, is_target], [2, 1])
    chex.assert_type(logits, float)
    losses = optax.sigmoid_binary_cross_entropy(logits, is_target[:, None].astype(logits.dtype))
    return losses if mask is None else jnp.where(mask[:, None], losses, 0)


def class_weighted_domain_loss(
    logits: Array, is_target: Array, class_weights: Array, mask: Array | None = None
) -> Array:
    """Eq. 4's `Σ_k ỹ_k L_d^k` for each row.

    `class_weights` `[rows, classes]` is one-hot for a source row and the predicted probabilities for a
    target row. It takes no gradient, or the classifier would learn to dodge the discriminator.

    >>> weights = jnp.array([[1.0, 0.0]])
    >>> round(float(class_weighted_domain_loss(jnp.array([[0.0, 9.0]]), jnp.array([0]), weights)[0]), 3)
    0.693
    """
    chex.assert_equal_shape([logits, class_weights])
    return jnp.sum(jax.lax.stop_gradient(class_weights) * domain_loss(logits, is_target, mask), axis=1)
