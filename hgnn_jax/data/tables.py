"""A file's `Table` into a `Dataset`: first its roles, and once all files are joined, its types."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.formats.text import plain_name
from hgnn_jax.data.layout import totals
from hgnn_jax.data.options import Options
from hgnn_jax.schema.arrow import as_written
from hgnn_jax.schema.dependence import Context, with_time_and_subject
from hgnn_jax.schema.roles import AUTO, assign_roles, find_columns, read_names, read_weights
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.task_names import read_tasks


def as_described(table: Table, options: Options) -> Table:
    """The table, with what the user has said about its numbers and dates."""
    return dataclasses.replace(table, decimal=table.decimal or options.decimal, date_order=options.date_order)


def data_rows(table: Table, keeps_blank_rows: bool, above: totals.Above | None = None) -> np.ndarray:
    """A mask of the rows that are neither blank, nor a header, nor totals. `above` are any earlier blocks."""
    is_blank = totals.blank_rows(table)
    rows = np.flatnonzero(~is_blank & ~totals.repeated_headers(table))
    is_total = totals.totals(table if len(rows) == len(is_blank) else table.take(rows), above)
    if is_total.any():
        first, more = (
            table.place(rows[is_total][0]),
            f", and {is_total.sum() - 1:,} more like it" * bool(is_total.sum() > 1),
        )
        log.warning("%s: passing over this row of totals%s", first, more)
    is_data = is_blank & keeps_blank_rows
    is_data[rows[~is_total]] = True
    return is_data


def _labels(table: Table, name: str, marks: Sequence[str], required: bool) -> np.ndarray:
    """A column's labels, with None at a gap. One that the user's `marks` stand for is never an error."""
    if not marks:
        return read_names(table.columns[name], "label", required)
    y, rows = np.full(table.cells.num_rows, None), ~table.columns[name].is_marked(marks)
    y[rows] = read_names(table.select([name]).take(rows).columns[name], "label", required)
    return y


def kept_cells(table: Table, options: Options) -> pd.DataFrame | None:
    """The columns that `options.keep` names, as text."""
    if not options.keep:
        return None
    names = find_columns("keep", options.keep, table.names, Options(), table.origin)
    if lists := [name for name in names if pa.types.is_nested(table.cells[name].type)]:
        raise InputError(f"{table.origin}, column {lists[0]!r} holds lists, which --keep cannot copy")
    return pd.DataFrame({name: as_written(table.cells[name]) for name in names})


def from_table(table: Table, options: Options, is_data: np.ndarray | None = None) -> Dataset:
    """The labels, tasks and weights. The features stay in `table` until `with_types`.

    `is_data` is the mask from `data_rows`, if that is known.
    """
    origin = table.origin
    check_dense_size(table.cells.num_rows, table.cells.num_columns, origin)
    schema = assign_roles(table.names, options, origin)
    table = as_described(table, options)
    if is_data is None:
        is_data = data_rows(table, options.keeps_blank_rows and schema.task is None)
    if not ((rows := int(is_data.sum())) and schema.features):
        raise InputError(f"{origin} has no {'feature columns' if rows else 'rows of data'}")
    table = (table if is_data.all() else table.take(is_data)).renamed(schema.names)
    kept = kept_cells(table, options)
    y, marks = None, (*options.missing, *options.earlier.missing)
    if schema.labels and not options.labels:
        y = _labels(table, schema.labels[0], marks, required=options.labelled)
    elif options.labels and options.labelled:
        y = np.stack([_labels(table, name, marks, required=False) for name in schema.labels], 1)
    domain = repeated(plain_name(Path(origin).absolute()).stem, rows)
    if schema.task is not None:
        domain = read_tasks(table, schema.tasks)
    weight = next((read_weights(table.columns[name]) for name in schema.with_role("weight")), None)
    if table.weights is not None:
        weight = table.weights * (1 if weight is None else weight)
    features = schema.feature_names
    if options.earlier.is_typed:  # other columns may hold anything
        wanted = {column.name for column in options.earlier.features if column.type != "id"}
        features = [name for name in features if name in wanted] or features
    x = pd.DataFrame(index=range(rows))
    table, skipped = table.select(features), tuple(np.flatnonzero(~is_data).tolist())
    return Dataset(
        x, y, domain, origin, schema=schema, weight=weight, table=table, skipped=skipped, kept=kept
    )


def _as_before_the_schema(x: pd.DataFrame, table: Table, schema: Schema) -> pd.DataFrame:
    """The features as an older run took their digest: dates as written, and unused columns empty."""
    dated = (name for name in x if x[name].dtype.kind == "M" and not table.date_order)
    written = {
        data.name: data.filled.text() if data.floats is None else data.floats
        for data in map(table.columns.__getitem__, dated)
        if data.is_string
    }
    return x.assign(**written).reindex(columns=schema.feature_names)


def with_types(data: Dataset, options: Options) -> Dataset:
    """`data` with its features read: by the earlier schema if that has types, or else by a new one."""
    if (table := data.table) is None:
        if options.column_types and not options.earlier.columns:
            raise InputError(f"{data.origin} is no table, so --column-type does not apply")
        if {options.time, options.subject} - {None, AUTO} and not options.earlier.columns:
            raise InputError(f"{data.origin} is no table, so --time and --subject do not apply")
        if options.missing and not options.labelled and isinstance(data.x, np.ndarray) and data.x.ndim == 2:
            numbers = pd.to_numeric(pd.Series(options.missing), errors="coerce").to_numpy(data.x.dtype)
            return dataclasses.replace(data, x=np.where(np.isin(data.x, numbers), np.nan, data.x))
        return data
    schema, marks = data.schema, dict.fromkeys(table.names, options.missing)
    if options.earlier.is_typed:
        x = options.earlier.apply(table.with_gaps(marks))
    elif options.width and not options.earlier_names:  # it has to match a matrix
        x = Schema.of_numbers(table.names).apply(table.with_gaps(marks))
    else:
        schema = schema.fit(table, options.column_types, options.missing)
        roles = (None, None) if options.resumes_older_run else (options.time, options.subject)
        schema, x = with_time_and_subject(schema, table, Context.of(data.domain, data.y), *roles)
    x = _as_before_the_schema(x, table, schema) if options.resumes_older_run else x
    return dataclasses.replace(data, x=x, schema=schema, table=None)
