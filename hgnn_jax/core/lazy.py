"""Exports that are imported on first use, so that `hgnn-jax --help` does not wait for JAX."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """Pauses the garbage collector, which takes a fifth of a large import to find that nothing is garbage."""
    if not gc.isenabled() or gc.get_freeze_count():  # the program manages it by itself
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # together these make all objects old, without a walk over them
        gc.enable()


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` gives the module under `hgnn_jax` that defines each name."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if (home := f"hgnn_jax.{homes[name]}") not in sys.modules:
            with quick_imports():
                import_module(home)
        return getattr(import_module(home), name)

    return find
