"""BERT, under the names of its Hugging Face weights."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

# From the tokens' outputs and their mask, under sentence-transformers' names. Lengths are normalised later.
POOLINGS: dict[str, Callable[[Array, Array], Array]] = {
    "mean": lambda x, mask: (x * mask).sum(1),
    "mean_sqrt_len_tokens": lambda x, mask: (x * mask).sum(1),
    "weightedmean": lambda x, mask: (x * mask * mask.cumsum(1)).sum(1),
    "max": lambda x, mask: jnp.where(mask, x, -jnp.inf).max(1),
    "cls": lambda x, mask: x[:, 0],
    "lasttoken": lambda x, mask: jnp.take_along_axis(x, mask.sum(1, keepdims=True) - 1, axis=1)[:, 0],
}


class Layer(nn.Module):
    heads: int
    inner_width: int
    epsilon: float

    @nn.compact
    def __call__(self, x: Array, mask: Array) -> Array:
        def added(name: str, residual: Array, update: Array) -> Array:
            update = nn.Dense(width, name=f"{name}.dense")(update)
            return nn.LayerNorm(self.epsilon, name=f"{name}.LayerNorm")(residual + update)

        rows, tokens, width = x.shape
        q, k, v = (
            nn.Dense(width, name=f"attention.self.{part}")(x).reshape(rows, tokens, self.heads, -1)
            for part in ("query", "key", "value")
        )
        attended = nn.dot_product_attention(q, k, v, mask=mask[:, None, None, :])
        x = added("attention.output", x, attended.reshape(x.shape))
        inner = nn.gelu(nn.Dense(self.inner_width, name="intermediate.dense")(x), approximate=False)
        return added("output", x, inner)


class Bert(nn.Module):
    """Tokens `[rows, length]`, and a mask of the real ones, to an embedding of length 1 for each row."""

    vocabulary: int
    positions: int
    segments: int
    width: int
    layers: int
    heads: int
    inner_width: int
    epsilon: float
    pooling: str = "mean"  # one of `POOLINGS`

    @nn.compact
    def __call__(self, tokens: Array, mask: Array) -> Array:
        def embedded(name: str, size: int, indices: Array) -> Array:
            return nn.Embed(size, self.width, name=f"embeddings.{name}_embeddings")(indices)

        places = jnp.arange(tokens.shape[1])[None]
        x = embedded("word", self.vocabulary, tokens) + embedded("position", self.positions, places)
        x += embedded("token_type", self.segments, jnp.zeros_like(places))
        x = nn.LayerNorm(self.epsilon, name="embeddings.LayerNorm")(x)
        for i in range(self.layers):
            x = Layer(self.heads, self.inner_width, self.epsilon, name=f"encoder.layer.{i}")(x, mask)
        pooled = POOLINGS[self.pooling](x, mask[..., None])
        return pooled / jnp.maximum(jnp.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
