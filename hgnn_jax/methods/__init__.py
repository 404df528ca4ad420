"""Each method's recipe, the papers' and ours, and what a method of your own is made of."""

from typing import TYPE_CHECKING

from hgnn_jax.core.lazy import lazy_exports
from hgnn_jax.methods.registry import ADAPTATION_METHODS, MULTITASK_METHODS
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings

if TYPE_CHECKING:
    from hgnn_jax.core.parts import static
    from hgnn_jax.methods.adaptation.aligned import Aligned
    from hgnn_jax.methods.base import Abilities, Fitted, Method
    from hgnn_jax.methods.models import Model
    from hgnn_jax.methods.problem import Problem
    from hgnn_jax.methods.trainer import Trainer

__all__ = [
    "ADAPTATION_METHODS",
    "MULTITASK_METHODS",
    "Abilities",
    "AdaptationSettings",
    "Aligned",
    "Fitted",
    "Method",
    "Model",
    "MultiTaskSettings",
    "Problem",
    "Trainer",
    "static",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "Abilities": "methods.base",
        "Aligned": "methods.adaptation.aligned",
        "Fitted": "methods.base",
        "Method": "methods.base",
        "Model": "methods.models",
        "Problem": "methods.problem",
        "Trainer": "methods.trainer",
        "static": "core.parts",
    },
)
