"""Data frames of any library into Arrow, with a few plain types."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as strings, whatever their type."""
    if pa.types.is_duration(cells.type):
        return _strings(cells.to_pandas())
    return cells.cast(pa.string())


def as_written(cells: pa.ChunkedArray) -> pd.Series:
    """The cells as text to write out again. A moment has only the digits that it needs."""
    text = as_text(cells)
    if pa.types.is_timestamp(cells.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?$|\.0+$)", "")
    return text.to_pandas()


def _strings(column: pd.Series) -> pa.ChunkedArray:
    def text(value: object) -> bytes:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        return str(whole).encode(errors="replace")

    cells = [None if is_gap else text(value) for value, is_gap in zip(column, column.isna(), strict=True)]
    return pa.chunked_array([cells], pa.string())


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells with a gap for NaN, and in a type that Arrow's functions take."""
    kind = cells.type
    is_category = pa.types.is_dictionary(kind)
    if isinstance(kind.value_type if is_category else kind, pa.BaseExtensionType):  # periods and intervals
        cells = _strings(pa.table({"cells": cells}).to_pandas()["cells"])
    elif is_category and pa.types.is_string_view(kind.value_type):  # from Polars
        cells = cells.cast(pa.dictionary(pa.int32(), pa.string()))
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        cells = cells.cast(pa.float64())
        return pc.if_else(is_nan, None, cells) if pc.any(is_nan := pc.is_nan(cells)).as_py() else cells
    elif pa.types.is_date(kind):
        return cells.cast(pa.timestamp("s"))
    elif not is_category:
        is_kept = pa.types.is_integer, pa.types.is_boolean, pa.types.is_timestamp, pa.types.is_duration
        return cells if pa.types.is_nested(kind) or any(test(kind) for test in is_kept) else as_text(cells)
    return pc.dictionary_encode(as_text(cells)) if is_category else cells


def from_series(column: pd.Series) -> pa.ChunkedArray:
    """The column in Arrow. One that mixes types becomes text."""
    try:
        return _plain(pa.table({"cells": pa.array(column, from_pandas=True)})[0])
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        if isinstance(column.dtype, pd.SparseDtype):
            return from_series(column.sparse.to_dense())
        if column.astype(object).map(pd.api.types.is_list_like).any():
            return pa.chunked_array([pa.nulls(len(column), pa.list_(pa.null()))])
        cells = _strings(column)
        return pc.dictionary_encode(cells) if isinstance(column.dtype, pd.CategoricalDtype) else cells


def is_frame(X: object) -> bool:
    """Whether this has named columns: a frame of pandas or Polars, an Arrow table, or the like."""
    is_column = isinstance(X, pa.ChunkedArray) or len(getattr(X, "shape", (0, 0))) != 2
    return hasattr(X, "__arrow_c_stream__") and not is_column


def from_frame(X: object, rows: range | None = None) -> pa.Table:
    """The columns of anything that `is_frame`. pandas' index is one only if it has a name and was saved.

    `X` may be only these `rows` of what was saved.
    """
    if isinstance(X, pd.DataFrame):
        return pa.table([from_series(column) for _, column in X.items()], [str(name) for name in X.columns])
    table = X if isinstance(X, pa.Table) else pa.table(X)
    pandas = table.schema.pandas_metadata or {}
    # Parquet keeps categories of numbers as numbers, and a range only as its ends.
    categories = {c["field_name"] for c in pandas.get("columns", ()) if c["pandas_type"] == "categorical"}
    for index in pandas.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = range(index["start"], index["stop"], index["step"])
            values = values if rows is None else values[rows.start : rows.stop]
            if len(values) == table.num_rows:
                table = table.add_column(0, str(index["name"]), pa.array(np.array(values, int)))
    columns = [
        (name, pc.dictionary_encode(as_text(_plain(cells))) if name in categories else _plain(cells))
        for name, cells in zip(table.column_names, table.columns, strict=True)
        if not re.fullmatch(r"__index_level_\d+__", name)
    ]
    return pa.table([cells for _, cells in columns], [name for name, _ in columns])


def to_pandas(X: object) -> pd.DataFrame:
    """`X` as a pandas frame, if it is a frame of any other kind."""
    return from_frame(X).to_pandas() if is_frame(X) and not isinstance(X, pd.DataFrame) else X
