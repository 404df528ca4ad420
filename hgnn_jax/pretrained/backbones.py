"""The backbones by name, and their pretrained weights from the model hub or a folder."""

import dataclasses
import functools
import os
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from PIL import Image

from hgnn_jax.core.choices import BackboneName, Preprocessing, check_literal
from hgnn_jax.core.collectives import AXIS
from hgnn_jax.core.defaults import IMAGE_SIZE
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.notes import log
from hgnn_jax.core.types import Params, PathLike
from hgnn_jax.data.grey_levels import Levels
from hgnn_jax.data.images import STANDARD, Framing
from hgnn_jax.pretrained.dinov2 import DINOv2
from hgnn_jax.pretrained.hub import hub_file, redownloading
from hgnn_jax.pretrained.resnet import ResNet
from hgnn_jax.pretrained.siglip import SiglipImages, SiglipTexts
from hgnn_jax.pretrained.torch_weights import read_torch_weights
from hgnn_jax.pretrained.vgg import VGG19

_WEIGHTS = "model.safetensors"


class Published(NamedTuple):
    """A backbone as its makers publish it."""

    module: nn.Module
    repository: str  # on the model hub
    megabytes: int  # of its weights
    framing: Framing  # from its configuration
    text_module: nn.Module | None = None  # embeds texts in the space of the features


_A1, _TORCHVISION = Framing(Fraction("0.95")), Framing(resampling=Image.Resampling.BILINEAR)
_WHOLE = Framing(Fraction(1), squeezes=True)
BACKBONES: dict[BackboneName, Published] = {
    "siglip-base": Published(SiglipImages(), "google/siglip-base-patch16-224", 813, _WHOLE, SiglipTexts()),
    "resnet18": Published(ResNet((2, 2, 2, 2), bottleneck=False), "timm/resnet18.a1_in1k", 47, _A1),
    "resnet50": Published(ResNet(), "timm/resnet50.a1_in1k", 102, _A1),
    "resnet50-tv": Published(ResNet(), "timm/resnet50.tv_in1k", 102, _TORCHVISION),
    "vgg19": Published(VGG19(), "timm/vgg19.tv_in1k", 575, _TORCHVISION),
    "dinov2-small": Published(DINOv2(384), "facebook/dinov2-small", 88, Framing(rounds_down=True)),
    "dinov2-base": Published(DINOv2(768), "facebook/dinov2-base", 346, Framing(rounds_down=True)),
}


def framing_of(name: BackboneName, preprocessing: Preprocessing) -> Framing:
    """The backbone's framing. The standard one is for those that were trained on crops."""
    published = BACKBONES[name].framing
    return published if preprocessing == "published" or published.squeezes else STANDARD


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    name: BackboneName
    variables: Params  # `params`, and `batch_stats` where there are any
    size: int = IMAGE_SIZE
    preprocessing: Preprocessing = "standard"
    levels: Levels | None = None  # of images with more than 8 bits

    @property
    def framing(self) -> Framing:
        return framing_of(self.name, self.preprocessing)._replace(levels=self.levels)

    @property
    def module(self) -> nn.Module:
        return BACKBONES[self.name].module

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(*jax.tree.leaves(self.variables))


def for_training(module: nn.Module, platform: str) -> nn.Module:
    """The module for use under the loop: bfloat16 on accelerators, with float32 weights everywhere."""
    return module.clone(dtype=jnp.float32 if platform == "cpu" else jnp.bfloat16, axis_name=AXIS)


def published_file(name: BackboneName, weights: PathLike | None, file_name: str = _WEIGHTS) -> Path:
    """One of the backbone's files: from `weights`, which is a folder or its weights file, or from the hub."""
    published = BACKBONES[name]
    repository = published.repository
    if weights is not None:
        given = Path(weights).expanduser()
        beside = given if file_name == _WEIGHTS or given.is_dir() else given.with_name(file_name)
        for file in (beside, given / file_name, given / name / file_name):
            if file.is_file():
                return file
        raise InputError(f"{given} holds no {file_name}; take it from {repository} on the model hub")
    try:
        if file_name == _WEIGHTS and hub_file(repository, file_name, download=False) is None:
            log.warning("downloading %s (%d MB) from %s, once", name, published.megabytes, repository)
        if (found := hub_file(repository, file_name)) is None:
            raise ConnectionError("no such file")
    except ConnectionError as error:
        raise InputError(
            f"could not download the weights {repository} ({error}); put that model's "
            f"{file_name} in a folder and give it with --weights"
        ) from error
    return found


@functools.cache
def variable_shapes(module: nn.Module) -> Params:
    return jax.eval_shape(module.init, jax.random.key(0), jax.ShapeDtypeStruct((1, 224, 224, 3), jnp.uint8))


@functools.lru_cache(maxsize=1)
def _read(name: BackboneName, file: Path, modified: int) -> Params:
    from safetensors import SafetensorError

    try:
        return read_torch_weights(file, variable_shapes(BACKBONES[name].module))
    except SafetensorError as error:
        raise InputError(f"{file} does not hold the weights of {name}: {error}") from error


def load_backbone(
    name: BackboneName,
    weights: PathLike | None = None,
    size: int = IMAGE_SIZE,
    preprocessing: Preprocessing = "standard",
) -> Backbone:
    """The backbone with its `weights`: a safetensors file, a folder with one, or by default the hub's."""
    check_literal("backbone", name, BackboneName)
    if not 32 <= size <= 1024 or (name == "vgg19" and size != 224):
        raise InputError(f"the image size must be from 32 to 1024, and 224 for vgg19, not {size}")
    file = published_file(name, weights)
    try:
        return Backbone(name, _read(name, file, os.stat(file).st_mtime_ns), size, preprocessing)
    except InputError as error:
        if weights is not None:
            raise
        raise InputError(f"{error}. {redownloading(file)}") from error
