"""The feature extractor, the label predictor and the three kinds of domain discriminator."""

import functools

import flax.linen as nn
import jax
from jax import Array

from hgnn_jax.core.choices import Adversary, check_literal
from hgnn_jax.core.defaults import BOTTLENECK

DISCRIMINATOR_WIDTH = 512  # RADA's, from a second-hand summary of the paper's set-up
MADA_WIDTH = 1024  # of both hidden layers, as RADA's paper gives it
_dense = functools.partial(nn.Dense, kernel_init=nn.initializers.lecun_uniform())


class Discriminator(nn.Module):
    """Shared hidden layers, then one logit for each branch: 1 for DANN, one per class for RADA."""

    branches: int
    widths: tuple[int, ...] = (DISCRIMINATOR_WIDTH,)

    @nn.compact
    def __call__(self, features: Array) -> Array:
        for i, width in enumerate(self.widths):
            features = nn.relu(_dense(width, name=f"hidden_{i}")(features))
        return _dense(self.branches, name="output")(features)


class PerClassDiscriminators(nn.Module):
    """MADA: a separate discriminator for each class, fed the features times that class's probability."""

    widths: tuple[int, ...] = (MADA_WIDTH, MADA_WIDTH)

    @nn.compact
    def __call__(self, features: Array, probabilities: Array) -> Array:
        separate = nn.vmap(Discriminator, variable_axes={"params": 0}, split_rngs={"params": True})
        weighted = jax.lax.stop_gradient(probabilities).T[:, :, None] * features[None]
        return separate(1, self.widths, name="classes")(weighted)[..., 0].T


class AdaptationNetwork(nn.Module):
    """`G_f` (a ReLU bottleneck), `G_y` (linear), and the `G_d` that `method` calls for.

    `width` is the discriminator's: 512 by default, and 1,024 twice over for MADA.
    """

    classes: int
    method: Adversary = "rada"
    bottleneck: int = BOTTLENECK
    width: int | None = None

    def __post_init__(self) -> None:
        check_literal("method", self.method, Adversary)
        super().__post_init__()

    def setup(self) -> None:
        self.extractor = _dense(self.bottleneck)
        self.classifier = _dense(self.classes)
        if self.method == "mada":
            self.discriminator: nn.Module = PerClassDiscriminators((self.width or MADA_WIDTH,) * 2)
        elif self.method != "source_only":
            branches = 1 if self.method == "dann" else self.classes
            self.discriminator = Discriminator(branches, (self.width or DISCRIMINATOR_WIDTH,))

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The features and the class logits of `x` `[rows, columns]`."""
        features = nn.relu(self.extractor(x))
        logits = self.classifier(features)
        if self.is_initializing() and self.method != "source_only":
            self.discriminate(features, nn.softmax(logits))
        return features, logits

    def discriminate(self, features: Array, probabilities: Array) -> Array:
        """Domain logits `[rows, branches]`."""
        if self.method == "mada":
            return self.discriminator(features, probabilities)
        return self.discriminator(features)
