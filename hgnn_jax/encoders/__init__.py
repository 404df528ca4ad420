"""Inputs and labels into numbers: columns, images, scaling, and an encoder of your own."""

from typing import TYPE_CHECKING

from hgnn_jax.core.lazy import lazy_exports

if TYPE_CHECKING:
    from hgnn_jax.core.parts import static
    from hgnn_jax.encoders.base import Encoder
    from hgnn_jax.encoders.labels.targets import Classes, Target, Values

__all__ = ["Classes", "Encoder", "Target", "Values", "static"]
__getattr__ = lazy_exports(
    __name__,
    {
        "Classes": "encoders.labels.targets",
        "Encoder": "encoders.base",
        "Target": "encoders.labels.targets",
        "Values": "encoders.labels.targets",
        "static": "core.parts",
    },
)
