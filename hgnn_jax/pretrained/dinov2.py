"""DINOv2's vision transformer, under the names of its Hugging Face weights."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.pretrained.layers import attention, normalise, resampled_grid

_PATCH, _GRID = 14, 37


class Layer(nn.Module):
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def dense(name: str, width: int, inputs: Array) -> Array:
            return nn.Dense(width, dtype=self.dtype, name=name)(inputs)

        def scaled(name: str, update: Array) -> Array:
            return update * self.param(f"{name}.lambda1", nn.initializers.ones, (width,))[None, None]

        width, y = x.shape[-1], nn.LayerNorm(1e-6, name="norm1")(x)
        y = attention(*(dense(f"attention.attention.{part}", width, y) for part in ("query", "key", "value")))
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
        grid = resampled_grid(table[0, 1:], patches.shape[1])
        patches = (patches + grid[None]).reshape(images.shape[0], -1, self.width)
        x = jnp.concatenate([jnp.tile(token + table[:, :1], (images.shape[0], 1, 1)), patches], axis=1)
        for i in range(12):
            x = Layer(self.dtype, name=f"encoder.layer.{i}")(x)
        return nn.LayerNorm(1e-6, name="layernorm")(x[:, 0])
