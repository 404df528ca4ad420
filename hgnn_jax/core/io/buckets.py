"""Data in a Cloud Storage bucket. Readers get a temporary copy of what it holds at that moment."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from etils.epath.backend import fsspec_backend

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import PathLike

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_SCHEME = "gs://"


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def uncached_store(path: PathLike) -> "AbstractFileSystem":
    """The client that `epath` uses for this address, told to keep no listings: others change a bucket too."""
    if not os.fspath(path).startswith(_SCHEME):
        raise InputError(f"{path}: of addresses, only {_SCHEME} is supported; use a local path")
    if importlib.util.find_spec("gcsfs") is None:
        raise InputError(f"{path} is in a bucket, which needs gcsfs: pip install gcsfs")
    with bucket_errors(path):
        store = fsspec_backend.fs(path)
    store.dircache.use_listings_cache = False
    store.invalidate_cache()
    return store


@contextlib.contextmanager
def bucket_errors(path: PathLike) -> Iterator[None]:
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
def _download(store: "AbstractFileSystem", names: tuple[str, ...], version: str) -> Path:
    """A folder for each version, kept as long as the process: an earlier read's images are decoded later."""
    folder = Path(_copies().name, version)
    store.get(list(names), [str(folder / name) for name in names])
    return folder


def _copy(address: str) -> Path:
    store, name = uncached_store(address), address.removeprefix(_SCHEME).rstrip("/")
    with bucket_errors(address):
        found, parent = store.find(name, detail=True), name.rpartition("/")[0]
        if not found and "/" in parent and store.isfile(parent):  # it ends in a file's sheet or domain
            found = {parent: store.info(parent)}
        names = tuple(each for each in found if not each.endswith("/") and ".." not in each.split("/"))
        if names:
            return _download(store, names, hashlib.sha256(repr(found).encode()).hexdigest()[:16]) / name
    raise InputError(f"{address}: no such object or folder")


def local_path(name: PathLike) -> Path:
    """The local file or folder of this name; for an address, a copy of what it names."""
    return _copy(os.fspath(name)) if is_remote(name) else Path(name).expanduser()


def with_addresses(text: str) -> str:
    """The text, with the address of each copy in place of its path."""
    if not _copies.cache_info().currsize:
        return text
    return re.sub(re.escape(_copies().name + os.sep) + r"[0-9a-f]{16}.", _SCHEME, text)
