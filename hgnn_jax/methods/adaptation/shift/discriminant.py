"""A target row's cosines to the classes, in the space of a shrunk linear discriminant. Jitted JAX."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from hgnn_jax.core.numerics import exact_dot, unit_rows
from hgnn_jax.methods.adaptation.shift.algebra import on_device

# Chosen on the development sets of docs/adaptation.md.
TEMPERATURE = 0.1  # of the cosines
_CENTRE_TURNS = 3  # of soft k-means, from the labelled rows' class centres to the target's own
_CENTRE_PRIOR_ROWS = 2  # the weight, in rows, that holds each near where it started


class View(NamedTuple):
    """One setting of the discriminant."""

    components: int
    neighbours: int
    shrinkage: float  # of the within-class covariance, relative to its mean variance
    own_centres: float  # how far the class centres move to the target's own


class Inputs(NamedTuple):
    """What stays the same from round to round. Rows of padding are zero."""

    labelled: Array
    members: Array  # [labelled rows, classes]: a row's weight, at its class
    scatter: Array  # of the labelled rows, about zero
    target: Array
    in_target: Array  # 0 on padding


@jax.jit
def _scatter(rows: Array, members: Array) -> Array:
    return exact_dot(rows.T * members.sum(1)[None], rows)


def inputs_of(labelled: np.ndarray, members: np.ndarray, target: np.ndarray) -> Inputs:
    rows, weights = on_device(labelled), on_device(members)
    return Inputs(rows, weights, _scatter(rows, weights), on_device(target), on_device(np.ones(len(target))))


def discriminant(inputs: Inputs, trusted: Array, view: View) -> tuple[Array, Array]:
    """The centre and the projection, from the labelled rows and the target's `trusted` (one-hot or zero)."""
    counts = inputs.members.sum(0) + trusted.sum(0)
    sums = exact_dot(inputs.members.T, inputs.labelled) + exact_dot(trusted.T, inputs.target)
    means = sums / counts[:, None]
    within = (inputs.scatter + _scatter(inputs.target, trusted) - exact_dot(sums.T, means)) / counts.sum()
    within += (view.shrinkage * jnp.trace(within) / view.components + 1e-5) * jnp.eye(len(within))
    lower, centre = jnp.linalg.cholesky(within), means.mean(0)
    between = solve_triangular(lower, (means - centre[None]).T, lower=True)
    axes = jnp.linalg.qr(between[:, :-1])[0]  # the last class's offset is minus the sum of the others'
    return centre, solve_triangular(lower, axes, trans="T", lower=True)


@jax.jit
def cosines(inputs: Inputs, trusted: Array, view: View) -> Array:
    """The cosines `[target rows, classes]`. The view is traced, so that all views share a compilation."""
    origin, projection = discriminant(inputs, trusted, view)
    labelled, target = (
        unit_rows(exact_dot(rows - origin[None], projection)) for rows in (inputs.labelled, inputs.target)
    )
    start = unit_rows(exact_dot(inputs.members.T, labelled))

    def turn(_: Array, centres: Array) -> Array:
        members = jax.nn.softmax(exact_dot(target, centres.T) / TEMPERATURE) * inputs.in_target[:, None]
        return unit_rows(exact_dot(members.T, target) + _CENTRE_PRIOR_ROWS * start)

    own = jax.lax.fori_loop(0, _CENTRE_TURNS, turn, start)
    return exact_dot(target, (start + view.own_centres * (own - start)).T)
