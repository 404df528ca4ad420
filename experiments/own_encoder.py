"""A small convolutional network of one's own, trained from scratch on the digits: source only, and RADA."""

import flax.linen as nn
from jax import Array


class SmallConvNet(nn.Module):
    """The digits are 8 by 8 pixels, from 0 to 16."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = x.reshape(-1, 8, 8, 1) / 8 - 1
        x = nn.relu(nn.Conv(16, (3, 3))(x))
        return nn.relu(nn.Conv(32, (3, 3), strides=2)(x))
