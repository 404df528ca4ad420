"""ResNet-18 and ResNet-50, as in timm and torchvision."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.pretrained.layers import BatchNorm, conv, normalise


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool
    dtype: DTypeLike
    axis_name: str | None

    @nn.compact
    def __call__(self, x: Array, mask: Array | None) -> Array:
        plan = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            plan = [(self.width, 1, 1), plan[0], (4 * self.width, 1, 1)]
        y = x
        for i, (width, size, stride) in enumerate(plan, 1):
            y = conv(f"conv{i}", width, size, self.dtype, stride)(y if i == 1 else nn.relu(y))
            y = BatchNorm(self.axis_name, name=f"bn{i}")(y, mask)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = conv("downsample.0", y.shape[-1], 1, self.dtype, self.stride)(x)
            x = BatchNorm(self.axis_name, name="downsample.1")(x, mask)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Image bytes to pooled features. A `mask` of the real rows switches on training statistics."""

    depths: tuple[int, ...] = (3, 4, 6, 3)
    bottleneck: bool = True
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(self, images: Array, mask: Array | None = None) -> Array:
        x = conv("conv1", 64, 7, self.dtype, 2)(normalise(images, self.dtype))
        x = nn.relu(BatchNorm(self.axis_name, name="bn1")(x, mask))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for i in range(depth):
                stride, name = 2 if stage and not i else 1, f"layer{stage + 1}.{i}"
                x = Block(64 << stage, stride, self.bottleneck, self.dtype, self.axis_name, name=name)(
                    x, mask
                )
        return x.astype(jnp.float32).mean((1, 2))
