"""The network for tables, as linen modules. `params` are trained; `table` holds facts about the data.

The robust scaling, the smooth clip, the gains and the periodic embeddings are after RealMLP (Holzmüller et
al., 2024). An initialiser here gives the *bound* of a uniform draw, which `bagging` then makes in NumPy:
compiling the draws would take longer than training on a small table does.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import AnyArray

# Saved models depend on these. They were chosen on the development tables of docs/defaults.md.
_CLIP = 3.0  # in interquartile ranges
_WAVES = 4  # for each number
_WAVE_HEIGHT = 0.3
_GAIN_SPEED = 5.0  # these two multiply their parameters, and so in effect their learning rate
_LINEAR_SPEED = 0.1
LAYERS = 2
TASK_SIZE = 8

_MOST_FREQUENCY = 0.5  # at the start, in turns to the interquartile range

Drop = Callable[[Array, int], Array]  # dropout on a layer's values, given the layer's number


def constant(bound: float) -> Callable[..., Any]:
    """An initialiser whose values are known while the network is traced, so that nothing is compiled."""
    return lambda key, shape, dtype=np.float32: np.full(shape, bound, np.float32)


zeros = constant(0)


def smooth_clip(z: AnyArray) -> AnyArray:
    """`z / sqrt(1 + (z / 3)²)`: nearly `z` around 0, and never past ±3."""
    return z / z.__array_namespace__().sqrt(1 + (z / _CLIP) ** 2)


def wave(turns: Array) -> Array:
    """Two parabolas in place of `sin(2π turns)`, which is slow on a CPU."""
    part = turns - jnp.round(turns)
    return 8 * part * (1 - 2 * jnp.abs(part))


def gains(parameters: Array) -> Array:
    """The factor on a column and its waves, or on a hidden unit. It starts at 1."""
    return 1 + _GAIN_SPEED * parameters


def dense(inputs: int, width: int, name: str) -> nn.Dense:
    return nn.Dense(width, kernel_init=constant(inputs**-0.5), bias_init=zeros, name=name)


class NumberEmbedding(nn.Module):
    """Waves of each number, of learnt frequency and phase: `[rows, numbers]` to `[rows, waves * numbers]`."""

    @nn.compact
    def __call__(self, z: Array, gain: Array) -> Array:
        shape = (_WAVES * z.shape[1],)
        frequency = self.param("frequency", constant(_MOST_FREQUENCY), shape)
        phase = self.param("phase", constant(0.5), shape)
        height = _WAVE_HEIGHT * jnp.tile(gain, _WAVES)
        return height[None] * wave(frequency[None] * jnp.tile(z, _WAVES) + phase[None])


class TaskEffect(nn.Module):
    """`size` learnt values for each task, from zero, times the `trust` that its number of rows has earned."""

    size: int

    @nn.compact
    def __call__(self, group: Array, trust: Array) -> Array:
        values = self.param("values", zeros, (len(trust), self.size))
        return (values * trust[:, None])[group]


class TableNetwork(nn.Module):
    """Two layers on the columns, the numbers' embeddings and the task's; and a linear path beside them.

    A category is a column of indicators, so its row of the first kernel is its embedding. The largest tasks
    also have their own gain on every hidden unit, with which they can follow functions of their own.

    `table` holds: each column's `centre` and `inverse_spread`; the columns that are `numbers`, and
    `is_number` to mark the padding among those; each task's `trust`, 0 for an unknown one; its `rank` by
    size, and the `rank_trust` in its gains, 0 for the last rank, which the rest share; the `base` outputs.
    """

    width: int

    @nn.compact
    def __call__(self, x: Array, group: Array, drop: Drop | None = None) -> tuple[Array, Array]:
        """The outputs, and the last layer's values."""
        table = self.variables["table"]
        numbers, outputs = table["numbers"], len(table["base"])
        scaled = (x - table["centre"][None]) * table["inverse_spread"][None]
        z, gain = smooth_clip(scaled), gains(self.param("gain", zeros, (x.shape[1],)))
        embedded = NumberEmbedding(name="numbers")(
            z[:, numbers], jnp.take(gain, numbers, mode="clip") * table["is_number"]
        )
        task = TaskEffect(TASK_SIZE, name="task_embedding")(group, table["trust"])
        hidden = jnp.concatenate([z * gain[None], embedded, task], axis=1)
        for layer in range(LAYERS):
            hidden = nn.silu(dense(hidden.shape[1], self.width, f"layer_{layer}")(hidden))
            own = TaskEffect(self.width, name=f"task_gain_{layer}")(table["rank"][group], table["rank_trust"])
            hidden = hidden * gains(own)
            hidden = drop(hidden, layer) if drop else hidden
        last = nn.Dense(outputs, kernel_init=zeros, bias_init=zeros, name="last")(hidden)
        # Unclipped, for labels in proportion to a column with a long tail.
        linear = nn.Dense(outputs, use_bias=False, kernel_init=zeros, name="linear")(scaled)
        task_bias = TaskEffect(outputs, name="task_bias")(group, table["trust"])
        return table["base"][None] + last + _LINEAR_SPEED * linear + task_bias, hidden
