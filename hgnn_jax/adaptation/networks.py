"""The feature extractor, the label predictor and the three kinds of domain discriminator."""

import functools
from typing import Any

import flax.linen as nn
import jax
from jax import Array

METHODS = ("source_only", "dann", "mada", "multiclass", "rada")
_dense = functools.partial(nn.Dense, kernel_init=nn.initializers.lecun_uniform())


class Discriminator(nn.Module):
    """Shared hidden layers, then one logit for each branch: 1 for DANN, one per class for RADA."""

    branches: int
    widths: tuple[int, ...] = (512,)

    @nn.compact
    def __call__(self, features: Array) -> Array:
        for i, width in enumerate(self.widths):
            features = nn.relu(_dense(width, name=f"hidden_{i}")(features))
        return _dense(self.branches, name="output")(features)


class PerClassDiscriminators(nn.Module):
    """MADA: a separate discriminator for each class, fed the features times that class's probability."""

    widths: tuple[int, ...] = (1024, 1024)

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
    method: str = "rada"
    bottleneck: int = 256
    width: int | None = None

    def setup(self) -> None:
        self.extractor = _dense(self.bottleneck)
        self.classifier = _dense(self.classes)
        if self.method == "mada":
            self.discriminator: Any = PerClassDiscriminators((self.width or 1024,) * 2)
        elif self.method != "source_only":
            branches = 1 if self.method == "dann" else self.classes
            self.discriminator = Discriminator(branches, (self.width or 512,))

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


def adapted_features(params: Any, x: Array) -> Array:
    return nn.relu(x @ params["extractor"]["kernel"] + params["extractor"]["bias"][None])


def class_probabilities(params: Any, x: Array) -> Array:
    classifier = params["classifier"]
    return nn.softmax(adapted_features(params, x) @ classifier["kernel"] + classifier["bias"][None])
