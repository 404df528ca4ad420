"""A 3×3 convolution with a quarter of the products: F(4×4, 3×3) of Lavin and Gray (2016).

It is for frozen weights, whose transform is made once, and for a CPU, where XLA has no such algorithm.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import exact_dot

# The paper's Bᵀ, G and Aᵀ.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)
_TILE, _PATCH = _OUTPUT.shape


def transformed(kernel: np.ndarray) -> np.ndarray:
    """`[36, inputs, outputs]` from a kernel `[3, 3, inputs, outputs]`."""
    flat = np.kron(_KERNEL, _KERNEL) @ kernel.reshape(9, -1)
    return flat.reshape(_PATCH**2, *kernel.shape[2:])


def _patches(x: Array, axis: int, tiles: int) -> Array:
    """The transform along one axis of each tile's patch, as a new first axis."""
    places = (slice(first, first + _TILE * (tiles - 1) + 1, _TILE) for first in range(_PATCH))
    stacked = jnp.stack([x[(slice(None),) * axis + (place,)] for place in places])
    return exact_dot(jnp.asarray(_INPUT), stacked.reshape(_PATCH, -1)).reshape(stacked.shape)


def convolve(x: Array, kernel: Array) -> Array:
    """Square images `[n, side, side, inputs]` convolved by a `transformed` kernel, with a border of zeros."""
    count, side, tiles = len(x), x.shape[1], -(-x.shape[1] // _TILE)
    border = (1, _TILE * tiles + 1 - side)
    patches = _patches(_patches(jnp.pad(x, [(0, 0), border, border, (0, 0)]), 2, tiles), 2, tiles)
    products = exact_dot(patches.reshape(_PATCH**2, -1, x.shape[3]), kernel)
    y = exact_dot(jnp.asarray(np.kron(_OUTPUT, _OUTPUT)), products.reshape(_PATCH**2, -1))
    y = y.reshape(_TILE, _TILE, count, tiles, tiles, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(count, _TILE * tiles, _TILE * tiles, -1)[:, :side, :side]
