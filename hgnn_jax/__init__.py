"""HGNN multi-task learning and RADA domain adaptation in JAX and Flax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hgnn_jax.data.errors import InputError
    from hgnn_jax.estimators.adapter import DomainAdapter
    from hgnn_jax.estimators.loading import load
    from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor

__version__ = "0.1.0"
__all__ = ["DomainAdapter", "InputError", "MultiTaskClassifier", "MultiTaskRegressor", "load"]

_HOMES = {
    "DomainAdapter": "estimators.adapter",
    "InputError": "data.errors",
    "MultiTaskClassifier": "estimators.multitask",
    "MultiTaskRegressor": "estimators.multitask",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `hgnn-jax --help` does not wait for JAX.
    if name not in _HOMES:
        raise AttributeError(f"module 'hgnn_jax' has no attribute {name!r}")
    return getattr(import_module(f"hgnn_jax.{_HOMES[name]}"), name)
