"""Inputs and labels into numbers: columns, images, scaling, and an encoder of your own."""

from typing import TYPE_CHECKING

from hgnn_jax.core.lazy import lazy_exports

if TYPE_CHECKING:
    from hgnn_jax.core.parts import static
    from hgnn_jax.encoders.base import Encoder
    from hgnn_jax.encoders.targets import Classes, Target, Values

__all__ = ["Classes", "Encoder", "Target", "Values", "static"]
__getattr__ = lazy_exports(
    __name__,
    {
        "Classes": "encoders.targets",
        "Encoder": "encoders.base",
        "Target": "encoders.targets",
        "Values": "encoders.targets",
        "static": "core.parts",
    },
)
