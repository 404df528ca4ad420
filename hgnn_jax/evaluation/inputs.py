"""Getting a data set ready for a comparison, so that every method sees the same features."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.record import Dataset, log
from hgnn_jax.estimators.labels import infer_kind
from hgnn_jax.vision.backbones import load_backbone
from hgnn_jax.vision.features import extract

IMAGE_SETTINGS = ("backbone", "weights", "image_size", "finetune", "batch_norm")


def with_kind(data: Dataset, kind: str | None = None) -> Dataset:
    """Settles whether the labels are classes or numbers, and says so if it had to be inferred."""
    if not (kind or data.kind):
        kind, reason = infer_kind(data.labels())
        log.info("treating this as %s, because %s; --kind overrides that", kind, reason)
    return dataclasses.replace(data, kind=kind or data.kind)


def settings_for(data: Dataset, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator settings that apply to this data: images need a backbone, and tables take none."""
    if data.is_images:
        return {"backbone": "resnet50", **settings}
    if settings.get("finetune") or settings.get("backbone"):
        raise InputError(f"{data.origin} holds no images, so --backbone and --finetune do not apply")
    return {k: v for k, v in settings.items() if k not in IMAGE_SETTINGS}


def frozen_features(data: Dataset, settings: Mapping[str, Any]) -> Dataset:
    """Images replaced by the pretrained backbone's features; other data as they are."""
    settings = settings_for(data, settings)
    if not data.is_images:
        return data
    backbone = load_backbone(settings["backbone"], settings.get("weights"), settings.get("image_size", 224))
    return dataclasses.replace(data, x=extract(backbone, data.x))


def frozen_settings(data: Dataset, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings under which `frozen_features(data)` gives the model that `data` would."""
    plain = {k: v for k, v in settings.items() if k not in IMAGE_SETTINGS}
    return plain | {"scaling": "rows"} if data.is_images and plain.get("scaling", "auto") == "auto" else plain


def for_estimators(data: Dataset, settings: Mapping[str, Any]) -> tuple[Dataset, dict[str, Any]]:
    """Features computed once for all fits, unless the fits are to tune the backbone themselves."""
    if settings.get("finetune"):
        return data, settings_for(data, settings)
    return frozen_features(data, settings), frozen_settings(data, settings)
