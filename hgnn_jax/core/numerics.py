"""Small numerical tools that both families of methods use."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

AnyArray = TypeVar("AnyArray", np.ndarray, Array)  # NumPy's or JAX's, the same throughout


def exact_dot(a: Array, b: Array) -> Array:
    """A matrix product in full float32; accelerators otherwise round its inputs."""
    return jnp.matmul(a, b, precision="highest")


@jax.custom_jvp
def gram(x: Array) -> Array:
    """`x xᵀ` in full float32. By its symmetry the derivative takes one product, not two."""
    return exact_dot(x, x.T)


@gram.defjvp
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    half = exact_dot(tangents[0], primals[0].T)
    return gram(primals[0]), half + half.T


def unit_rows(x: Array) -> Array:
    """Scales the last axis to length 1. A zero vector stays zero, with a finite gradient."""
    squared = jnp.sum(x * x, axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.where(squared > 1e-20, squared, 1.0))


def row_dropout(x: Array, rate: float, key: Array, slot: Array) -> Array:
    """Dropout on `[..., columns]` whose pattern depends only on the key and each row's `slot`.

    A row therefore loses the same columns on whichever device it lands. The bits come from
    MurmurHash3's finaliser, which costs a fraction of Threefry on a CPU.
    """
    if rate == 0:
        return x
    column = jax.lax.broadcasted_iota(jnp.uint32, x.shape, x.ndim - 1)
    bits = (slot[..., None].astype(jnp.uint32) * x.shape[-1] + column) * jnp.uint32(0x9E3779B1)
    bits += jax.random.bits(key, (), jnp.uint32)
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.where((bits ^ (bits >> 16)) >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)
