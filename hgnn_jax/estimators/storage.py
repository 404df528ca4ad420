"""A saved model: a folder with readable `model.json` and Orbax `arrays`, written whole or not at all."""

import shutil
from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util

import hgnn_jax
from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import (
    PathLike,
    check_vacant,
    is_remote,
    output_path,
    partial_name,
    read_versioned,
    to_json,
    write_atomically,
)
from hgnn_jax.training.arrays import load_arrays, save_arrays

FORMAT_VERSION = 1


def _write(folder: epath.Path, facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    manifest = save_arrays(folder / "arrays", traverse_util.flatten_dict(arrays, sep="/"))
    head = {"format_version": FORMAT_VERSION, "hgnn_jax_version": hgnn_jax.__version__}
    write_atomically(folder / "model.json", to_json({**head, **facts, "arrays": manifest}))


def write_model(path: PathLike, facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    folder = output_path(path)
    if is_remote(folder):  # object stores cannot rename a folder; model.json, written last, completes it
        if (folder / "model.json").exists():
            check_vacant(folder)
        if (folder / "arrays").exists():
            (folder / "arrays").rmtree()
        _write(folder, facts, arrays)
        return
    check_vacant(folder)
    partial = folder.parent / partial_name(folder.name)
    try:
        partial.mkdir(parents=True)
        _write(partial, facts, arrays)
        if folder.exists():
            folder.rmtree()  # vacant, as checked above
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_model(path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads a model's folder, or the output folder of a command, which has one inside."""
    given = output_path(path)
    folder = next((f for f in (given, given / "model") if f.is_dir() and (f / "model.json").exists()), None)
    if folder is None:
        raise InputError(f"{path} is not a saved model: it has no model.json")
    facts = read_versioned(folder / "model.json", FORMAT_VERSION)
    if not isinstance(facts.get("arrays"), dict) or not facts["arrays"].get("files"):
        raise InputError(f"{folder / 'model.json'} is damaged: it does not list the arrays")
    arrays = load_arrays(folder / "arrays", facts["arrays"])
    return facts, traverse_util.unflatten_dict(arrays, sep="/")


def names_to_json(names: np.ndarray) -> dict[str, Any]:
    return {"dtype": names.dtype.str, "values": names.tolist()}


def names_from_json(stored: dict[str, Any]) -> np.ndarray:
    return np.array(stored["values"], stored["dtype"])
