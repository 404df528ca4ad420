"""HGNN multi-task learning and RADA domain adaptation in JAX and Flax."""

from typing import TYPE_CHECKING

from hgnn_jax import report as _report_package  # noqa: F401
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.lazy import lazy_exports
from hgnn_jax.core.version import __version__ as __version__

if TYPE_CHECKING:
    from hgnn_jax.commands.report import report
    from hgnn_jax.estimators.adapter import DomainAdapter, DomainRegressor
    from hgnn_jax.estimators.loading import load
    from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
    from hgnn_jax.estimators.pipelines import adapter_pipeline

__all__ = [
    "DomainAdapter",
    "DomainRegressor",
    "InputError",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "adapter_pipeline",
    "load",
    "report",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "DomainAdapter": "estimators.adapter",
        "DomainRegressor": "estimators.adapter",
        "MultiTaskClassifier": "estimators.multitask",
        "MultiTaskRegressor": "estimators.multitask",
        "adapter_pipeline": "estimators.pipelines",
        "load": "estimators.loading",
        "report": "commands.report",
    },
)


# `hgnn_jax.report` is the function. The package of that name is loaded by now, so no import binds it again.
del globals()["report"]
