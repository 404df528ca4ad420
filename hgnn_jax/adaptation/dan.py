"""DAN (Long, Cao, Wang and Jordan, 2015): the maximum mean discrepancy, under a learnt mix of kernels."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.adaptation.alignment import Alignment, DomainBatch
from hgnn_jax.core.collectives import masked_mean
from hgnn_jax.core.numerics import exact_dot

BANDWIDTHS = 2.0 ** np.arange(-8, 8.5, 0.5)  # of the Gaussian kernels, times the median squared distance
_EPSILON = 1e-3  # in Eq. 5
_SOLVER_STEPS = 200


def median_squared_distance(x: Array, mask: Array) -> Array:
    """The median over all pairs of distinct rows. It takes no gradient."""
    x, (first, second) = jax.lax.stop_gradient(x), np.triu_indices(len(x), 1)
    products = exact_dot(x, x.T)
    squares = products[first, first] + products[second, second] - 2 * products[first, second]
    return jnp.nanmedian(jnp.where(mask[first] & mask[second], squares, jnp.nan))


def quad_terms(source: Array, target: Array, bandwidths: Array) -> Array:
    """Each kernel's `g(z)` `[quads, kernels]`, where `z` is two successive rows of each domain.

    Their mean is the unbiased, linear-time estimate of the squared discrepancy.
    """
    chex.assert_equal_shape([source, target])

    def kernel(a: Array, b: Array) -> Array:
        return jnp.exp(-jnp.sum((a - b) ** 2, axis=1, keepdims=True) / bandwidths[None])

    (s1, s2), (t1, t2) = ((x[:-1:2], x[1::2]) for x in (source, target))
    return kernel(s1, s2) + kernel(t1, t2) - kernel(s1, t2) - kernel(s2, t1)


def kernel_weights(terms: Array, mask: Array) -> Array:
    """Eq. 5's `β`, the mix with the most test power, scaled to sum to 1 as in Eq. 2.

    All are 0 if no kernel tells the domains apart. `mask` says which quads are real.
    """
    discrepancies = masked_mean(terms, mask[:, None], axis=0)
    is_real = mask[:-1:2] & mask[1::2]
    differences = jnp.where(is_real[:, None], terms[:-1:2] - terms[1::2], 0)
    spread = exact_dot(differences.T, differences) / jnp.maximum(2 * is_real.sum(), 1)
    spread += _EPSILON * jnp.eye(len(spread))
    rate = 1 / jnp.linalg.norm(spread)

    # Up to its scale, `β` minimises `βᵀQβ / 2 - dᵀβ` for `β ≥ 0`. These are Nesterov's projected steps.
    def step(i: Array, last_two: tuple[Array, Array]) -> tuple[Array, Array]:
        before, now = last_two
        ahead = now + i / (i + 3) * (now - before)
        return now, jnp.maximum(ahead - rate * ((spread * ahead[None]).sum(1) - discrepancies), 0)

    weights = jax.lax.fori_loop(0, _SOLVER_STEPS, step, (jnp.zeros(len(spread)),) * 2)[1]
    return weights / jnp.maximum(weights.sum(), 1e-12)


def multi_kernel_discrepancy(source: Array, target: Array, source_mask: Array, target_mask: Array) -> Array:
    """Eq. 1's `d²`, with the kernels' weights found for this batch. Those take no gradient."""
    median = median_squared_distance(jnp.vstack([source, target]), jnp.append(source_mask, target_mask))
    terms = quad_terms(source, target, jnp.maximum(median, 1e-6) * BANDWIDTHS)
    both = source_mask & target_mask
    is_real = both[:-1:2] & both[1::2]
    weights = kernel_weights(jax.lax.stop_gradient(terms), is_real)
    return masked_mean((terms * weights[None]).sum(1), is_real)


class Dan(Alignment):
    """Eq. 4's sum over the layers that are learnt for the task: the bottleneck and the classifier."""

    def __call__(self, source: DomainBatch, target: DomainBatch, progress: Array) -> Array:
        masks = source.mask, target.mask
        of_features = multi_kernel_discrepancy(source.features, target.features, *masks)
        return of_features + multi_kernel_discrepancy(source.logits, target.logits, *masks)
