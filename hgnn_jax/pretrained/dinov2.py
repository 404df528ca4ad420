"""DINOv2's vision transformer, under the names of its Hugging Face weights."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.pretrained.layers import normalise

_PATCH, _GRID, _HEAD = 14, 37, 64


def bicubic_matrix(new: int, old: int) -> np.ndarray:
    """PyTorch's bicubic resampling as a `[new, old]` matrix. `jax.image` uses another kernel."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(taps, 0, old - 1).astype(int)), weights)
    return matrix


class Layer(nn.Module):
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def dense(name: str, width: int, inputs: Array) -> Array:
            return nn.Dense(width, dtype=self.dtype, name=name)(inputs)

        def scaled(name: str, update: Array) -> Array:
            return update * self.param(f"{name}.lambda1", nn.initializers.ones, (width,))[None, None]

        rows, tokens, width = x.shape
        y = nn.LayerNorm(1e-6, name="norm1")(x)
        q, k, v = (
            dense(f"attention.attention.{part}", width, y).reshape(rows, tokens, -1, _HEAD).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        weights = nn.softmax((q @ k.swapaxes(2, 3)).astype(jnp.float32) / _HEAD**0.5).astype(v.dtype)
        y = (weights @ v).swapaxes(1, 2).reshape(x.shape)
        x = x + scaled("layer_scale1", dense("attention.output.dense", width, y))
        y = nn.gelu(dense("mlp.fc1", 4 * width, nn.LayerNorm(1e-6, name="norm2")(x)), approximate=False)
        return x + scaled("layer_scale2", dense("mlp.fc2", width, y))


class DINOv2(nn.Module):
    """Image bytes to the normalised class token."""

    width: int = 384
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # unused: there are no batch statistics

    @nn.compact
    def __call__(self, images: Array, mask: Array | None = None) -> Array:
        name, zeros = "embeddings.patch_embeddings.projection", nn.initializers.zeros
        patches = nn.Conv(self.width, (_PATCH, _PATCH), _PATCH, "VALID", dtype=self.dtype, name=name)(
            normalise(images, self.dtype)
        )
        token = self.param("embeddings.cls_token", zeros, (1, 1, self.width))
        table = self.param("embeddings.position_embeddings", zeros, (1, 1 + _GRID**2, self.width))
        resample = bicubic_matrix(patches.shape[1], _GRID)
        grid = jnp.einsum("ai,bj,ijc->abc", resample, resample, table[0, 1:].reshape(_GRID, _GRID, -1))
        patches = (patches + grid[None]).reshape(len(images), -1, self.width)
        x = jnp.concatenate([jnp.tile(token + table[:, :1], (len(images), 1, 1)), patches], axis=1)
        for i in range(12):
            x = Layer(self.dtype, name=f"encoder.layer.{i}")(x)
        return nn.LayerNorm(1e-6, name="layernorm")(x[:, 0])
