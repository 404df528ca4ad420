"""The settings that say how inputs become numbers. Importing this loads no JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hgnn_jax.core.choices import BackboneName, Preprocessing, ScalingName
from hgnn_jax.core.defaults import IMAGE_SIZE
from hgnn_jax.core.settings import setting
from hgnn_jax.core.types import PathLike

if TYPE_CHECKING:
    import flax.linen as nn

    from hgnn_jax.encoders.base import Encoder

DEFAULT_BACKBONE: BackboneName = "siglip-base"


@dataclass(kw_only=True, eq=False)
class ImageSettings:
    backbone: BackboneName | None = setting(None, "the pretrained network, if the inputs are image files")
    weights: PathLike | None = setting(
        None, "a folder with the backbone's model.safetensors, in place of the model hub's", "DIR"
    )
    image_size: int = setting(IMAGE_SIZE, "the side of the crop that the backbone sees", "PIXELS")
    preprocessing: Preprocessing = setting(
        "standard",
        "how images are scaled and cropped: alike for all backbones but SigLIP, or as each one's makers do",
    )
    finetune: bool = setting(False, "train the backbone too, which is slow on a CPU")
    finetune_steps: int | None = setting(
        None, "with finetune: first train on the frozen backbone, then end to end for this many steps", "N"
    )
    batch_norm: Literal["frozen", "batch"] = setting(
        "frozen", "whose statistics fine-tuning uses: the pretrained ones, or each batch's"
    )


@dataclass(kw_only=True, eq=False)
class EncoderSettings(ImageSettings):
    scaling: ScalingName = setting("auto", "rows suits deep features and counts, columns suits mixed units")
    column_types: Mapping[str, str] | None = setting(
        None, "by column, a type in place of the guess: number, category, date, text, id, or mixed"
    )
    time: str | int | None = setting(
        "auto", "the column that orders the rows in time, or none", "COLUMN", none_is_default=False
    )
    subject: str | int | None = setting(
        "auto",
        "the column with an id that repeats, such as a patient's, or none",
        "COLUMN",
        none_is_default=False,
    )
    missing: Sequence[str | float] | None = setting(
        None, "your own marks for a gap, in the columns and the labels, such as -200 or n.d."
    )
    sentinels: Literal["auto", "none"] = setting(
        "auto", "whether a label such as -999, far from the others, is taken to mark a missing one"
    )
    label_scale: Literal["auto", "linear", "sqrt", "log"] = setting(
        "auto", "the scale on which numbers are learnt; auto is linear in the papers' methods"
    )
    text_encoder: str | None = setting(
        None,
        "for sentences, in place of n-grams: minilm, or a BERT's folder or name on the model hub",
        "NAME",
    )
    encoder: "nn.Module | Encoder | None" = setting(
        None, "a linen module to train with the model, or an hgnn_jax.encoders.Encoder of your own"
    )
