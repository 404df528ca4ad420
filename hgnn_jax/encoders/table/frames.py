"""What a user passes as a table, checked; and its columns of numbers and of dates, as floats."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import numbers
from hgnn_jax.data.images import HEIC_SUFFIXES, SUFFIXES
from hgnn_jax.schema import dates, kinds, numerals
from hgnn_jax.schema.cells import Distinct, Place
from hgnn_jax.schema.meaning import Meaning

TEXT = "text"  # the name that a plain list of sentences gets


def _sentences(X: object, what: str, name: str) -> pd.DataFrame:
    column = pd.Series(np.asarray(X, object))
    filled = column.dropna()
    if all(str(cell).lower().endswith((*SUFFIXES, *HEIC_SUFFIXES)) for cell in filled[:100]) or not all(
        isinstance(cell, str) for cell in filled
    ):
        raise InputError(
            f"{what} must have rows and columns, or be sentences; for image paths, set backbone="
        )
    return column.to_frame(name)


def is_list_of_text(X: object) -> bool:
    if isinstance(X, list | tuple):
        return any(isinstance(item, str) for item in X[:100])
    return getattr(X, "ndim", None) == 1 and X.dtype.kind in "OUT"  # type: ignore[attr-defined]


def as_table(X: Any, what: str = "X", list_name: str = TEXT) -> np.ndarray | pd.DataFrame:
    """A checked matrix of floats, or a data frame with text for column names."""
    if is_list_of_text(X):
        X = _sentences(X, what, list_name)
    elif not isinstance(X, pd.DataFrame):
        try:
            array = X if hasattr(X, "toarray") else np.asarray(X)
        except ValueError as error:
            raise InputError(f"the rows of {what} differ in length") from error
        if array.ndim == 1 and array.dtype.kind == "O":
            raise InputError(f"{what} must have rows and columns; for image paths, set backbone=")
        if array.dtype.kind not in "OU" or array.ndim != 2:
            return numbers(array, what)
        X = pd.DataFrame(np.array(X, object))
    frame = X.infer_objects().rename(columns=str)
    if 0 in frame.shape or frame.columns.has_duplicates:
        raise InputError(f"{what} is empty or has two columns of the same name")
    return frame


def _place(column: pd.Series, what: str) -> Place:
    return lambda row: f"{what}, row {row + 1}, column {column.name!r}"


def _numbers(column: pd.Series, meaning: Meaning, what: str) -> np.ndarray:
    distinct = Distinct.of(column).filled()
    parsed = numerals.parse(distinct.cells, None, meaning)
    if meaning.kind != "empty":
        return numerals.as_numbers(distinct, parsed, meaning, _place(column, what), f"column {column.name!r}")
    if not np.isfinite(parsed.values).all():
        log.warning("ignoring the text in column %r, which was empty in training", column.name)
    return distinct.by_row(np.where(np.isfinite(parsed.values), parsed.values, np.nan))


def floats(frame: pd.DataFrame, meanings: Mapping[str, Meaning], what: str) -> np.ndarray:
    """Of columns that are meant to hold numbers. Other text is an error, unless the column was empty."""
    converted = {
        name: kinds.as_floats(frame[name])
        if dtype.kind == "m"
        else _numbers(frame[name], meanings.get(name, Meaning("number")), what)
        for name, dtype in frame.dtypes.items()
        if not pd.api.types.is_numeric_dtype(dtype)
    }
    x = frame.assign(**converted).to_numpy(float, na_value=np.nan)
    if np.isinf(x).any():
        row, column = np.argwhere(np.isinf(x))[0]
        raise InputError(f"{what}, row {row + 1}, column {frame.columns[column]!r}: the value is infinite")
    return x


def seconds(column: pd.Series, meaning: Meaning, what: str) -> np.ndarray:
    """Of a column that is meant to hold dates."""
    if pd.api.types.is_datetime64_any_dtype(column.dtype):
        return dates.seconds_of(column)
    if not len((distinct := Distinct.of(column).filled()).cells):
        return np.full(len(column), np.nan)
    return dates.as_seconds(distinct, meaning, _place(column, what), f"column {column.name!r}")
