"""A file's `Table` into a `Dataset`: first its roles, and once all files are joined, its types."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.formats.text import plain_name
from hgnn_jax.data.options import Options
from hgnn_jax.schema.roles import assign_roles, read_names, read_weights
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table


def from_table(table: Table, options: Options) -> Dataset:
    """The labels, tasks and weights. The features stay in `table` until `with_types`."""
    rows, origin = table.cells.num_rows, table.origin
    check_dense_size(rows, table.cells.num_columns, origin)
    schema = assign_roles(table.names, options, origin)
    if not (rows and schema.features):
        raise InputError(f"{origin} has no {'feature columns' if rows else 'rows of data'}")
    said = {"decimal": table.decimal or options.decimal, "date_order": options.date_order}
    table = dataclasses.replace(table.renamed(schema.names), **said)  # type: ignore[arg-type]
    y = None
    if schema.labels and not options.labels:
        y = read_names(table.columns[schema.labels[0]], "label", required=options.labelled)
    elif options.labels and options.labelled:
        y = np.stack([read_names(table.columns[name], "label", required=False) for name in schema.labels], 1)
    domain = repeated(plain_name(Path(origin)).stem, rows)
    if schema.task is not None:
        domain = read_names(table.columns[schema.task], "task", required=True)
    weight = next((read_weights(table.columns[name]) for name in schema.with_role("weight")), None)
    features = schema.with_role("feature")
    if options.earlier.is_typed:  # other columns may hold anything
        wanted = {column.name for column in options.earlier.features if column.type != "id"}
        features = [name for name in features if name in wanted] or features
    x = pd.DataFrame(index=range(rows))
    return Dataset(x, y, domain, origin, schema=schema, weight=weight, table=table.select(features))


def _ends_in_totals(x: pd.DataFrame) -> bool:
    """Whether in half the columns of numbers, or more, the last cell is the sum of three or more others."""
    numeric = (cells for _, cells in x.items() if cells.dtype.kind in "iuf")
    columns = (cells.to_numpy(float, na_value=0) for cells in numeric)
    are_sums = [np.isclose(v[-1], v[:-1].sum()) and (v[:-1] > 0).sum() >= 3 for v in columns]
    return any(are_sums) and 2 * sum(are_sums) >= len(are_sums)


def _as_before_the_schema(x: pd.DataFrame, table: Table, schema: Schema) -> pd.DataFrame:
    """The features as an older run took their digest: dates as written, and unused columns empty."""
    dated = (name for name in x if x[name].dtype.kind == "M" and not table.date_order)
    written = {
        data.name: data.filled.text() if data.floats is None else data.floats
        for data in map(table.columns.__getitem__, dated)
        if data.is_string
    }
    return x.assign(**written).reindex(columns=schema.with_role("feature"))


def with_types(data: Dataset, options: Options) -> Dataset:
    """`data` with its features read: by the earlier schema if that has types, or else by a new one."""
    if (table := data.table) is None:
        if options.column_types and not options.earlier.columns:
            raise InputError(f"{data.origin} is no table, so --column-type does not apply")
        return data
    schema = data.schema
    if options.earlier.is_typed:
        x = options.earlier.apply(table)
    elif options.width and not options.earlier_names:  # it has to match a matrix
        x = Schema.of_numbers(table.names).apply(table)
    else:
        schema = schema.fit(table, options.column_types)
        x = schema.apply(table)
    if _ends_in_totals(x):
        log.warning("%s: the last row is read as data, but looks like totals; if so, remove it", data.origin)
    x = _as_before_the_schema(x, table, schema) if options.resumes_older_run else x
    return dataclasses.replace(data, x=x, schema=schema, table=None)
