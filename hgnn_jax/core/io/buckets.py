"""Data in a Cloud Storage bucket. Readers get a temporary copy, which lasts as long as the process."""

import contextlib
import functools
import importlib.util
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import PathLike

_SCHEME = "gs://"


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def check_remote(path: PathLike) -> None:
    if not os.fspath(path).startswith(_SCHEME):
        raise InputError(f"{path}: of addresses, only {_SCHEME} is supported; use a local path")
    if importlib.util.find_spec("gcsfs") is None:
        raise InputError(f"{path} is in a bucket, which needs gcsfs: pip install gcsfs")


@contextlib.contextmanager
def reaching(path: PathLike) -> Iterator[None]:
    """Puts a failure of the store into words. Its client raises many kinds."""
    try:
        yield
    except Exception as error:
        cause = (
            "no such bucket" if isinstance(error, FileNotFoundError) else " ".join(str(error).split())[:200]
        )
        raise InputError(
            f"cannot use {path} ({cause}); check the name, and that this machine's account has access"
        ) from error


@functools.cache
def _copies() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="hgnn-jax-")


@functools.cache
def _copy(address: str) -> Path:
    import fsspec

    check_remote(address)
    with reaching(address):
        store, name = fsspec.url_to_fs(address)
        # A name may end in the sheet or the domain of a file.
        names = store.find(name) or [
            each for each in [name.rpartition("/")[0]] if "/" in each and store.isfile(each)
        ]
        names = [each for each in names if not each.endswith("/") and ".." not in each.split("/")]
        store.get(names, [os.path.join(_copies().name, each) for each in names])
    if not names:
        raise InputError(f"{address}: no such object or folder")
    return Path(_copies().name, name)


def local_path(name: PathLike) -> Path:
    """The local file or folder of this name; for an address, a copy of what it names."""
    return _copy(os.fspath(name)) if is_remote(name) else Path(name).expanduser()


def with_addresses(text: str) -> str:
    """The text, with the address of each copy in place of its path."""
    return text.replace(_copies().name + os.sep, _SCHEME) if _copies.cache_info().currsize else text
