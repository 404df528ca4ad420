"""Layers that the backbones share. Parameters carry the names they have in the published weights."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.core.collectives import total

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HEAD_WIDTH = 64


def normalise(images: Array, dtype: DTypeLike) -> Array:
    """Bytes `[n, height, width, 3]` to ImageNet's standardised floats."""
    mean, deviation = (jnp.array(values).reshape(1, 1, 1, 3) for values in (_MEAN, _DEVIATION))
    return ((images / 255 - mean) / deviation).astype(dtype)


def conv(
    name: str, width: int, size: int, dtype: DTypeLike, stride: int = 1, bias: bool = False
) -> nn.Module:
    """A convolution with PyTorch's padding, which is even on both sides whatever the stride."""
    return nn.Conv(width, (size, size), stride, size // 2, use_bias=bias, dtype=dtype, name=name)


def bicubic_matrix(new: int, old: int) -> np.ndarray:
    """PyTorch's bicubic resampling as a `[new, old]` matrix. `jax.image` uses another kernel."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(taps, 0, old - 1).astype(int)), weights)
    return matrix


def resampled_grid(table: Array, side: int) -> Array:
    """A square grid's position embeddings `[places, width]`, as a grid `[side, side, width]`."""
    old = math.isqrt(len(table))
    resample = bicubic_matrix(side, old)
    return jnp.einsum("ai,bj,ijc->abc", resample, resample, table.reshape(old, old, -1))


def attention(queries: Array, keys: Array, values: Array) -> Array:
    """Multi-head attention among tokens `[rows, tokens, width]`, with the softmax in float32."""
    q, k, v = (x.reshape(*x.shape[:2], -1, _HEAD_WIDTH).swapaxes(1, 2) for x in (queries, keys, values))
    weights = nn.softmax((q @ k.swapaxes(2, 3)).astype(jnp.float32) / _HEAD_WIDTH**0.5).astype(v.dtype)
    return (weights @ v).swapaxes(1, 2).reshape(queries.shape)


class BatchNorm(nn.Module):
    """Batch normalisation over the real rows of the whole batch.

    Flax's own averages the devices' means, which is wrong once padding leaves them unequal shares.
    With no `mask` it uses the running statistics.
    """

    axis_name: str | None = None
    momentum: float = 0.9

    @nn.compact
    def __call__(self, x: Array, mask: Array | None) -> Array:
        width = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, width)
        running_var = self.variable("batch_stats", "var", jnp.ones, width)
        mean, var, flat = running_mean.value, running_var.value, x.astype(jnp.float32)
        if mask is not None:
            real = mask[:, None, None, None]
            count = total(mask.sum(), self.axis_name) * x.shape[1] * x.shape[2]
            mean = total(jnp.where(real, flat, 0).sum((0, 1, 2)), self.axis_name) / count
            squares = jnp.where(real, flat - mean.reshape(1, 1, 1, -1), 0) ** 2
            var = total(squares.sum((0, 1, 2)), self.axis_name) / count
            running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
            unbiased = var * count / jnp.maximum(count - 1, 1)
            running_var.value += (1 - self.momentum) * (unbiased - running_var.value)
        gain = scale * jax.lax.rsqrt(var + 1e-5)
        return (flat * gain.reshape(1, 1, 1, -1) + (bias - mean * gain).reshape(1, 1, 1, -1)).astype(x.dtype)
