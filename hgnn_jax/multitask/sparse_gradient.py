"""The gradient of Eq. 2's kernel under max pooling, without multiplying by all its zeros.

In each column only one row of a class reaches the loss. So a column of the gradient is a weighted sum of
one input row for each class, and a CPU looks those up faster than it multiplies by the whole batch.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

# Measured with 2,048 columns: smaller batches gain nothing, and each class lengthens the compilation.
_FEWEST_ROWS, _FEWEST_ROWS_PER_CLASS, _MOST_CLASSES = 128, 12, 16
_CACHE_LINE = 16  # numbers


def is_worthwhile(rows: int, classes: int) -> bool:
    return rows >= max(_FEWEST_ROWS, _FEWEST_ROWS_PER_CLASS * classes) and classes <= _MOST_CLASSES


def _dense(x: Array, gradient: Array, labels: Array) -> Array:
    return x.mT @ gradient


def _looked_up(classes: int, x: Array, gradient: Array, labels: Array) -> Array:
    """Rows that tie for a maximum are copies of each other, so any one of them may stand for all."""

    def one_task(arrays: tuple[Array, Array, Array]) -> Array:
        x, gradient, labels = arrays
        numbered = jnp.where(gradient != 0, jnp.arange(len(x))[:, None], 0)
        winners = jax.ops.segment_max(numbered, labels, classes).clip(0)
        weights = jax.nn.one_hot(labels, classes, axis=0) @ gradient
        terms = [x.at[winners[c]].get(mode="clip") * weights[c][:, None] for c in range(classes)]
        return functools.reduce(jnp.add, terms)

    # Rows an odd number of cache lines long: transposing rows of 2,048 numbers takes ten times as long.
    columns = x.shape[2]
    padded = jnp.pad(x, [(0, 0), (0, 0), (0, (_CACHE_LINE - columns) % (2 * _CACHE_LINE))])
    # Not `vmap`, under which XLA would do the lookups in the transposed order.
    return jax.lax.map(one_task, (padded, gradient, labels))[..., :columns].mT


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def with_kernel_gradient(classes: int, h: Array, kernel: Array, x: Array, labels: Array) -> Array:
    """Returns `h`, which is `relu(x @ kernel + ...)` from a `kernel` whose gradient was stopped.

    All have the tasks as their first axis. The result may be used only through its maxima by class or task.
    """
    return h


def _forward(
    classes: int, h: Array, kernel: Array, x: Array, labels: Array
) -> tuple[Array, tuple[Array, ...]]:
    return h, (h, x, labels)


def _backward(classes: int, kept: tuple[Array, ...], gradient: Array) -> tuple[Array, Array, None, None]:
    h, x, labels = kept
    before_relu = jnp.where(h > 0, gradient, 0)
    on_cpu = functools.partial(_looked_up, classes)
    return (
        gradient,
        jax.lax.platform_dependent(x, before_relu, labels, cpu=on_cpu, default=_dense),
        None,
        None,
    )


with_kernel_gradient.defvjp(_forward, _backward)
