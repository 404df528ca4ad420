"""Nearest rows and kernel ridge regression, as jitted JAX in blocks.

Rows are padded to a `bucket`, so that data of similar sizes share a compilation.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import exact_dot
from hgnn_jax.training.batches import bucket, pad_rows
from hgnn_jax.training.placement import local_devices

_BLOCK_ROWS = 512  # against all the others at a time, so that memory is linear in the rows
_SOLVED_BLOCK = 512  # a solve is cubic, so its rows are padded less than a `bucket` would


def sample(rows: np.ndarray, most: int) -> np.ndarray:
    """A sample of at most so many rows, in their order, and always the same one."""
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


def on_device(rows: np.ndarray, size: int | None = None) -> Array:
    """The rows on the device in float32, padded with zeros to `size` or to the next `bucket`."""
    return jax.device_put(pad_rows(rows.astype(np.float32), size or bucket(len(rows))), local_devices()[0])


def _in_blocks(function: Callable[[Array], Array], rows: np.ndarray) -> np.ndarray:
    blocks = (rows[first : first + _BLOCK_ROWS] for first in range(0, len(rows), _BLOCK_ROWS))
    return np.concatenate([function(on_device(block, _BLOCK_ROWS)) for block in blocks])[: len(rows)]


def squared_distances(a: Array, b: Array) -> Array:
    """The squared distances, `[rows of a, rows of b]`."""
    return jnp.maximum((a * a).sum(1)[:, None] + (b * b).sum(1)[None] - 2 * exact_dot(a, b.T), 0)


@functools.partial(jax.jit, static_argnums=3)
def _nearest(block: Array, rows: Array, real_rows: Array, count: int) -> Array:
    closeness = jnp.where(jnp.arange(len(rows))[None] < real_rows, -squared_distances(block, rows), -jnp.inf)
    return jax.lax.top_k(closeness, count)[1]


def nearest(queries: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The indices of each query's `count` nearest `rows`, the nearest first."""
    centre = rows.mean(0)  # far from zero, the distances would be lost to rounding
    padded, count = on_device(rows - centre), min(count, len(rows))
    return _in_blocks(lambda block: _nearest(block, padded, len(rows), count), queries - centre)


def nearest_others(rows: np.ndarray, count: int) -> np.ndarray:
    """`nearest` among the rows themselves. None is its own neighbour, even where it has duplicates."""
    found = nearest(rows, rows, count + 1)
    itself_last = np.argsort(found == np.arange(len(rows))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :-1], axis=1)


def _solved(matrix: Array, right: Array) -> Array:
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix, symmetrize_input=False), True), right)


@jax.jit
def _kernel_weights(rows: Array, truth: Array, penalties: Array, width: Array) -> Array:
    is_real = penalties > 0
    kernel = jnp.exp(-squared_distances(rows, rows) / width) * is_real[:, None] * is_real[None]
    return _solved(kernel + jnp.diag(jnp.where(is_real, penalties, 1)), truth)


@jax.jit
def _kernel_sums(block: Array, rows: Array, weights: Array, width: Array) -> Array:
    return exact_dot(jnp.exp(-squared_distances(block, rows) / width), weights)


def kernel_ridge(
    rows: np.ndarray, truth: np.ndarray, penalties: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Regresses `truth` `[rows, outputs]` on the rows, each with its penalty, and answers for the `queries`.

    The kernel is Gaussian, as wide as the mean squared distance between two rows.
    """
    size = min(bucket(len(rows)), -(-len(rows) // _SOLVED_BLOCK) * _SOLVED_BLOCK)
    width, mean = np.float32(2 * rows.var(0).sum() + 1e-12), truth.mean(0)
    padded = on_device(rows, size)
    weights = _kernel_weights(padded, on_device(truth - mean, size), on_device(penalties, size), width)
    return mean + _in_blocks(lambda block: _kernel_sums(block, padded, weights, width), queries)
