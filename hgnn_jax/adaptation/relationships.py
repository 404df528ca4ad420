"""Class relationships as precision matrices, and the regulariser that aligns two of them.

Every `weights` argument is an output layer `[d, classes]` with its bias as the last row.
"""

from collections.abc import Mapping

import chex
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.choices import Direction, check_literal
from hgnn_jax.core.defaults import SHRINKAGE
from hgnn_jax.core.numerics import exact_dot


def with_bias(layer: Mapping[str, Array]) -> Array:
    """A dense layer's parameters as the paper's `W`: the kernel, with the bias as one more row."""
    return jnp.concatenate([layer["kernel"], layer["bias"][None]])


def shrunk_gram(weights: Array, shrinkage: float = SHRINKAGE) -> Array:
    """`WᵀW + εI`, with ε `shrinkage` times the mean of the diagonal.

    `WᵀW` alone is singular when the classes outnumber the rows.
    """
    chex.assert_rank(weights, 2)
    chex.assert_type(weights, float)
    gram = exact_dot(weights.T, weights)
    return gram + shrinkage * (jnp.trace(gram) / len(gram) + 1e-12) * jnp.eye(len(gram), dtype=gram.dtype)


def precision_matrix(weights: Array, shrinkage: float = SHRINKAGE) -> Array:
    """`Ω = d (WᵀW)⁻¹`, which minimises Eqs. 5 and 6.

    >>> precision_matrix(jnp.eye(2), shrinkage=0.0).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """
    gram = shrunk_gram(weights, shrinkage)
    return len(weights) * jnp.linalg.solve(gram, jnp.eye(len(gram), dtype=gram.dtype))


def partial_correlations(precision: Array) -> Array:
    """`-Ω[i, j] / sqrt(Ω[i, i] Ω[j, j])`, with 1 on the diagonal."""
    scale = jnp.sqrt(jnp.diagonal(precision))
    correlations = -(precision + precision.T) / (2 * jnp.outer(scale, scale))
    return jnp.where(jnp.eye(len(scale), dtype=bool), 1, correlations)


def _ordered(classifier: Array, discriminator: Array, direction: Direction) -> tuple[Array, Array]:
    check_literal("direction", direction, Direction)
    return (classifier, discriminator) if direction == "d_to_y" else (discriminator, classifier)


def _trace_and_log_ratio(first: Array, second: Array, shrinkage: float) -> tuple[Array, Array]:
    a, b = shrunk_gram(first, shrinkage), shrunk_gram(second, shrinkage)
    return jnp.trace(jnp.linalg.solve(b, a)), jnp.linalg.slogdet(a)[1] - jnp.linalg.slogdet(b)[1]


def relationship_loss(
    classifier: Array, discriminator: Array, direction: Direction = "d_to_y", shrinkage: float = SHRINKAGE
) -> Array:
    """`L_R`: Eq. 9 for `d_to_y`, Eq. 10 for `y_to_d`.

    Eq. 9 is `Tr(W_y (W_dᵀW_d)⁻¹ W_yᵀ) - (d_y / d_d) (logdet W_yᵀW_y - logdet W_dᵀW_d)`. It equals
    `(d_y / d_d) (D + K + K log(d_d / d_y))` with D from `divergence`, so its minimum is not zero and
    may be negative. Eq. 10 swaps y and d.
    """
    first, second = _ordered(classifier, discriminator, direction)
    trace, log_ratio = _trace_and_log_ratio(first, second, shrinkage)
    return trace - len(first) / len(second) * log_ratio


def divergence(
    classifier: Array, discriminator: Array, direction: Direction = "d_to_y", shrinkage: float = SHRINKAGE
) -> Array:
    """Eq. 7, `D(Ω_y || Ω_d)`, for `d_to_y`; Eq. 8 for `y_to_d`. Zero when the two agree.

    >>> abs(float(divergence(jnp.eye(3), jnp.eye(3)))) < 1e-6
    True
    """
    first, second = _ordered(classifier, discriminator, direction)
    trace, log_ratio = _trace_and_log_ratio(first, second, shrinkage)
    ratio, classes = len(second) / len(first), first.shape[1]
    return ratio * trace - log_ratio - classes * (1 + jnp.log(ratio))
