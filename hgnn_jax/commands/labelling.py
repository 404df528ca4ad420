"""`to_label.csv`: the target rows that `adapt` suggests, and their labels when the user hands it back."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.buckets import local_path
from hgnn_jax.core.notes import silenced
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.registry import read_as_table
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import finished
from hgnn_jax.data.tables import from_table
from hgnn_jax.runs.csv_output import to_csv
from hgnn_jax.schema import labels
from hgnn_jax.schema.table import Table

FILE_NAME = "to_label.csv"
_LABEL, _KEY = "label", "key"


def _keys(target: Dataset) -> np.ndarray:
    """A key for each row's contents. It starts with a letter, so that a spreadsheet leaves it as it is."""
    return np.array([f"k{hashlib.sha256(str(key).encode()).hexdigest()[:12]}" for key in target.row_keys()])


def sheet_to_label(target: Dataset, rows: np.ndarray) -> str:
    """The CSV for these rows: an empty label, where to find the row, any kept cells, and its key."""
    places = np.delete(np.arange(1, len(target) + len(target.skipped) + 1), target.skipped)
    where = {"row": places[rows]} if target.path is None else {"path": target.path[rows]}
    cells = pd.DataFrame() if target.kept is None else target.kept.iloc[rows]
    ours = (_LABEL, _KEY, *where)
    shown = {
        f"{name} (data)" if str(name).lower() in ours else str(name): own.to_numpy(object)
        for name, own in cells.items()
    }
    return to_csv(pd.DataFrame({_LABEL: "", **where, **shown, _KEY: _keys(target.take(rows))}), copied=shown)


def _filled_in(name: str, source: Dataset, reading: Options) -> tuple[np.ndarray, np.ndarray]:
    """The keys and the labels in a sheet's filled lines."""
    options = Options(label=_LABEL, labelled=False, keep=(_KEY,), header=True, kind=source.kind)
    options = dataclasses.replace(options, date_order=reading.date_order, missing=reading.missing)
    try:
        table = read_as_table(File(local_path(name), options))
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    found = {each.strip().lower(): each for each in table.names} if isinstance(table, Table) else {}
    if not (isinstance(table, Table) and {_LABEL, _KEY} <= set(found)):
        raise InputError(f"{name} lacks the columns {_LABEL!r} and {_KEY!r} of a {FILE_NAME}")
    table = table.select([found[_LABEL], found[_KEY]]).renamed([_LABEL, _KEY])
    with silenced():  # of how the keys would be read as features
        data = finished(from_table(table, options), options)
    if data.y is None or data.kept is None or not (is_filled := pd.notna(data.y)).any():
        raise InputError(f"{name} has no labels; fill in its column {_LABEL!r}")
    if source.kind == "regression":
        labels.as_values(data.y, len(data), f"{name}: the label", gaps=True)
    return data.kept[_KEY].fillna("").str.strip().to_numpy()[is_filled], data.y[is_filled]


def _spelled_as(classes: np.ndarray, typed: np.ndarray) -> list[object]:
    """The `typed` labels, with `Back pack` as the class `back_pack` if no other class is so like it."""

    def plain(name: object) -> str:
        return re.sub(r"(?<=\w)[-_\s]+(?=[^\W\d])", "", str(name).strip()).casefold()

    alike = [[each for each in classes if plain(each) == plain(name)] for name in typed]
    return [found[0] if len(found) == 1 else name for name, found in zip(typed, alike, strict=True)]


def with_labels_from(
    names: Sequence[str], target: Dataset, source: Dataset, reading: Options
) -> tuple[Dataset, np.ndarray]:
    """`target` with the labels in these sheets, and a mask of the rows that got one. A later sheet wins."""
    keys, first = np.unique(_keys(target), return_index=True)
    y = np.full(len(target), None) if target.y is None else target.y.astype(object)
    is_picked = np.zeros(len(target), bool)
    for name in names:
        given_keys, given = _filled_in(name, source, reading)
        if ((places := pd.Index(keys).get_indexer(pd.Index(given_keys))) < 0).any():
            raise InputError(
                f"{name}: no row of {target.origin} has the key {given_keys[places.argmin()]!r}; give the "
                "data and the columns that it was suggested for, or delete that line"
            )
        if source.kind != "regression":
            given = np.array(_spelled_as(pd.unique(source.labels()), given), object)
        y[first[places]], is_picked[first[places]] = given, True
    return dataclasses.replace(target, y=y), is_picked
