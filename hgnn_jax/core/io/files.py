"""Where things are kept, and how to write them whole or not at all."""

import hashlib
import json
import ntpath
import os
import re
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import platformdirs
from etils import epath
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.core.io.buckets import bucket_errors, is_remote, uncached_store
from hgnn_jax.core.types import JsonObject, PathLike

PARTIAL_NAME = re.compile(r"\.partial-[0-9a-f]{8}-.+")  # of anything still being written; see `partial_name`
_EXTENDED = "\\\\?\\"


def _without_length_limit(path: str) -> str:
    """An absolute path of Windows, in the form that may be longer than 260 characters."""
    if path.startswith(_EXTENDED):
        return path
    return _EXTENDED + (f"UNC{path[1:]}" if path.startswith("\\\\") else path)


def cache_folder() -> Path:
    folder = Path(os.environ.get("HGNN_JAX_CACHE") or platformdirs.user_cache_dir("hgnn-jax")).expanduser()
    return Path(_without_length_limit(ntpath.abspath(folder))) if sys.platform == "win32" else folder


def output_path(path: PathLike) -> epath.Path:
    """An absolute local path or a `gs://` one, in the form Orbax takes."""
    if not is_remote(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    store = uncached_store(path)
    with bucket_errors(path):
        store.exists(os.fspath(path))  # so that a lack of access shows before any work
    return epath.Path(path)


def partial_name(name: str) -> str:
    return f".partial-{uuid.uuid4().hex[:8]}-{name}"


def write_atomically(path: PathLike, content: bytes | str | Iterable[bytes]) -> None:
    content = content.encode() if isinstance(content, str) else content
    pieces = [content] if isinstance(content, bytes) else content
    if is_remote(path):  # object stores publish an object only once it is complete
        whole = b"".join(pieces)
        with bucket_errors(path):
            epath.Path(path).write_bytes(whole)
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(partial_name(target.name))
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: object) -> str:
    def plain(item: object) -> object:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.dumps(value, indent=1, ensure_ascii=False, default=plain) + "\n"


def read_versioned(path: epath.Path, newest: int) -> JsonObject:
    """Reads a JSON object that carries a `format_version` no later than `newest`."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError, IsADirectoryError) as error:
        raise Damaged(f"{path} is damaged: it is not the JSON that hgnn-jax wrote") from error
    check_version(path, version, newest)
    return dict(content)


def check_version(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, newer than this hgnn-jax reads ({newest}); "
            "upgrade hgnn-jax"
        )


def digest(*arrays: ArrayLike) -> str:
    """A short fingerprint of the arrays' shapes and contents."""
    hasher = hashlib.sha256()
    for array in map(np.asarray, arrays):
        hasher.update(repr(array.shape).encode())
        if array.dtype.kind in "OUS":
            hasher.update("\0".join(map(str, array.ravel().tolist())).encode(errors="surrogateescape"))
        else:
            hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]
