"""The cells under a header, from a delimited file or a sheet, into named columns."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data.dataset import Dataset, Options
from hgnn_jax.data.formats.headers import Row
from hgnn_jax.data.tables import assign_roles, positional_names
from hgnn_jax.data.typed import from_text

_BLOCK_CELLS = 1_000_000  # that are Python strings at one time


def _are_like(columns: list[pa.ChunkedArray], cells: list[str]) -> np.ndarray:
    """Which rows hold just these cells."""
    same = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if same.any():
            same &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), cell))
    return same


def from_cells(
    header: list[str] | None, table: pa.Table, lines: np.ndarray, path: Path, options: Options
) -> Dataset:
    """`lines` has each row's number in the file."""
    check_dense_size(table.num_rows, table.num_columns, path)
    for filler in filter(None, ([""] * table.num_columns, header)):  # it repeats where files were joined
        if (is_filler := _are_like(table.columns, filler)).any():
            table, lines = table.filter(~is_filler), lines[~is_filler]
    if not len(lines):
        raise InputError(f"{path} has no rows of data")
    columns = table.columns
    while columns[1:] and not (header[len(columns) - 1] if header else len(columns) == len(options.layout)):
        if not _are_like(columns[-1:], [""]).all():
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else positional_names(len(columns), options, path)
    names, roles = assign_roles([" ".join(name.split()) for name in names], options, path)
    return from_text(dict(zip(names, columns, strict=True)), lines, path, roles)


def from_rows(
    header: list[str] | None, rows: Iterator[Row], width: int, path: Path, options: Options
) -> Dataset:
    blocks, lines, schema = [], [], pa.schema([(str(i), pa.string()) for i in range(width)])
    while block := list(itertools.islice(rows, 1 + _BLOCK_CELLS // width)):
        for line, cells in block:
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells where the table has {width}; "
                    "the file may be cut off, or a cell may need quotes, or --delimiter may help"
                )
            lines.append(line)
        blocks.append(pa.record_batch([[cells[i] for _, cells in block] for i in range(width)], schema))
    return from_cells(header, pa.Table.from_batches(blocks, schema), np.array(lines), path, options)
