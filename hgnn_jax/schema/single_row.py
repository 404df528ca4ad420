"""A frame of one row, whose plain cells are read in Python. Arrow's calls cost more than such a cell does."""

import math

import numpy as np
import pandas as pd

from hgnn_jax.schema.cells import MISSING
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table

_LARGEST_CODE = 10**7  # a row of numbers comes as floats, which may be of single precision


def is_single_row(X: object) -> bool:
    return isinstance(X, pd.DataFrame) and len(X) == 1


def _in_python(cell: object) -> object:
    return cell.item() if isinstance(cell, np.generic) and cell.dtype.kind in "biuf" else cell


def _is_gap(cell: object) -> bool:
    return cell is None or cell is pd.NA or (type(cell) is float and math.isnan(cell))


def _plain_number(cell: object, column: Column) -> np.ndarray | None:
    if _is_gap(cell):
        return np.array([np.nan])
    is_plain = isinstance(cell, int | float) and abs(cell) < 2**63 and "%" not in column.units
    return np.array([cell], float) if is_plain else None


def _plain_category(cell: object, column: Column) -> np.ndarray | None:
    if _is_gap(cell):
        return np.array([None], object)
    if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < _LARGEST_CODE:
        return np.array([str(int(cell))], object) if cell == int(cell) else None
    if not (isinstance(cell, str) and cell.isprintable()):
        return None
    cell = cell.strip()
    is_gap = cell.lower() in MISSING and cell.lower() not in column.words
    return np.array([None if is_gap else cell], object)


_PLAIN = {"number": _plain_number, "category": _plain_category}


def read_row(schema: Schema, row: pd.DataFrame, origin: str) -> dict[str, np.ndarray | pd.Series]:
    """The columns of `schema.apply`, by name. Any cell that needs parsing, or is absent, is left to that."""
    cells = dict(zip(map(str, row.columns.tolist()), map(_in_python, row.iloc[0].tolist()), strict=True))
    features, plain = schema.features, dict[str, np.ndarray | pd.Series]()
    if len(cells) == row.shape[1] and not any(column.missing or column.finer for column in features):
        for column in features:
            read = _PLAIN.get(column.type) if column.name in cells else None
            if read and (value := read(cells[column.name], column)) is not None:
                plain[column.name] = value
    if all(column.name in plain for column in features if column.type != "id" or column.role != "feature"):
        return plain
    return plain | dict(schema.apply(Table.of(row, origin), without=plain).items())
