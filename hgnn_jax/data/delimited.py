"""CSV, TSV and the like: find the table in the text, its header, and each column's type."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data import cells as cell_types
from hgnn_jax.data import text as text_files
from hgnn_jax.data.limits import check_dense_size
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.data.tables import assign_roles, from_frame, positional_names
from hgnn_jax.data.text import looks_numeric

Row = tuple[int, list[str]]


def _is_word(cell: str) -> bool:
    return (
        not looks_numeric(cell)
        and not re.fullmatch(cell_types.INFINITE, cell)
        and cell.lower() not in cell_types.MISSING
    )


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    sparse = filled == 1 < width or filled < width / 2
    return _is_word(cells[0]) and (sparse or len(cells) < width - 1 or cells[0].startswith("# "))


def _has_header(head: list[list[str]], options: Options, path: Path) -> bool:
    first, body = head[0], head[1:]
    if options.header is not None:
        return options.header
    known = [
        name
        for name in (*options.label_columns, options.task, options.weight, *options.layout)
        if name and _is_word(name)
    ]
    if set(known) & set(first) or (len(first) > 2 and first == [str(i) for i in range(len(first))]):
        return True
    columns = [[c for c in column if c.lower() not in cell_types.MISSING] for column in zip(*body)]  # noqa: B905
    tops = [(top, column) for top, column in zip(first, columns, strict=False) if column and _is_word(top)]
    if not body and not options.layout:
        return any(map(_is_word, first))
    if any(np.mean([not _is_word(cell) for cell in column]) >= 0.5 for _, column in tops):
        return True
    repeating = [(top, column) for top, column in tops if len(set(column)) < len(column) / 5]
    if repeating and not any(top in column for top, column in repeating) and not options.layout:
        raise InputError(f"{path}: cannot tell whether the first row is a header; add --header yes or no")
    return False


def _columns(rows: Iterator[Row], width: int, path: Path) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The cells by column, in Arrow's compact strings, and each row's line number."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    numbers: list[int] = []
    while block := list(itertools.islice(rows, 1 + 1_000_000 // width)):
        for number, cells in block:
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells where the table has {width}; "
                    "the file may be cut off, or a cell may need quotes"
                )
            numbers.append(number)
        check_dense_size(len(numbers), width, path)
        for column, values in zip(chunks, zip(*(cells for _, cells in block), strict=False), strict=False):
            column.append(pa.array(values, pa.string()))
    if not numbers:
        raise InputError(f"{path} has no rows of data")
    return [pa.chunked_array(column) for column in chunks], numbers


def _split_table(text: str, options: Options, path: Path) -> tuple[list[str] | None, Iterator[Row], int]:
    """The header if there is one, the rows of data, and their width."""
    delimiter, width = text_files.find_delimiter(text)
    rows = text_files.rows(text, delimiter, path)
    head = list(itertools.islice(rows, 200))
    if not head:
        raise InputError(f"{path} has no rows of data")
    used = max(i + 1 for _, cells in head for i, cell in enumerate(cells[:width]) if cell)
    while len(head) > 1 and _is_title(head[0][1], used):
        log.info("%s: skipped line %d as a title", path, head.pop(0)[0])
    if not _has_header([cells for _, cells in head], options, path):
        return None, itertools.chain(head, rows), width
    header = head[0][1]
    if len(header) == width - 1:  # rows end in a delimiter, or start with a name, as R writes them
        header = [*header, ""] if used < width else ["", *header]
    if len(header) < width or any(header[width:]):
        raise InputError(f"{path}: the header has {len(header)} names but the rows have {width} cells")
    repeats = (row for row in itertools.chain(head[1:], rows) if row[1] != head[0][1])
    return header[:width], repeats, width


def _identifiers(cells: pa.ChunkedArray, values: np.ndarray | None, decimal: str | None) -> pd.Series:
    """Labels and task names stay as written, so that `007`, `+1` and `NA` come back as given."""
    if values is None:
        return cell_types.as_text(cells, pc.is_in(cells, pa.array(["", "?", "#N/A"])).to_numpy())
    written = cell_types.as_text(cells, np.isnan(values))
    plain = re.compile(r"[-+]?\d+" if decimal == "," else r"[-+]?[\d.]+([eE][-+]?\d+)?")
    for row, cell in enumerate(written):
        if cell is not None and not plain.fullmatch(cell):
            written.iat[row] = repr(float(values[row]))
    return written


def read_delimited(text: str, path: Path, options: Options) -> Dataset:
    header, rows, width = _split_table(text, options, path)
    columns, numbers = _columns(rows, width, path)
    while len(columns) > 1 and not (header and header[len(columns) - 1]) and not any(columns[-1].to_numpy()):
        if header is None and len(columns) == len(options.layout):
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else positional_names(len(columns), options, path)
    names, roles = assign_roles([" ".join(name.split()) for name in names], options, path)
    decimal = options.decimal or cell_types.file_decimal(columns)
    frame = {}
    for name, cells in zip(names, columns, strict=True):
        if name in roles.ignore:
            continue
        identifies, values = name in (*roles.label_columns, roles.task), None
        if name not in options.text_columns:

            def place(row: int, name: str = name) -> str:
                return f"{path}, line {numbers[row]}, column {name!r}"

            values = cell_types.parse_numbers(cells, decimal, place, lenient=identifies)
        if identifies:
            frame[name] = _identifiers(cells, values, decimal)
        else:
            frame[name] = (
                cell_types.as_text(cells, cell_types.is_missing(cells)) if values is None else values
            )
    return from_frame(pd.DataFrame(frame), roles, path, np.array(numbers))
