"""Getting a data set ready for the estimators. Only here do the commands ask whether it holds images."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias, TypeVar

import flax.linen as nn
import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, UnusedSettings, listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.settings import changed_settings, checked, declared
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.images import levels_of, thumbnail
from hgnn_jax.data.matrices import stays_sparse
from hgnn_jax.encoders.choice import choose_encoder
from hgnn_jax.encoders.images import ExtractedFeatures, Images
from hgnn_jax.encoders.settings import DEFAULT_BACKBONE, EncoderSettings, ImageSettings
from hgnn_jax.encoders.sparse import SparseEncoder
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.pretrained.backbones import BACKBONES
from hgnn_jax.schema.labels import are_continuous, infer_kind

Given: TypeAlias = Mapping[str, object]  # the settings that someone gave, by name; the rest are defaults
UNCALIBRATED = {"calibration": "none"}  # for a model that is only scored

T = TypeVar("T")


class Prepared(NamedTuple):
    """Data, and the settings with which an estimator takes them."""

    data: Dataset
    given: Given

    @property
    def encoding(self) -> EncoderSettings:
        names = declared(EncoderSettings)
        given = {name: value for name, value in self.given.items() if name in names}
        return checked(EncoderSettings, EncoderSettings(**given))  # type: ignore[arg-type]


def _kind_of_several(data: Dataset) -> tuple[Kind, str]:
    found: dict[Kind, tuple[str, str]] = {}
    for i, name in enumerate(data.schema.labels):
        if not len(own := data.one_label(i)[1]):
            raise InputError(f"{data.origin}: label {name!r} is empty in every row")
        kind, reason = infer_kind(own.labels())
        found.setdefault(kind, (name, reason))
    if len(found) > 1:
        raise InputError(
            f"{data.origin}: label {found['classification'][0]!r} looks like classes and "
            f"{found['regression'][0]!r} like numbers; give --kind for both, or train a model for each"
        )
    return kind, "in {!r} {}".format(*found[kind])


def with_label_type(data: Dataset) -> Dataset:
    """`data`, with the type that its `kind` means for the label columns of its schema."""
    label_type = "number" if data.kind == "regression" else "category"
    typed = (dataclasses.replace(data.schema[name], type=label_type) for name in data.schema.labels)
    return dataclasses.replace(data, schema=data.schema.updated(typed))


def with_kind(data: Dataset, kind: Kind | None = None) -> Dataset:
    """Settles whether the labels are classes or numbers, and says so if it had to be inferred."""
    if not (kind or data.kind):
        y = data.labels()
        kind, reason = infer_kind(y[pd.notna(y)]) if y.ndim == 1 else _kind_of_several(data)
        log.info("treating this as %s, because %s; --kind overrides that", kind, reason)
    data = with_label_type(dataclasses.replace(data, kind=kind or data.kind))
    if data.kind == "classification" and data.y is not None and are_continuous(data.y):
        as_text = np.where(pd.isna(data.y), data.y, data.y.astype(str).astype(object))
        return dataclasses.replace(data, y=as_text)  # the user has said that they are classes
    return data


def check_alike(source: Dataset, target: Dataset) -> None:
    if source.is_images != target.is_images:
        raise InputError(f"of {source.origin} and {target.origin}, only one holds images")


def check_images(data: Dataset) -> None:
    if not data.is_images:
        raise InputError(f"{data.origin} holds no images")


def contents(data: Dataset) -> str:
    """A sentence on what the data hold."""
    if data.is_images:
        return f"{len(data):,} images."
    if data.x.ndim > 2:
        return f"{len(data):,} arrays of shape {data.x.shape[1:]}."
    size = f"{len(data):,} rows of {data.x.shape[1]:,} feature column{'s' * (data.x.shape[1] > 1)}"
    if stays_sparse(data.x):
        return f"{size}, sparse: they are condensed into scores for the labels and main axes."
    if isinstance(data.x, pd.DataFrame):
        return f"{size}."
    return f"{size}, all numbers, with {np.isnan(data.x).sum():,} gaps."


def _without_images(given: Given) -> dict[str, object]:
    return {name: value for name, value in given.items() if name not in declared(ImageSettings)}


def as_read(data: Dataset, given: Given) -> Prepared:
    """The data with the settings of a model to be saved: a backbone for images, or a table's schema."""
    if data.is_images:
        return Prepared(data, given if "encoder" in given else {"backbone": DEFAULT_BACKBONE, **given})
    if unused := sorted(changed_settings(Prepared(data, given).encoding) & set(declared(ImageSettings))):
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in unused)
        raise InputError(f"{data.origin} holds no images, so there is no use for {flags}")
    encoder: dict[str, object] = {}  # on all the rows, so that every split takes a column in the same way
    if data.schema.is_typed and "encoder" not in given:
        encoder["encoder"] = TableEncoder(data.schema)
    elif stays_sparse(data.x):
        encoder["encoder"] = SparseEncoder()
    return Prepared(data, {**encoder, **given})


def frozen(data: Dataset, given: Given, beside: Dataset | None = None) -> Prepared:
    """Images replaced by the backbone's or the user's encoder's features, with settings for the same model.

    The images are read on one scale with any that are `beside` them.
    """
    prepared = as_read(data, given)
    if not data.is_images:
        return prepared
    settings = prepared.encoding
    encoder = choose_encoder(settings).for_inputs([each.x for each in (data, beside) if each]).fit(data.x)
    own: dict[str, object] = {"scaling": encoder.scaling_for(settings.scaling)}
    if not isinstance(encoder, Images) or BACKBONES[encoder.name].text_module is not None:
        own["encoder"] = ExtractedFeatures(encoder)
    return Prepared(
        dataclasses.replace(data, x=encoder.checked_transform(data.x)), _without_images(given) | own
    )


def for_baselines(data: Dataset, given: Given, beside: Dataset | None = None) -> Prepared:
    """The data for the baselines, which train no encoder: frozen features, or a linen module's inputs."""
    if isinstance(given.get("encoder"), nn.Module):
        data = dataclasses.replace(data, x=np.asarray(data.x).reshape(len(data), -1))
        given = {name: value for name, value in given.items() if name != "encoder"}
    return frozen(data, given, beside)


def thumbnails(data: Dataset) -> list[bytes] | None:
    """The images as small JPEGs; None for other rows."""
    if not data.is_images:
        return None
    levels = levels_of(data.x)
    return [thumbnail(path, levels) for path in data.x]


def for_many_fits(data: Dataset, given: Given) -> Prepared:
    """Features computed once for all fits, unless the fits are to tune the backbone themselves."""
    return as_read(data, given) if given.get("finetune") else frozen(data, given)


def without_unused(fit: Callable[[Given], T], given: Given) -> T:
    """`fit(given)` for one of several methods that share settings, less those that it has no use for."""
    try:
        return fit(given)
    except UnusedSettings as error:
        log.info(
            "%s does not use %s", given.get("method") or given.get("augment", "auto"), listing(error.names)
        )
        return fit({name: value for name, value in given.items() if name not in error.names})
