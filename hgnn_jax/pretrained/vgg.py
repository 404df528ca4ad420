"""VGG-19 up to fc7, under timm's names."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.pretrained.layers import conv, normalise


class VGG19(nn.Module):
    """Image bytes of 224×224 to fc7's 4,096 activations, after its ReLU."""

    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # unused: there are no batch statistics

    @nn.compact
    def __call__(self, images: Array, mask: Array | None = None) -> Array:
        x, index = normalise(images, self.dtype), 0
        for width, depth in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
            for _ in range(depth):
                x = nn.relu(conv(f"features.{index}", width, 3, self.dtype, bias=True)(x))
                index += 2
            x = nn.max_pool(x, (2, 2), (2, 2))
            index += 1
        for name in ("pre_logits.fc1", "pre_logits.fc2"):  # timm stores both as convolutions
            x = nn.relu(nn.Conv(4096, x.shape[1:3], padding="VALID", dtype=self.dtype, name=name)(x))
        return x.reshape(len(x), -1).astype(jnp.float32)
