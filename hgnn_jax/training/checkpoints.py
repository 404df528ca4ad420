"""Checkpoints from which a fit continues exactly, on any number of devices."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import PathLike, claim_folder, output_path, read_versioned, to_json, write_atomically
from hgnn_jax.training.arrays import load_arrays, save_arrays
from hgnn_jax.training.placement import current, is_first_host

FORMAT_VERSION = 1
_HISTORY = "history/"


class Restored(NamedTuple):
    step: int
    carry: Any
    history: dict[str, np.ndarray]


def _named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


class Checkpoints:
    """A folder with one fit's `settings.json`, its arrays in `step-N`, and `latest.json`.

    `latest.json` moves to a step only once that step is whole, and older steps go only after that.
    So a kill or a full disk at any moment leaves a usable checkpoint.
    """

    def __init__(self, folder: PathLike, settings: Mapping[str, Any]):
        self.folder = output_path(folder)
        claim_folder(self.folder, settings, write=is_first_host())
        self._saved_at = time.monotonic()

    def due(self, last: bool) -> bool:
        waited = time.monotonic() - self._saved_at
        return current().checkpoint_at_end if last else waited >= current().checkpoint_seconds

    def save(self, step: int, carry: Any, history: Mapping[str, np.ndarray]) -> None:
        if is_first_host():
            self._sweep()
            arrays = _named(carry) | {_HISTORY + name: values for name, values in history.items()}
            try:
                manifest = save_arrays(self.folder / f"step-{step}", arrays)
                latest = {"format_version": FORMAT_VERSION, "step": step, "arrays": manifest}
                write_atomically(self.folder / "latest.json", to_json(latest))
            finally:
                self._sweep()
        self._saved_at = time.monotonic()

    def restore(self, like: Any) -> Restored | None:
        """The latest checkpoint in the structure of `like`, or None if there is none."""
        latest = self._latest()
        if not latest:
            return None
        arrays = load_arrays(self.folder / f"step-{latest['step']}", latest["arrays"])
        wanted = _named(like)
        for name, leaf in wanted.items():
            if name not in arrays or arrays[name].shape != np.shape(leaf):
                raise InputError(f"{self.folder} holds a checkpoint of another model: {name} does not match")
        carry = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])
        history = {k.removeprefix(_HISTORY): v for k, v in arrays.items() if k.startswith(_HISTORY)}
        return Restored(latest["step"], carry, history)

    def _latest(self) -> dict[str, Any]:
        path = self.folder / "latest.json"
        return read_versioned(path, FORMAT_VERSION) if path.exists() else {}

    def _sweep(self) -> None:
        keep = f"step-{self._latest().get('step')}"
        for path in self.folder.glob("step-*"):
            if path.name != keep:
                path.rmtree()
