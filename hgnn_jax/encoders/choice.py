"""Which encoder the settings ask for."""

import dataclasses
import os

import flax.linen as nn

from hgnn_jax.core.choices import BackboneName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.settings import changed_settings
from hgnn_jax.data.matrices import stays_sparse
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.images import Images
from hgnn_jax.encoders.networks import Network
from hgnn_jax.encoders.settings import DEFAULT_BACKBONE, EncoderSettings
from hgnn_jax.encoders.sparse import SparseEncoder
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.encoders.table.inputs import are_image_paths
from hgnn_jax.encoders.tuning import Tunable
from hgnn_jax.schema.schema import marks_of


def backbone_for(settings: EncoderSettings, X: object) -> BackboneName | None:
    """The backbone that was named; or the default one, if `X` has the paths of images."""
    takes_default = settings.backbone is None and settings.encoder is None and are_image_paths(X)
    return DEFAULT_BACKBONE if takes_default else settings.backbone


def choose_encoder(settings: EncoderSettings, X: object = None, seed: int = 0) -> Encoder:
    """The encoder for `X`, not yet fitted."""
    settings = dataclasses.replace(settings, backbone=backbone_for(settings, X))
    encoder = Network(settings.encoder, seed) if isinstance(settings.encoder, nn.Module) else settings.encoder
    if encoder is None and settings.backbone is not None:
        encoder = Images(
            settings.backbone, settings.image_size, settings.weights, preprocessing=settings.preprocessing
        )
    elif encoder is None:
        encoder = SparseEncoder() if stays_sparse(X) else TableEncoder()
    elif not isinstance(encoder, Encoder):
        raise InputError(
            f"encoder must be a linen module, or an instance of hgnn_jax.encoders.Encoder, not {encoder!r}"
        )
    elif settings.backbone is not None:
        raise InputError("give either an encoder or a backbone, not both")
    if settings.finetune and not isinstance(encoder, Tunable):
        raise InputError("fine-tuning needs images and a backbone")
    if settings.finetune_steps and not (settings.finetune and getattr(encoder, "is_pretrained", False)):
        raise InputError("finetune_steps needs finetune, and a pretrained backbone")
    given = changed_settings(settings)
    if settings.backbone is None and (unused := given & {"weights", "image_size", "preprocessing"}):
        raise InputError(f"{' and '.join(sorted(unused))}: only for images, with a backbone")
    if "batch_norm" in given and not (settings.finetune or isinstance(encoder, Network)):
        raise InputError("batch_norm needs finetune")
    if not (for_tables := given & {"column_types", "missing", "text_encoder", "time", "subject"}):
        return encoder
    if not isinstance(encoder, TableEncoder):
        raise InputError(f"{' and '.join(sorted(for_tables))}: only for a table, or for sentences")
    if not isinstance(settings.text_encoder, str | os.PathLike | None):
        raise InputError(f"text_encoder must be a name or a folder, not {settings.text_encoder!r}")
    text_encoder = settings.text_encoder and os.fspath(settings.text_encoder)
    return dataclasses.replace(
        encoder,
        column_types=settings.column_types,
        missing=marks_of(settings.missing),
        text_encoder=text_encoder,
    )


def is_automatic(encoder: object) -> bool:
    """Whether it is one that the data choose. The commands pass it, so that all their splits agree."""
    return isinstance(encoder, TableEncoder | SparseEncoder)
