"""HGNN's first level, for one task: Eqs. 1 and 2 and the pooling. Apply `vmap` for several tasks."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.choices import Pooling, check_literal
from hgnn_jax.core.numerics import exact_dot, gram


def shared_layer(x: Array, kernel: Array, bias: Array) -> Array:
    """Eq. 1: `relu(x W + b)`, from `[rows, columns]` to `[rows, hidden]`."""
    chex.assert_rank([x, kernel, bias], [2, 2, 1])
    return jax.nn.relu(x @ kernel + bias[None])


def adjacency(
    hidden: Array, labels: Array | None, mask: Array | None = None, rows: Array | None = None
) -> Array:
    """The graph `G[j, l] = ±exp(-|h_j - h_l|²)`: plus within a class, minus between classes.

    Args:
        hidden: `[n, hidden]`.
        labels: `[n]` integers, or None for the unsigned graph of regression.
        mask: `[n]`, False on padding, whose columns are zero.
        rows: `[r]` indices, to compute only those rows of the matrix.

    >>> adjacency(jnp.array([[0.0], [1.0]]), jnp.array([0, 1])).round(2).tolist()[0][1] < 0
    True
    """
    chex.assert_rank(hidden, 2)
    chex.assert_type(hidden, float)
    everyone = jnp.arange(len(hidden))
    own = slice(None) if rows is None else rows
    squares = jnp.sum(hidden * hidden, axis=1)
    products = gram(hidden) if rows is None else exact_dot(hidden[rows], hidden.T)
    distances = squares[own][:, None] + squares[None] - 2 * products
    # The expansion leaves rounding noise where the distance is exactly zero.
    distances = jnp.where(everyone[own][:, None] == everyone[None], 0, jnp.maximum(distances, 0))
    weights = jnp.exp(-distances)
    if labels is not None:
        chex.assert_shape(labels, (len(hidden),))
        weights = jnp.where(labels[own][:, None] == labels[None], weights, -weights)
    return weights if mask is None else jnp.where(mask[None], weights, 0)


def graph_layer(x: Array, hidden: Array, graph: Array, kernel: Array, bias: Array) -> Array:
    """Eq. 2: `relu(x W + G H + b)`, with `x` `[r, columns]`, `hidden` `[n, hidden]`, `graph` `[r, n]`."""
    chex.assert_rank([x, hidden, graph, kernel, bias], [2, 2, 2, 2, 1])
    return jax.nn.relu(x @ kernel + graph @ hidden + bias[None])


def pool(h: Array, labels: Array, mask: Array, groups: int, pooling: Pooling = "max") -> tuple[Array, Array]:
    """The elementwise maximum or mean of each group's rows.

    With the class labels this gives class embeddings; with one group, the task embedding.

    Returns:
        Embeddings `[groups, hidden]`, zero for a group without rows, and `[groups]` saying which have rows.

    >>> pool(jnp.array([[1.0, 4.0], [3.0, 2.0]]), jnp.zeros(2, int), jnp.ones(2, bool), 2)[0].tolist()
    [[3.0, 4.0], [0.0, 0.0]]
    """
    check_literal("pooling", pooling, Pooling)
    chex.assert_rank([h, labels, mask], [2, 1, 1])
    chex.assert_type(labels, int)
    members = ((labels[None] == jnp.arange(groups)[:, None]) & mask[None]).astype(h.dtype)
    chosen = jnp.broadcast_to(mask[:, None], h.shape)
    if pooling == "max":
        # The mean of the rows that attain the maximum: its value and gradient are the maximum's,
        # and differentiating two products is far cheaper than differentiating a scatter.
        candidates = jnp.where(chosen, jax.lax.stop_gradient(h), -jnp.inf)
        if groups == 1:
            chosen &= candidates == candidates.max(0, keepdims=True)
        else:
            chosen &= candidates == jax.ops.segment_max(candidates, labels, groups)[labels]
    counts = exact_dot(members, chosen.astype(h.dtype))
    return exact_dot(members, jnp.where(chosen, h, 0)) / jnp.maximum(counts, 1), members.any(1)
