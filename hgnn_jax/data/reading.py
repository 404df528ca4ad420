"""One entry point for all data: a path or a built-in name goes in, a `Dataset` comes out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.buckets import local_path, with_addresses
from hgnn_jax.data import benchmarks
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.workbook import is_workbook
from hgnn_jax.data.options import Options
from hgnn_jax.data.paths import read_each, read_untyped
from hgnn_jax.data.tables import with_types
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.guessing import are_dates
from hgnn_jax.schema.labels import MOST_WHOLE_CLASSES, in_one_spelling, sorting_as_numbers, with_gaps
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.types import TYPES


def read(name: str | Path, options: Options | None = None) -> Dataset:
    """A file, a folder, a benchmark's name or `tfds:NAME`. `/DOMAIN` after it picks one domain."""
    options = options or Options()
    return finished(_read(str(name), options), options)


def read_together(names: Sequence[str], options: Options) -> Dataset:
    """Several inputs with the same columns, each as `read` takes it, in one data set."""
    return finished(read_each(_read, names, options, ", ".join(names)), options)


def _as_times(y: np.ndarray, origin: str, options: Options) -> np.ndarray:
    """Labels in text as dates or durations, if they are such and no classes. Any others as they are."""
    is_wanted = options.kind == "regression" or (not options.kind and len(pd.unique(y)) > MOST_WHOLE_CLASSES)
    if not (is_wanted and pd.api.types.infer_dtype(y) == "string"):
        return y
    table = Table(pa.table({"label": pa.array(y, pa.string())}), origin, date_order=options.date_order)
    data = table.columns["label"]
    if data.seconds is not None:  # a time of day is one since midnight
        times = pd.Series(pd.to_timedelta(data.seconds, "s"))
    elif data.floats is None and are_dates(data):
        column = TYPES["date"].fit(data, Column("label"))
        times = pd.Series(TYPES["date"].read(data, column))
    else:
        return y
    return with_gaps(times.to_numpy(), times.isna().to_numpy())


def finished(data: Dataset, options: Options) -> Dataset:
    """The joined inputs, with their features read, and with one spelling for each label and task."""
    if options.labelled and options.labels and data.labels().ndim == 1:
        raise InputError(f"{data.origin} is no table, so --labels does not apply")
    if options.weight and data.weight is None:
        raise InputError(f"{data.origin} is no table, so --weight does not apply")
    if options.keep and data.kept is None:
        raise InputError(f"{data.origin} is no table, so --keep does not apply")

    def tidied(names: np.ndarray, what: str) -> np.ndarray:
        if names.dtype == object and pd.api.types.infer_dtype(names) in ("mixed", "mixed-integer"):
            names = np.where(pd.isna(names), names, names.astype(str))  # they come from two formats
        names = in_one_spelling(names, what)
        return sorting_as_numbers(names) if data.table and not options.resumes_older_run else names

    def label(names: np.ndarray) -> np.ndarray:
        names = tidied(names, "labels")
        return _as_times(names, data.origin, options) if data.table else names

    y = data.y
    if y is not None:
        y = label(y) if y.ndim == 1 else np.stack([label(each) for each in y.T], 1)
    domain, origin = tidied(data.domain, "tasks"), with_addresses(data.origin)
    return with_types(dataclasses.replace(data, y=y, domain=domain, origin=origin), options)


def _read(name: str, options: Options) -> Dataset:
    if name.startswith("tfds:"):
        from hgnn_jax.data.tfds import read_tfds

        return read_tfds(name.removeprefix("tfds:"))
    path, (first, _, domain) = local_path(name), name.partition("/")
    if path.exists():
        return read_untyped(path, options)
    if path.parent.is_file() and is_workbook(File(path.parent, options)):
        sheet = read_untyped(path.parent, dataclasses.replace(options, sheet=path.name))
        domains = sheet.domain if sheet.schema.task else repeated(path.name, len(sheet))
        return dataclasses.replace(sheet, domain=domains, origin=name)
    if path.parent.is_file():
        return read_untyped(path.parent, options).only(path.name)
    if first in benchmarks.NAMES:
        data = benchmarks.load(first)
        return data.only(domain) if domain else data
    raise InputError(f"{name}: no such file or folder, nor a built-in name ({listing(benchmarks.NAMES)})")
