"""SigLIP's image and text towers (Zhai et al., 2023), under the names of its Hugging Face weights."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.pretrained.layers import attention, resampled_grid

TOKENS = 64  # every text is padded to this length, and the padding is attended to, as in training
_PATCH, _GRID = 16, 14
_VOCABULARY = 32_000
_EPSILON = 1e-6


def _mlp(x: Array, dtype: DTypeLike) -> Array:
    width = x.shape[-1]
    inner = nn.gelu(nn.Dense(4 * width, dtype=dtype, name="mlp.fc1")(x), approximate=True)
    return nn.Dense(width, dtype=dtype, name="mlp.fc2")(inner)


class Layer(nn.Module):
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def projected(name: str, inputs: Array) -> Array:
            return nn.Dense(x.shape[-1], dtype=self.dtype, name=f"self_attn.{name}_proj")(inputs)

        y = nn.LayerNorm(_EPSILON, name="layer_norm1")(x)
        x = x + projected("out", attention(*(projected(name, y) for name in "qkv")))
        return x + _mlp(nn.LayerNorm(_EPSILON, name="layer_norm2")(x), self.dtype)


class AttentionPooling(nn.Module):
    """The tokens as one vector: what a learnt query attends to."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width, zeros = x.shape[-1], nn.initializers.zeros
        probe = jnp.tile(self.param("probe", zeros, (1, 1, width)), (x.shape[0], 1, 1))
        kernels = self.param("attention.in_proj_weight", zeros, (3 * width, width)).reshape(3, width, width)
        biases = self.param("attention.in_proj_bias", zeros, (3 * width,)).reshape(3, 1, 1, width)
        q, k, v = (inputs @ kernels[i].T + biases[i] for i, inputs in enumerate((probe, x, x)))
        x = nn.Dense(width, dtype=self.dtype, name="attention.out_proj")(attention(q, k, v))[:, 0]
        return x + _mlp(nn.LayerNorm(_EPSILON, name="layernorm")(x), self.dtype)


class SiglipImages(nn.Module):
    """Image bytes to the pooled output."""

    width: int = 768
    layers: int = 12
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # unused: there are no batch statistics

    @nn.compact
    def __call__(self, images: Array, mask: Array | None = None) -> Array:
        name = "vision_model.embeddings.patch_embedding"
        patches = nn.Conv(self.width, (_PATCH, _PATCH), _PATCH, "VALID", dtype=self.dtype, name=name)(
            (images / 127.5 - 1).astype(self.dtype)
        )
        table = nn.Embed(_GRID**2, self.width, name="vision_model.embeddings.position_embedding").embedding
        x = (patches + resampled_grid(table, patches.shape[1])[None]).reshape(images.shape[0], -1, self.width)
        for i in range(self.layers):
            x = Layer(self.dtype, name=f"vision_model.encoder.layers.{i}")(x)
        x = nn.LayerNorm(_EPSILON, name="vision_model.post_layernorm")(x)
        return AttentionPooling(self.dtype, name="vision_model.head")(x)


class SiglipTexts(nn.Module):
    """Tokens `[rows, TOKENS]` to embeddings in the space of `SiglipImages`."""

    width: int = 768
    layers: int = 12

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        x = nn.Embed(_VOCABULARY, self.width, name="text_model.embeddings.token_embedding")(tokens)
        x += nn.Embed(TOKENS, self.width, name="text_model.embeddings.position_embedding").embedding[None]
        for i in range(self.layers):
            x = Layer(name=f"text_model.encoder.layers.{i}")(x)
        last = nn.LayerNorm(_EPSILON, name="text_model.final_layer_norm")(x[:, -1])
        return nn.Dense(self.width, name="text_model.head")(last)
