"""ResNet-18 and ResNet-50, as in timm and torchvision."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array
from jax.typing import DTypeLike

from hgnn_jax.core.types import Params
from hgnn_jax.pretrained import winograd
from hgnn_jax.pretrained.layers import BatchNorm, conv, normalise

_WIDEST_FOR_WINOGRAD = 256  # past it the maps are so small that reading the larger kernels costs more


def with_matrices(variables: Params) -> Params:
    """Frozen variables, plus the matrices by which a CPU convolves a fifth sooner than XLA would."""
    matrices = {}
    for (*path, _), kernel in traverse_util.flatten_dict(variables["params"]).items():
        if kernel.shape[:2] == (1, 1):
            matrices[tuple(path)] = kernel[0, 0]
        elif kernel.shape[:2] == (3, 3) and kernel.shape[3] <= _WIDEST_FOR_WINOGRAD:
            matrices[tuple(path)] = winograd.transformed(np.asarray(kernel))
    return {**variables, "matrices": traverse_util.unflatten_dict(matrices)}


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool
    dtype: DTypeLike
    axis_name: str | None

    def _convolved(self, x: Array, name: str, width: int, size: int, stride: int) -> Array:
        matrix: Array | None = self.get_variable("matrices", name)
        if matrix is not None and size == 1:
            x = x[:, ::stride, ::stride]
            return (x.reshape(-1, x.shape[3]) @ matrix).reshape(*x.shape[:3], width)
        if matrix is not None and stride == 1:
            return winograd.convolve(x, matrix)
        return conv(name, width, size, self.dtype, stride)(x)

    @nn.compact
    def __call__(self, x: Array, mask: Array | None) -> Array:
        plan = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            plan = [(self.width, 1, 1), plan[0], (4 * self.width, 1, 1)]
        y = x
        for i, (width, size, stride) in enumerate(plan, 1):
            y = self._convolved(y if i == 1 else nn.relu(y), f"conv{i}", width, size, stride)
            y = BatchNorm(self.axis_name, name=f"bn{i}")(y, mask)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = self._convolved(x, "downsample.0", y.shape[-1], 1, self.stride)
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
