"""MATLAB and NumPy files, recognised by the shapes of their variables; and feature files."""

import dataclasses
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import check_version
from hgnn_jax.data.dataset import Dataset, combine, repeated
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.matrices import numbers, numbers_or_sparse
from hgnn_jax.data.options import Options
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table

FEATURES_VERSION = 1
_PICKLE_MARK = b"\x80"  # opens a pickle of protocol 2 or later
_NAMES = {"y": ("y", "label", "labels"), "task": ("task", "tasks", "domain"), "path": ("path",)}


def features_file(**arrays: ArrayLike | None) -> bytes:
    """A feature file: `.npz` without pickles, with a format version. What is None is left out."""
    buffer = io.BytesIO()
    given = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    plain: dict[str, Any] = {k: v.astype(str) if v.dtype == object else v for k, v in given.items()}
    np.savez(buffer, format_version=FEATURES_VERSION, **plain)
    return buffer.getvalue()


def is_numpy(file: File) -> bool:
    if file.magic.startswith(b"\x93NUMPY") or file.suffix in (".npz", ".npy"):
        return True
    is_cut_off = file.magic.startswith(b"PK\x03\x04") and not file.zipped_names and file.suffix != ".zip"
    return is_cut_off or any(name.endswith(".npy") for name in file.zipped_names)


def is_matlab(file: File) -> bool:
    return file.magic.startswith(b"MATLAB") or file.suffix == ".mat"


def read_numpy(file: File) -> Dataset | Table:
    path, options = file.path, file.options
    try:
        with path.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            variables = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        if file.magic.startswith(_PICKLE_MARK) or "Object arrays" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which are never loaded; save plain arrays"
            ) from error
        raise InputError(f"{path} is a truncated or damaged NumPy file") from error
    if not all(isinstance(value, np.ndarray) for value in variables.values()):
        raise InputError(f"{path} holds files that are no arrays; unpack it")
    check_version(path, int(variables.pop("format_version", 1)), FEATURES_VERSION)
    return _from_variables(variables, path, options)


def read_matlab(file: File) -> Dataset | Table:
    import scipy.io

    path, options = file.path, file.options
    try:
        variables = {k: v for k, v in scipy.io.loadmat(path).items() if not k.startswith("__")}
    except NotImplementedError as error:
        raise InputError(f"{path} is in MATLAB's 7.3 format; save it again with -v7") from error
    except Exception as error:  # SciPy lets zlib's and its own errors through
        raise InputError(f"{path} is a truncated or damaged MATLAB file") from error
    cells = {k: list(v.ravel()) for k, v in variables.items() if v.dtype == object and _holds_numbers(v)}
    if cells:
        return _from_cells(cells, path, options)
    for name, value in variables.items():
        if value.dtype == object and _is_vector(value):  # a cell array of strings
            variables[name] = np.array(["".join(np.ravel(item).astype(str)) for item in value.ravel()])
    return _from_variables(variables, path, options)


def _holds_numbers(cells: np.ndarray) -> bool:
    return all(getattr(item, "dtype", np.dtype(object)).kind in "biuf" for item in cells.ravel())


def _is_vector(value: np.ndarray) -> bool:
    return value.ndim == 1 or (value.ndim == 2 and 1 in value.shape)


def _flat(vector: np.ndarray) -> np.ndarray:
    vector = np.ravel(vector.toarray() if hasattr(vector, "toarray") else vector)
    whole = vector.dtype.kind == "f" and np.isfinite(vector).all() and (vector == np.round(vector)).all()
    if vector.dtype.kind == "S":
        return np.char.decode(vector)
    return vector.astype(np.int64) if whole and np.abs(vector).max(initial=0) < 2**53 else vector


def _domain(x: np.ndarray, y: np.ndarray | None, name: str, where: str, by_column: bool = False) -> Dataset:
    """One domain's rows. Samples lie along whichever axis is as long as the labels."""
    y = None if y is None else _flat(y)
    if y is not None and len(y) not in x.shape:
        raise InputError(f"{where}: {len(y)} labels do not fit features of shape {x.shape}")
    if y is not None and x.shape[0] != x.shape[1]:
        by_column = x.shape[0] != len(y)
    x = numbers_or_sparse(x.T if by_column else x, where)
    return Dataset(x, y, repeated(name, x.shape[0]), where)


def _from_cells(cells: Mapping[str, list[np.ndarray]], path: Path, options: Options) -> Dataset:
    """One cell array of matrices and one of label vectors, with a cell for each task."""
    labels = [name for name, items in cells.items() if all(map(_is_vector, items))]
    features = [name for name in cells if name not in labels]
    if len(features) != 1 or len(labels) > 1 or (options.labelled and not labels):
        raise InputError(f"{path}: expected a cell array of features and one of labels, not {listing(cells)}")
    xs = cells[features[0]]
    ys = cells[labels[0]] if labels else [None] * len(xs)
    if len(xs) != len(ys):
        raise InputError(f"{path} has {len(xs)} cells of features but {len(ys)} of labels")
    by_column = len({x.shape[1] for x in xs}) > 1
    pairs = enumerate(zip(xs, ys, strict=True), 1)
    return combine([_domain(x, y, str(i), f"{path}, cell {i}", by_column) for i, (x, y) in pairs], str(path))


def _suffix(name: str) -> str:
    """What `X_src` and `Y_src` have in common."""
    return re.sub(
        r"^(features?|labels?|fts|fea|gnd|data|[xy])_?|_?(features?|labels?|[xy])$", "", name.lower()
    )


def _labels_for(name: str, x: np.ndarray, vectors: Mapping[str, np.ndarray], path: Path) -> str | None:
    fitting = [k for k, v in vectors.items() if max(v.shape) in x.shape]
    for narrowed in (
        fitting,
        [k for k in fitting if k.lower() in _NAMES["y"]],
        [k for k in fitting if _suffix(k) == _suffix(name)],
    ):
        if len(narrowed) == 1:
            return narrowed[0]
    if fitting:
        raise InputError(f"{path}: {listing(fitting)} could each label {name!r}; choose one with --label")
    return None


def _pop_named(vectors: dict[str, np.ndarray], role: str, given: str | None) -> np.ndarray | None:
    name = given if given in vectors else next((k for k in vectors if k.lower() in _NAMES[role]), None)
    return None if name is None else _flat(vectors.pop(name))


def _from_variables(variables: Mapping[str, np.ndarray], path: Path, options: Options) -> Dataset | Table:
    kept = {k: v for k, v in variables.items() if v.ndim in (1, 2) and k not in options.ignore}
    matrices = {k: v for k, v in kept.items() if v.ndim == 2 and (k.lower() == "x" or not _is_vector(v))}
    vectors = {k: v for k, v in kept.items() if k not in matrices}
    if not matrices:
        raise InputError(f"{path} holds no matrix of features, only {listing(variables) or 'nothing'}")
    tasks, paths = _pop_named(vectors, "task", options.task), _pop_named(vectors, "path", None)
    if options.label in vectors:
        vectors = {options.label: vectors[options.label]}
    by_position = any(name.lstrip("-").isdigit() for name in options.label_columns)
    if len(matrices) == 1 and not vectors and (options.earlier_names or by_position):
        matrix = numbers(next(iter(matrices.values())), path)  # a table without a header
        return Table.of(
            pd.DataFrame(matrix, columns=options.positional_names(matrix.shape[1], path)), str(path)
        )
    parts, used = [], set()
    for name, x in matrices.items():
        label = _labels_for(name, x, vectors, path)
        if (label is None and options.labelled) or label in used:
            shapes = ", ".join(f"{k} {v.shape}" for k, v in kept.items())
            raise InputError(f"{path}: found no vector of labels for {name!r} among {shapes}")
        used |= {label} - {None}
        domain = path.stem if len(matrices) == 1 else _suffix(name) or name
        by_column = x.shape[0] == options.width != x.shape[1]
        parts.append(_domain(x, vectors.get(label or ""), domain, f"{path}, variable {name!r}", by_column))
    data = combine(parts, str(path))
    for role, values in (("task", tasks), ("path", paths)):
        if values is not None and len(values) != len(data):
            raise InputError(f"{path}: {len(values)} {role} entries for {len(data)} rows")
    domains = data.domain if tasks is None else tasks.astype(str).astype(object)
    named = [with_role(name, "label") for name in options.label_columns]
    named += [with_role(options.task, "task")] if options.task else []
    named += [with_role(name, "ignored") for name in options.ignore]
    return dataclasses.replace(data, domain=domains, path=paths, schema=Schema(tuple(named)))
