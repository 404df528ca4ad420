"""Attention between the same class's means in different tasks or domains. In neither paper."""

import chex
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.numerics import unit_rows

_SHARPNESS = 2.0  # of the attention; chosen on the development sets of docs/defaults.md


def exchange(sums: Array, counts: Array) -> tuple[Array, Array]:
    """What each class of each task draws from the same class in the other tasks.

    Args:
        sums: `[tasks, classes, size]`, the sum of each class's rows.
        counts: `[tasks, classes]`.

    Returns:
        The attention-weighted mean of the others' class means, zero if no other task has the class,
        and the attention `[tasks, classes, tasks]`, proportional to `count · exp(2 cos)`.
    """
    chex.assert_rank([sums, counts], [3, 2])
    unit = unit_rows(sums)
    cosines = jnp.einsum("tkh,skh->tks", unit, unit, precision="highest")
    weights = jnp.exp(_SHARPNESS * cosines) * counts.T[None] * (1 - jnp.eye(len(sums)))[:, None]
    attention = weights / jnp.maximum(weights.sum(2, keepdims=True), 1e-6)
    return jnp.einsum("tks,skh->tkh", attention, sums / jnp.maximum(counts, 1)[..., None]), attention
