"""A saved model: a folder with readable `model.json` and Orbax `arrays`, written whole or not at all."""

import os
import re
import shutil
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.core.io.buckets import is_remote
from hgnn_jax.core.io.files import (
    output_path,
    partial_name,
    read_versioned,
    to_json,
    write_atomically,
)
from hgnn_jax.core.io.folders import SETTINGS_FILE, check_vacant, has_settings, names_in, remove_named
from hgnn_jax.core.io.serialization import pack, unpack
from hgnn_jax.core.lazy import quick_imports
from hgnn_jax.core.types import JsonObject, PathLike
from hgnn_jax.core.version import __version__
from hgnn_jax.estimators import migrations
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.methods.registry import ADAPTATION_METHODS, MULTITASK_METHODS
from hgnn_jax.training.arrays import ORBAX_UNFINISHED, load_arrays, save_arrays
from hgnn_jax.training.placement import is_first_host

FORMAT_VERSION = 11
_INDEX = "model.json"  # written last: a folder that has it is whole
_ARRAYS_NAME = re.compile(rf"arrays({ORBAX_UNFINISHED})?")
_SAVING_MARK = ".partial-00000000-arrays"  # says that the `arrays` beside it are an unfinished save of ours


class Saved(NamedTuple):
    estimator: str  # its class's name
    settings: JsonObject
    learnt: EstimatorState


def is_saved(folder: epath.Path) -> bool:
    return folder.is_dir() and (folder / _INDEX).exists()


def check_not_of_a_model(path: PathLike) -> None:
    """Refuses to write a file that belongs to a saved model, or to the run that made one."""
    file = output_path(path if is_remote(path) else os.path.realpath(os.path.expanduser(path)))
    for folder in map(epath.Path, file.parents[:-2] if is_remote(path) else file.parents):  # up to the bucket
        first = file.relative_to(folder).parts[0].lower()
        is_models = first in (_INDEX, "arrays") and is_saved(folder)
        if is_models or (
            first in (SETTINGS_FILE, "work") and is_saved(folder / "model") and has_settings(folder)
        ):
            raise InputError(f"{path} belongs to the saved model in {folder}; name another file")


def write_model(path: PathLike, saved: Saved) -> None:
    """Writes to a new or empty folder, from the first host alone."""
    if not is_first_host():
        return
    folder = output_path(path)
    if is_remote(folder) or folder.exists():
        _write_in_place(folder, saved)
        return
    check_vacant(folder)
    partial = folder.parent / partial_name(folder.name)
    try:
        partial.mkdir(parents=True)
        _write(partial, saved)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_in_place(folder: epath.Path, saved: Saved) -> None:
    """Writes into a folder that cannot be replaced: the user's own, or one in an object store."""
    _undo_unfinished(folder)
    check_vacant(folder)
    try:
        write_atomically(folder / _SAVING_MARK, "")
        _write(folder, saved)
    finally:
        _undo_unfinished(folder)


def _undo_unfinished(folder: epath.Path) -> None:
    if _SAVING_MARK in names_in(folder):
        if not is_saved(folder):
            remove_named(folder, _ARRAYS_NAME)
        (folder / _SAVING_MARK).unlink()


def _write(folder: epath.Path, saved: Saved) -> None:
    arrays: dict[str, np.ndarray] = {}
    index = {
        "format_version": FORMAT_VERSION,
        "hgnn_jax_version": __version__,
        "estimator": saved.estimator,
        "settings": pack(saved.settings, arrays, "settings"),
        "learnt": pack(saved.learnt, arrays),
    }
    index["arrays"] = save_arrays(folder / "arrays", arrays)
    write_atomically(folder / _INDEX, to_json(index))


def read_model(path: PathLike) -> Saved:
    """Reads a model's folder, or the output folder of a command, which has one inside."""
    given = output_path(path)
    folder = next(filter(is_saved, (given, given / "model")), None)
    if folder is None:
        raise InputError(f"{path} is not a saved model: it has no {_INDEX}")
    index = read_versioned(folder / _INDEX, FORMAT_VERSION)
    if not isinstance(index.get("arrays"), dict) or not index["arrays"].get("files"):
        raise Damaged(f"{folder / _INDEX} is damaged: it does not list the arrays")
    arrays = load_arrays(folder / "arrays", index["arrays"])
    with quick_imports():
        ADAPTATION_METHODS.load_all()
        MULTITASK_METHODS.load_all()
    try:
        version, settings = index["format_version"], unpack(index["settings"], arrays)
        if version == 1:
            state: Any = migrations.from_version_1(index, arrays)
        else:
            state = unpack(migrations.without_retired_fields(index["learnt"]), arrays)
        if version <= 5:
            settings, state = migrations.settings_from_version_5(settings), migrations.from_version_5(state)
        return Saved(index["estimator"], settings, state)
    except InputError as error:
        raise InputError(f"cannot open {path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def damaged(path: PathLike, error: Exception) -> Damaged:
    return Damaged(f"{path} is damaged: {_INDEX} has a missing or wrong entry ({error})")
