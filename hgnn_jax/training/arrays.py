"""Named arrays on disk through Orbax, with digests that expose damage before Orbax meets it."""

import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from etils import epath

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import digest


def _orbax() -> tuple[Any, Any]:
    """Orbax, and a context in which this host works without waiting for the others."""
    from orbax.checkpoint import v1 as orbax

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # failures reach the caller as exceptions
    context, me = orbax.Context(), jax.process_index()
    if jax.process_count() > 1:
        context.multiprocessing.primary_host = me
        context.multiprocessing.active_processes = {me}
        context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    return orbax, context


def _save(path: epath.Path, tree: dict[str, np.ndarray]) -> None:
    v1, context = _orbax()
    if jax.process_count() == 1:
        v1.save(path, tree)
        return
    # The v1 `save` waits for every host whatever its context says. This one writes files that v1 reads.
    import orbax.checkpoint as older

    alone = context.multiprocessing.v0()
    handler = older.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone)
    older.Checkpointer(handler, multiprocessing_options=alone).save(path, tree)


def _file_digests(folder: epath.Path, prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for path in folder.iterdir():
        if path.is_dir():
            found |= _file_digests(path, f"{prefix}{path.name}/")
        else:
            found[prefix + path.name] = digest(np.frombuffer(path.read_bytes(), np.uint8))
    return found


def save_arrays(path: epath.Path, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Writes the arrays, and returns the manifest that `load_arrays` needs."""
    names = sorted(arrays)
    try:
        # Numbered, so that no name has to suit Orbax's key syntax.
        _save(path, {f"a{i}": np.asarray(arrays[name]) for i, name in enumerate(names)})
    except Exception as error:  # TensorStore reports a full disk as ValueError
        cause = "No space left on device" if "No space left" in str(error) else str(error)[:200]
        raise OSError(f"could not write {path}: {cause}") from error
    if (marker := path / "commit_success.txt").exists():
        marker.write_text("complete\n")  # Orbax puts this machine's path in it, and models get passed on
    return {"names": names, "files": _file_digests(path)}


def load_arrays(path: epath.Path, manifest: Mapping[str, Any]) -> dict[str, np.ndarray]:
    found = _file_digests(path) if path.is_dir() else {}
    for name, expected in manifest["files"].items():
        if found.get(name) != expected:
            raise InputError(f"{path} is damaged: {name} is missing, cut off or altered")
    orbax, context = _orbax()
    try:
        with context:
            stored = orbax.load(path)
        return {name: np.asarray(stored[f"a{i}"]) for i, name in enumerate(manifest["names"])}
    except Exception as error:  # Orbax and TensorStore raise many kinds, bare Exception among them
        raise InputError(f"{path} is damaged: its arrays cannot be read") from error
