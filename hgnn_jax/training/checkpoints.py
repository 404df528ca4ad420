"""Checkpoints from which a fit continues exactly, on any number of devices."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
from etils import epath

from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.core.io.files import output_path, read_versioned, to_json, write_atomically
from hgnn_jax.core.io.folders import (
    LOCK,
    has_settings,
    locked,
    names_in,
    record_settings,
    remove_if_empty,
    remove_named,
    remove_settings,
)
from hgnn_jax.core.notes import log
from hgnn_jax.core.types import JsonObject, PathLike, PyTree
from hgnn_jax.training.arrays import ORBAX_UNFINISHED, load_arrays, save_arrays
from hgnn_jax.training.placement import current, is_first_host
from hgnn_jax.training.sharing import check_shared

FORMAT_VERSION = 1
_HISTORY = "history/"
_LATEST = "latest.json"
_STEP_NAME = re.compile(rf"step-\d+({ORBAX_UNFINISHED})?")


class Restored(NamedTuple):
    step: int
    carry: PyTree
    history: dict[str, np.ndarray]


def _named(tree: PyTree) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


class Checkpoints:
    """A folder with one fit's `settings.json`, its arrays in `step-N`, and `latest.json`.

    `latest.json` moves to a step only once that step is whole, and older steps go only after that.
    So a kill or a full disk at any moment leaves a usable checkpoint.
    """

    def __init__(self, folder: PathLike, settings: Mapping[str, object]):
        self.folder = output_path(folder)
        record_settings(self.folder, settings, write=is_first_host())
        self._saved_at = time.monotonic()

    def due(self, last: bool) -> bool:
        waited = time.monotonic() - self._saved_at
        return current().checkpoint_at_end if last else waited >= current().checkpoint_seconds

    def save(self, step: int, carry: PyTree, history: Mapping[str, np.ndarray]) -> None:
        if is_first_host():
            self._sweep(writing=step)
            arrays = _named(carry) | {_HISTORY + name: values for name, values in history.items()}
            try:
                manifest = save_arrays(self.folder / f"step-{step}", arrays)
                latest = {"format_version": FORMAT_VERSION, "step": step, "arrays": manifest}
                write_atomically(self.folder / _LATEST, to_json(latest))
            finally:
                self._sweep()
        self._saved_at = time.monotonic()

    def restore(self, like: PyTree) -> Restored | None:
        """The latest checkpoint in the structure of `like`, or None if there is none."""
        try:
            if not (latest := self._latest()):
                return None
            arrays = load_arrays(self.folder / f"step-{latest['step']}", latest["arrays"])
        except Damaged as error:
            log.warning("%s; this fit starts again", error)
            return None
        wanted = _named(like)
        for name, leaf in wanted.items():
            if name not in arrays or arrays[name].shape != np.shape(leaf):
                raise InputError(f"{self.folder} holds a checkpoint of another model: {name} does not match")
        carry = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])
        history = {k.removeprefix(_HISTORY): v for k, v in arrays.items() if k.startswith(_HISTORY)}
        return Restored(latest["step"], carry, history)

    def _latest(self) -> JsonObject:
        path = self.folder / _LATEST
        if not path.exists():
            return {}
        match latest := read_versioned(path, FORMAT_VERSION):
            case {"step": int(), "arrays": {"names": list(), "files": dict()}}:
                return latest
        raise Damaged(f"{path} is damaged: it does not list a step's arrays")

    def _sweep(self, writing: int | None = None) -> None:
        """Keeps the latest step, unless that is to be written again because it was damaged."""
        kept = None
        with contextlib.suppress(Damaged):
            kept = self._latest().get("step")
        remove_named(self.folder, _STEP_NAME, keep=None if kept == writing else f"step-{kept}")


class CheckpointRoot(NamedTuple):
    """An estimator's `checkpoint_dir`: the estimator's settings, and a folder for each job of its fit."""

    folder: PathLike
    settings: Mapping[str, object]

    @contextlib.contextmanager
    def of_job(self, name: str, settings: Mapping[str, object]) -> Iterator[Checkpoints]:
        root = output_path(self.folder)
        if current().checks_folders:
            check_shared(root, "checkpoint_dir")
        with locked(root, active=is_first_host()):
            record_settings(root, self.settings, write=is_first_host())
            yield Checkpoints(root / name, settings)


def discard_checkpoints(root: epath.Path) -> None:
    """Removes what a `CheckpointRoot` wrote, and leaves anything else where it is."""
    for folder in (root / name for name in names_in(root)):
        if has_settings(folder) and not os.path.islink(folder):
            (folder / _LATEST).unlink(missing_ok=True)  # first, so that it never names a missing step
            remove_named(folder, _STEP_NAME)
            remove_settings(folder)
            remove_if_empty(folder)
    if has_settings(root):
        remove_settings(root)
        (root / LOCK).unlink(missing_ok=True)  # a kill leaves it
    remove_if_empty(root)
