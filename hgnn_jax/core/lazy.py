"""Exports that are imported on first use, so that `hgnn-jax --help` does not wait for JAX."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` gives the module under `hgnn_jax` that defines each name."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"hgnn_jax.{homes[name]}"), name)

    return find
