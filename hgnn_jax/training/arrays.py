"""Named arrays as an Orbax checkpoint, with digests that expose damage before anything parses it.

Orbax only ever writes to a local folder, since it finishes with a rename, which a bucket lacks.
The arrays are read by TensorStore, which Orbax uses too, and which imports in a tenth of the time.
"""

import contextlib
import errno
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypedDict

import jax
import numpy as np
from etils import epath

from hgnn_jax.core.errors import Damaged
from hgnn_jax.core.io.buckets import is_remote
from hgnn_jax.core.io.files import digest, write_atomically

ORBAX_UNFINISHED = r"\.orbax-checkpoint-tmp[-\d]*"  # ends a folder's name while Orbax writes it
_DATABASE = "manifest.ocdbt"  # the outermost file of this name lists all the arrays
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


def _save(path: epath.Path, tree: dict[str, np.ndarray]) -> None:
    import orbax.checkpoint as older
    from orbax.checkpoint import v1

    context, me = v1.Context(), jax.process_index()
    if jax.process_count() == 1:
        context.array.saving.use_ocdbt = context.array.saving.use_zarr3 = True
        with context:
            v1.save(path, tree)
        return
    # The v1 `save` waits for every host whatever its context says. This one writes files that v1 reads.
    context.multiprocessing.primary_host = me
    context.multiprocessing.active_processes = {me}
    context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    alone = context.multiprocessing.v0()
    handler = older.PyTreeCheckpointHandler(use_ocdbt=True, use_zarr3=True, multiprocessing_options=alone)
    older.Checkpointer(handler, multiprocessing_options=alone).save(path, tree)


def _cause(error: Exception, path: epath.Path, size: int) -> str:
    """The cause of a failed write in a few words. TensorStore's errors are pages of text."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if number := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(number[1]))
    if path.parent.is_dir() and shutil.disk_usage(path.parent).free < size + _METADATA_BYTES:
        return os.strerror(errno.ENOSPC)
    return " ".join(str(error).split())[:200]


def _digest_of(content: bytes) -> str:
    return digest(np.frombuffer(content, np.uint8))


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _save_locally(path: epath.Path, arrays: Mapping[str, np.ndarray]) -> Manifest:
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
    files = _files_in(Path(path))
    return {"names": names, "files": {name: _digest_of(file.read_bytes()) for name, file in files.items()}}


def save_arrays(path: epath.Path, arrays: Mapping[str, np.ndarray]) -> Manifest:
    """Writes the arrays, and returns the manifest that `load_arrays` needs. They count once that is kept."""
    if not is_remote(path):
        return _save_locally(path, arrays)
    with tempfile.TemporaryDirectory() as folder:
        manifest = _save_locally(epath.Path(folder) / path.name, arrays)
        for name, file in _files_in(Path(folder, path.name)).items():
            write_atomically(path / name, file.read_bytes())
    return manifest


def _checked(folder: epath.Path, name: str, expected: str) -> bytes:
    """The bytes of a file that the manifest lists."""
    is_inside = not re.search(r"^/|\.\.|[:\\]", name)
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        if is_inside and _digest_of(content := (folder / name).read_bytes()) == expected:
            return content
    raise Damaged(f"{folder} is damaged: {name} is missing, cut off or altered")


def load_arrays(path: epath.Path, manifest: Manifest) -> dict[str, np.ndarray]:
    import tensorstore

    context = tensorstore.Context()
    files = tensorstore.KvStore.open("memory://", context=context).result()
    for name, expected in manifest["files"].items():
        files[name] = _checked(path, name, expected)
    try:
        root = min((name for name in manifest["files"] if name.endswith(_DATABASE)), key=len)
        database = {"driver": "ocdbt", "base": f"memory://{root.removesuffix(_DATABASE)}"}
        opened = [
            tensorstore.open({"driver": "zarr3", "kvstore": database | {"path": f"a{i}/"}}, context=context)
            for i in range(len(manifest["names"]))
        ]
        reads = [array.result().read() for array in opened]
        return {name: read.result() for name, read in zip(manifest["names"], reads, strict=True)}
    except (KeyError, TypeError, ValueError) as error:
        raise Damaged(f"{path} is damaged: its arrays cannot be read") from error
