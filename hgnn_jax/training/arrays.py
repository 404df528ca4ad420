"""Named arrays on disk through Orbax, with digests that expose damage before Orbax meets it."""

import contextlib
import errno
import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypedDict

import jax
import numpy as np
from etils import epath

from hgnn_jax.core.errors import Damaged
from hgnn_jax.core.io.files import digest, is_remote

if TYPE_CHECKING:
    from orbax.checkpoint import v1

ORBAX_UNFINISHED = r"\.orbax-checkpoint-tmp[-\d]*"  # ends a folder's name while Orbax writes it
_METADATA_BYTES = 1 << 20  # more than Orbax writes beside the arrays


class Manifest(TypedDict):
    names: list[str]  # of the arrays, in the order in which they are numbered
    files: dict[str, str]  # each file's digest


@contextlib.contextmanager
def _silenced_orbax() -> Iterator[None]:
    """Silences Orbax's log, whose failures reach the caller as exceptions anyway."""
    from absl import logging as absl_logging

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = absl_logging.get_absl_logger()
    logger.addFilter(drop)  # not a level: each thread can take its own filter off again
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _alone() -> "v1.Context":
    """A context in which this host works without waiting for the others."""
    from orbax.checkpoint import v1

    context, me = v1.Context(), jax.process_index()
    if jax.process_count() > 1:
        context.multiprocessing.primary_host = me
        context.multiprocessing.active_processes = {me}
        context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    return context


def _save(path: epath.Path, tree: dict[str, np.ndarray]) -> None:
    import orbax.checkpoint as older
    from orbax.checkpoint import v1

    if jax.process_count() == 1:
        v1.save(path, tree)
        return
    # The v1 `save` waits for every host whatever its context says. This one writes files that v1 reads.
    alone = _alone().multiprocessing.v0()
    handler = older.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone)
    older.Checkpointer(handler, multiprocessing_options=alone).save(path, tree)


def _cause(error: Exception, path: epath.Path, size: int) -> str:
    """The cause of a failed write in a few words. TensorStore's errors are pages of text."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if number := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(number[1]))
    is_local = not is_remote(path) and path.parent.is_dir()
    if is_local and shutil.disk_usage(path.parent).free < size + _METADATA_BYTES:
        return os.strerror(errno.ENOSPC)
    return " ".join(str(error).split())[:200]


def _file_digests(folder: epath.Path, prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for path in folder.iterdir():
        if path.is_dir():
            found |= _file_digests(path, f"{prefix}{path.name}/")
        else:
            found[prefix + path.name] = digest(np.frombuffer(path.read_bytes(), np.uint8))
    return found


def save_arrays(path: epath.Path, arrays: Mapping[str, np.ndarray]) -> Manifest:
    """Writes the arrays, and returns the manifest that `load_arrays` needs."""
    names = sorted(arrays)
    # Numbered, so that no name has to suit Orbax's key syntax.
    numbered = {f"a{i}": np.asarray(arrays[name]) for i, name in enumerate(names)}
    try:
        with _silenced_orbax():
            _save(path, numbered)
    except Exception as error:  # Orbax and TensorStore raise many kinds
        cause = _cause(error, path, sum(array.nbytes for array in numbered.values()))
        raise OSError(f"could not write {path}: {cause}") from error
    if (marker := path / "commit_success.txt").exists():
        marker.write_text("complete\n")  # Orbax puts this machine's path in it, and models get passed on
    return {"names": names, "files": _file_digests(path)}


def load_arrays(path: epath.Path, manifest: Manifest) -> dict[str, np.ndarray]:
    from orbax.checkpoint import v1

    found = _file_digests(path) if path.is_dir() else {}
    for name, expected in manifest["files"].items():
        if found.get(name) != expected:
            raise Damaged(f"{path} is damaged: {name} is missing, cut off or altered")
    try:
        with _silenced_orbax(), _alone():
            stored = v1.load(path)
        return {name: np.asarray(stored[f"a{i}"]) for i, name in enumerate(manifest["names"])}
    except Exception as error:  # Orbax and TensorStore raise many kinds, bare Exception among them
        raise Damaged(f"{path} is damaged: its arrays cannot be read") from error
