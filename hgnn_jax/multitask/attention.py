"""HGNN's second level: cosine attention among task embeddings or among class embeddings."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.numerics import exact_dot, unit_rows


def cosine_attention(nodes: Array, present: Array | None = None, temperature: float = 1.0) -> Array:
    """`α[i, j] = softmax_j cos(z_i, z_j)` for `nodes` `[n, size]`; the paper has no temperature.

    Nobody attends to a node that is not `present`. The cosine with a zero vector is 0.

    >>> cosine_attention(jnp.zeros((2, 3))).tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    """
    chex.assert_rank(nodes, 2)
    chex.assert_type(nodes, float)
    unit = unit_rows(nodes)
    cosines = exact_dot(unit, unit.T) / temperature
    return jax.nn.softmax(cosines if present is None else jnp.where(present[None], cosines, -1e30))


def attention_layer(embeddings: Array, kernel: Array, present: Array | None = None) -> tuple[Array, Array]:
    """`ê_i = tanh(Σ_j α[i, j] W e_j)`. Returns the new embeddings and α."""
    chex.assert_rank([embeddings, kernel], 2)
    nodes = embeddings @ kernel
    attention = cosine_attention(nodes, present)
    return jnp.tanh(attention @ nodes), attention


class InterGNN(nn.Module):
    """One attention layer for each of `sizes`. Returns the embeddings and the first layer's α."""

    sizes: tuple[int, ...] = (16, 8)

    @nn.compact
    def __call__(self, embeddings: Array, present: Array) -> tuple[Array, Array]:
        maps = []
        for i, size in enumerate(self.sizes):
            kernel = self.param(f"kernel_{i}", nn.initializers.glorot_uniform(), (embeddings.shape[1], size))
            embeddings, attention = attention_layer(embeddings, kernel, present)
            maps.append(attention)
        return embeddings, maps[0]
