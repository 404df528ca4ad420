"""The gradient reversal layer and its schedule."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


@jax.custom_vjp
def reverse_gradient(x: Array, strength: ArrayLike = 1.0) -> Array:
    """The identity forward; backward, the gradient times `-strength`.

    `strength` is an ordinary traced scalar, so a schedule causes no recompilation.

    >>> float(jax.grad(reverse_gradient)(3.0, 0.5))
    -0.5
    """
    return x


def _forward(x: Array, strength: ArrayLike) -> tuple[Array, ArrayLike]:
    return x, strength


def _backward(strength: ArrayLike, gradient: Array) -> tuple[Array, None]:
    return (-jnp.asarray(strength) * gradient).astype(gradient.dtype), None


reverse_gradient.defvjp(_forward, _backward)


def reversal_ramp(progress: ArrayLike, steepness: float = 10.0) -> Array:
    """`2 / (1 + exp(-10 p)) - 1`, which rises from 0 to nearly 1 as `progress` goes from 0 to 1."""
    return 2 * jax.nn.sigmoid(steepness * jnp.asarray(progress)) - 1
