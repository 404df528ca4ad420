"""One entry point for all data: a path or a built-in name goes in, a `Dataset` comes out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data import benchmarks
from hgnn_jax.data.dataset import Dataset, Options, repeated
from hgnn_jax.data.formats.table_formats import is_workbook
from hgnn_jax.data.paths import read_each, read_path
from hgnn_jax.schema.labels import in_one_spelling


def read(name: str | Path, options: Options | None = None) -> Dataset:
    """Reads a file, a folder, a benchmark's name or `tfds:NAME`. `/DOMAIN` after it picks one domain."""
    options = options or Options()
    data = _read(str(name), options)
    if options.labelled and options.labels and data.labels().ndim == 1:
        raise InputError(f"{name} is no table, so --labels does not apply")
    if options.weight and data.weight is None:
        raise InputError(f"{name} is no table, so --weight does not apply")
    return _in_one_spelling(data)


def _labels_alike(y: np.ndarray) -> np.ndarray:
    if y.dtype == object and pd.api.types.infer_dtype(y) in ("mixed", "mixed-integer"):  # from two formats
        y = np.where(pd.isna(y), y, y.astype(str))
    return in_one_spelling(y, "labels")


def _in_one_spelling(data: Dataset) -> Dataset:
    y = data.y
    if y is not None:
        y = _labels_alike(y) if y.ndim == 1 else np.stack(list(map(_labels_alike, y.T)), 1)
    return dataclasses.replace(data, y=y, domain=in_one_spelling(data.domain, "tasks"))


def _read(name: str, options: Options) -> Dataset:
    path = Path(name).expanduser()
    if name.startswith("tfds:"):
        from hgnn_jax.data.formats.tfds_reader import read_tfds

        return read_tfds(name.removeprefix("tfds:"))
    first, _, domain = name.partition("/")
    if path.exists():
        return read_path(path, options)
    if path.parent.is_file() and is_workbook(path.parent):
        sheet = read_path(path.parent, dataclasses.replace(options, sheet=path.name))
        domains = sheet.domain if sheet.options.task else repeated(path.name, len(sheet))
        return dataclasses.replace(sheet, domain=domains, origin=name)
    if path.parent.is_file():
        return read_path(path.parent, options).only(path.name)
    if first in benchmarks.NAMES:
        data = benchmarks.load(first)
        return data.only(domain) if domain else data
    raise InputError(f"{name}: no such file or folder, nor a built-in name ({listing(benchmarks.NAMES)})")


def read_together(names: Sequence[str], options: Options) -> Dataset:
    """Several inputs with the same columns, each as `read` takes it, in one data set."""
    return _in_one_spelling(read_each(read, names, options, ", ".join(names)))
