"""Where things are kept, and how to write them whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from etils import epath

from hgnn_jax.data.errors import InputError, listing

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"  # starts the name of anything still being written
_CLAIM_FORMAT = 1


def cache_folder() -> Path:
    return Path(os.environ.get("HGNN_JAX_CACHE") or platformdirs.user_cache_dir("hgnn-jax")).expanduser()


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def output_path(path: PathLike) -> epath.Path:
    """An absolute local path or a `gs://` one, in the form Orbax takes."""
    return epath.Path(path if is_remote(path) else os.path.abspath(os.path.expanduser(path)))


def partial_name(name: str) -> str:
    return f"{PARTIAL}{uuid.uuid4().hex[:8]}-{name}"


def write_atomically(path: PathLike, content: bytes | str) -> None:
    data = content.encode() if isinstance(content, str) else content
    if is_remote(path):  # object stores publish an object only once it is complete
        epath.Path(path).write_bytes(data)
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(partial_name(target.name))
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.dumps(value, indent=1, ensure_ascii=False, default=plain) + "\n"


def read_versioned(path: epath.Path, newest: int) -> dict[str, Any]:
    """Reads a JSON object that carries a `format_version` no later than `newest`."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: it is not the JSON that hgnn-jax wrote") from error
    check_version(path, version, newest)
    return dict(content)


def check_version(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, newer than this hgnn-jax reads ({newest}); "
            "upgrade hgnn-jax"
        )


def digest(*arrays: Any) -> str:
    """A short fingerprint of the arrays' shapes and contents."""
    hasher = hashlib.sha256()
    for array in map(np.asarray, arrays):
        hasher.update(repr(array.shape).encode())
        if array.dtype.kind in "OUS":
            hasher.update("\0".join(map(str, array.ravel().tolist())).encode(errors="surrogateescape"))
        else:
            hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]


def check_vacant(folder: epath.Path) -> None:
    """Refuses a path that holds anything but the leavings of an interrupted write."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; name a new or empty folder")
    held = sorted(p.name for p in folder.iterdir() if not p.name.startswith((PARTIAL, ".DS_Store")))
    if held:
        raise InputError(f"{folder} already holds something else ({listing(held, 3)}); name a new folder")


def claim_folder(folder: epath.Path, settings: Mapping[str, Any], write: bool = True) -> None:
    """Marks a new folder with a run's settings, or checks that a used one has the same."""
    marker, wanted = folder / "settings.json", json.loads(to_json(settings))
    if not (folder.is_dir() and marker.exists()):
        if write:
            check_vacant(folder)
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(marker, to_json({"format_version": _CLAIM_FORMAT, "settings": wanted}))
        return
    found = read_versioned(marker, _CLAIM_FORMAT).get("settings", {})
    # Only names known to both count, so that a release may add a setting and still resume older runs.
    changes = [f"{k} was {found[k]!r}, now {v!r}" for k, v in wanted.items() if found.get(k, v) != v]
    if changes or not found:
        raise InputError(
            f"{folder} holds a different run: {'; '.join(changes)[:600]}. "
            "Repeat that run exactly to continue it, or name a new folder"
        )
