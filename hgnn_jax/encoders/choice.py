"""Which encoder the settings ask for."""

from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.columns import Columns
from hgnn_jax.encoders.images import Images
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.tuning import Tunable


def choose_encoder(settings: EncoderSettings) -> Encoder:
    """The encoder, not yet fitted."""
    encoder = settings.encoder
    if encoder is None:
        backbone = settings.backbone
        encoder = Columns() if backbone is None else Images(backbone, settings.image_size, settings.weights)
    elif not isinstance(encoder, Encoder):
        raise InputError(f"encoder must be an instance of hgnn_jax.encoders.Encoder, not {encoder!r}")
    elif settings.backbone is not None:
        raise InputError("give either an encoder or a backbone, not both")
    if settings.finetune and not isinstance(encoder, Tunable):
        raise InputError("fine-tuning needs images and a backbone")
    return encoder
