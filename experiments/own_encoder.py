"""A small convolutional network of one's own, trained from scratch on the digits: source only, and RADA."""

import flax.linen as nn
from jax import Array

from experiments import common


class SmallConvNet(nn.Module):
    """The digits are 8 by 8 pixels, from 0 to 16."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = x.reshape(-1, 8, 8, 1) / 8 - 1
        x = nn.relu(nn.Conv(16, (3, 3))(x))
        return nn.relu(nn.Conv(32, (3, 3), strides=2)(x))


def experiment(run: common.Run) -> None:
    common.adaptation_table(run, defaults={"encoder": SmallConvNet()})


if __name__ == "__main__":
    parser = common.parser("own_encoder", __doc__, any_data="digits")
    common.add_adaptation(parser, ("source_only", "rada"))
    raise SystemExit(common.main(parser, experiment))
