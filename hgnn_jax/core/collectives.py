"""What an objective needs in order to see a whole batch, however many devices share it.

Every function takes the name of the mapped axis, or None outside `pmap`.
"""

import jax
import jax.numpy as jnp
from jax import Array

AXIS = "devices"


def _shared(axis_name: str | None) -> bool:
    """Whether several devices share the axis. XLA would keep a collective over one as a copy."""
    return axis_name is not None and jax.lax.axis_size(axis_name) > 1


def total(x: Array, axis_name: str | None) -> Array:
    """The sum of every device's `x`."""
    return jax.lax.psum(x, axis_name) if _shared(axis_name) else x


def all_rows(x: Array, axis_name: str | None) -> Array:
    """Joins the devices' shares `[groups, rows, ...]` along the rows."""
    return jax.lax.all_gather(x, axis_name, axis=1, tiled=True) if _shared(axis_name) else x


def masked_mean(values: Array, mask: Array, axis_name: str | None = None, axis: int | None = None) -> Array:
    """The mean of `values` where `mask` holds, over all devices; 0 where it holds nowhere."""
    summed = total(jnp.where(mask, values, 0).sum(axis), axis_name)
    return summed / jnp.maximum(total(mask.sum(axis), axis_name), 1)
