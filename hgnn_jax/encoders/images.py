"""Image files into a pretrained backbone's features."""

import dataclasses
import os
from collections.abc import Sequence
from typing import ClassVar, Self, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.choices import BackboneName, Preprocessing, ScalingName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.parts import static
from hgnn_jax.core.types import Params, PathLike
from hgnn_jax.data.grey_levels import Levels
from hgnn_jax.data.images import content_digests, levels_of
from hgnn_jax.encoders.base import Encoder, Traced
from hgnn_jax.encoders.tuning import Examples, Trainable, Tunable
from hgnn_jax.pretrained.backbones import Backbone, for_training, framing_of, load_backbone
from hgnn_jax.pretrained.captions import embed_captions
from hgnn_jax.pretrained.crops import RandomCrops
from hgnn_jax.pretrained.image_features import extract
from hgnn_jax.training.placement import local_devices


def _paths(X: object, what: str = "X") -> list[str]:
    paths = np.asarray(X, object)
    if paths.ndim != 1 or not len(paths) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"this model takes images, so {what} must be image files or a list of their paths")
    return [os.fspath(path) for path in paths]


class Images(Tunable, saved_as="images"):
    """A backbone as a model remembers it. Pretrained weights are named, and fine-tuned ones kept."""

    name: BackboneName = static()
    size: int = static()
    weights: PathLike | None = static(default=None)  # None: the model hub's
    fingerprint: str = static(default="")  # of the pretrained weights, once fitted
    tuned: Params | None = None
    preprocessing: Preprocessing = static(default="standard")
    levels: Levels | None = static(default=None)  # of images with 16 or 32 bits; None in older models

    auto_scaling: ClassVar[ScalingName] = "rows"

    def for_inputs(self, inputs: Sequence[object]) -> Self:
        whats = ("the source", "the target")
        paths = [path for X, what in zip(inputs, whats, strict=False) for path in _paths(X, what)]
        return dataclasses.replace(self, levels=levels_of(paths, self.levels))

    def fit(self, X: object, what: str = "X") -> Self:
        weights = None if self.weights is None else os.path.abspath(os.path.expanduser(self.weights))
        fingerprint = load_backbone(self.name, weights, self.size).fingerprint
        levels = levels_of(_paths(X, what), self.levels)
        return dataclasses.replace(self, weights=weights, fingerprint=fingerprint, levels=levels)

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        paths = _paths(X, what)
        levels = None if self.levels is None else levels_of(paths, self.levels)  # training may have had none
        return extract(dataclasses.replace(self._backbone(), levels=levels), paths, cache=self.tuned is None)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray | None:
        return embed_captions(self.name, self.weights, texts)

    def describe(self) -> str:
        framing = framing_of(self.name, self.preprocessing)
        side, method = framing.shorter_side(self.size), framing.resampling.name.lower()
        kinds = {"I": "whole numbers", "F": "floats"}
        levels = (
            f"; deeper {kinds[k]} from {low:g} to {high:g}" for k, (low, high) in (self.levels or {}).items()
        )
        shown = f"the central {self.size} pixels of a shorter side of {side}"
        if framing.squeezes:
            shown = f"the whole picture, squeezed to {self.size} by {self.size} pixels"
        return f"uint8 RGB: {shown} ({method})" + "".join(levels)

    def traced(self, features: int) -> Traced:
        backbone = self._backbone()

        def apply(images: Array) -> Array:
            return cast(Array, backbone.module.apply(backbone.variables, images))

        return Traced((self.size, self.size, 3), jnp.uint8, apply)

    def with_weights(self, path: PathLike) -> Self:
        return dataclasses.replace(self, weights=os.fspath(path))

    def weights_digest(self) -> str:
        return self.fingerprint

    def examples(self, X: object) -> Examples:
        paths = _paths(X)
        return Examples(np.array(paths, object), np.array(content_digests(paths)))

    def trainable(self) -> Trainable:
        backbone = self._backbone()
        return Trainable(for_training(backbone.module, local_devices()[0].platform), backbone.variables)

    def loader(self, items: np.ndarray, seed: int) -> RandomCrops:
        framing = framing_of(self.name, self.preprocessing)._replace(levels=self.levels)
        return RandomCrops(list(items), self.size, seed, framing)

    def with_variables(self, variables: Params) -> Self:
        return dataclasses.replace(self, tuned=variables)

    def _backbone(self) -> Backbone:
        if self.tuned is not None:
            return Backbone(self.name, self.tuned, self.size, self.preprocessing)
        backbone = load_backbone(self.name, self.weights, self.size, self.preprocessing)
        if backbone.fingerprint != self.fingerprint:
            raise InputError(
                f"these {self.name} weights are not those the model was trained with; see --weights"
            )
        return backbone


class ExtractedFeatures(Encoder, saved_as="extracted_features"):
    """Takes what `images` has made already, for many fits on the same pictures, and still reads text."""

    images: Encoder

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        return np.asarray(X)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray | None:
        return self.images.embed_texts(texts)
