"""How tasks share their output layers: DMTL, DMTRL and TNRMTL (Yang and Hospedales, 2017)."""

import math

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.choices import Form, Sharing, check_literal
from hgnn_jax.core.numerics import unit_rows


def tucker(core: Array, tasks: Array, inputs: Array, outputs: Array) -> Array:
    """`W[t, i, k] = Σ core[a, b, c] tasks[t, a] inputs[i, b] outputs[k, c]`."""
    return jnp.einsum("abc,ta,ib,kc->tik", core, tasks, inputs, outputs)


def tensor_train(tasks: Array, middle: Array, outputs: Array) -> Array:
    """`W[t, i, k] = Σ tasks[t, a] middle[a, i, c] outputs[k, c]`."""
    return jnp.einsum("ta,aic,kc->tik", tasks, middle, outputs)


def last_axis_flattening(tasks: Array, basis: Array) -> Array:
    """LAF: `W[t] = Σ tasks[t, a] basis[a]`, a factorisation of the task axis alone."""
    return jnp.einsum("ta,aik->tik", tasks, basis)


def trace_norm(kernel: Array, form: Form) -> Array:
    """TNRMTL's penalty: the mean nuclear norm of the unfoldings of `kernel` `[tasks, inputs, outputs]`.

    Tucker unfolds along each axis, tensor train at its two sequential cuts, LAF along the tasks.

    >>> round(float(trace_norm(jnp.full((1, 2, 2), 3.0), "laf")), 3)
    6.0
    """
    check_literal("form", form, Form)
    chex.assert_rank(kernel, 3)
    axes = {"tucker": (0, 1, 2), "tt": (0, 2), "laf": (0,)}[form]
    unfoldings = [jnp.moveaxis(kernel, axis, 0).reshape(kernel.shape[axis], -1) for axis in axes]
    return jnp.mean(jnp.stack([jnp.linalg.svd(u, compute_uv=False).sum() for u in unfoldings]))


class Head(nn.Module):
    """Every task's linear output layer. Returns the kernel `[tasks, inputs, outputs]` and the bias.

    `offset`, which is in neither paper, gives all tasks one kernel plus an offset each, from zero.
    The offsets are multiplied by `offset_scale`, so below 1 they learn more slowly and cost more.
    """

    tasks: int
    outputs: int
    sharing: Sharing = "dmtl"
    form: Form = "tucker"
    offset_scale: float = 1.0

    def __post_init__(self) -> None:
        check_literal("sharing", self.sharing, Sharing)
        check_literal("form", self.form, Form)
        super().__post_init__()

    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:
        bias = self.param("bias", nn.initializers.zeros, (self.tasks, self.outputs))
        if self.sharing == "dmtrl":
            return self._factorised(inputs), bias
        if self.sharing == "offset":
            common = self.param("common", nn.initializers.zeros, (1, inputs, self.outputs))
            offsets = self.param("offsets", nn.initializers.zeros, (self.tasks, inputs, self.outputs))
            return common + self.offset_scale * offsets, bias
        return self._factor("kernel", inputs, self.tasks, inputs, self.outputs), bias

    def _factorised(self, inputs: int) -> Array:
        # Half rank; but at rank 1, two tasks could differ only by a factor.
        a, b, c = (max(math.ceil(size / 2), min(size, 2)) for size in (self.tasks, inputs, self.outputs))
        tasks = self._directions("tasks", 0.0, self.tasks, a)  # all positive, so that tasks start alike
        if self.form == "laf":
            return last_axis_flattening(tasks, self._factor("basis", inputs, a, inputs, self.outputs))
        outputs = self._directions("outputs", -1.0, self.outputs, c)
        if self.form == "tt":
            return tensor_train(tasks, self._factor("middle", inputs, a, inputs, c), outputs)
        return tucker(
            self._factor("core", b, a, b, c), tasks, self._factor("inputs", inputs, inputs, b), outputs
        )

    def _directions(self, name: str, low: float, *shape: int) -> Array:
        """Rows of length 1: a task or a class that started with a short row would hardly learn."""
        return self.param(name, lambda key: unit_rows(jax.random.uniform(key, shape, minval=low)))

    def _factor(self, name: str, fan_in: int, *shape: int) -> Array:
        """Scaled so that the factors' product starts with the variance of an ordinary layer."""
        limit = (3 / fan_in) ** 0.5
        return self.param(name, lambda key: jax.random.uniform(key, shape, minval=-limit, maxval=limit))
