"""Where a table starts in a file or a sheet: the titles above it, and whether it has a header."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.cells import MISSING, is_word
from hgnn_jax.schema.table import Table

Row = tuple[int, list[str]]  # its line's number, and its cells


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    sparse = filled == 1 < width or filled < width / 2
    return is_word(cells[0]) and (sparse or len(cells) < width - 1 or cells[0].startswith("# "))


def _has_header(head: list[list[str]], file: File) -> bool:
    first, body, options = head[0], head[1:], file.options
    if options.header is not None:
        return options.header
    named = (*options.label_columns, options.task, options.weight, *options.ignore, *options.earlier_names)
    known = {name.casefold() for name in named if name and is_word(name)}
    if known & {cell.casefold() for cell in first} or first == [str(i) for i in range(max(len(first), 3))]:
        return True
    columns = [[c for c in column if c.lower() not in MISSING] for column in zip(*body, strict=False)]
    tops = [(top, column) for top, column in zip(first, columns, strict=False) if column and is_word(top)]
    if not body and not options.earlier_names:
        return any(map(is_word, first))
    if any(np.mean([not is_word(cell) for cell in column]) >= 0.5 for _, column in tops):
        return True
    repeating = [(top, column) for top, column in tops if len(set(column)) < len(column) / 5]
    if repeating and not any(top in column for top, column in repeating) and not options.earlier_names:
        if {"label", "class", "target"} & {top.casefold() for top, _ in repeating}:
            return True
        raise InputError(
            f"{file.path}: cannot tell whether the first row is a header; add --header yes or no"
        )
    return False


def find_header(head: list[Row], width: int, file: File) -> tuple[list[str] | None, int]:
    """Any header among the first rows that are not blank, and the number of the last line above the data."""
    path = file.path
    if not head:
        raise InputError(f"{path} has no rows of data")
    used = max((i + 1 for _, cells in head for i, cell in enumerate(cells[:width]) if cell), default=0)
    skip = 0
    while len(head) > 1 and _is_title(head[0][1], used):
        (skip, _), *head = head
        log.info("%s: skipped line %d as a title", path, skip)
    if not _has_header([cells for _, cells in head], file):
        return None, skip
    skip, header = head[0]
    if len(header) == width - 1:  # rows end in a delimiter, or start with a name, as R writes them
        header = [*header, ""] if used < width else ["", *header]
    if len(header) < width or any(header[width:]):
        raise InputError(f"{path}: the header has {len(header)} names but the rows have {width} cells")
    return header[:width], skip


def _rows_like(columns: list[pa.ChunkedArray], cells: list[str]) -> np.ndarray:
    """A mask of the rows that hold just these cells."""
    same = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if same.any():
            same &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), cell))
    return same


def named_table(header: list[str] | None, cells: pa.Table, numbers: np.ndarray, file: File) -> Table:
    """The `cells` below a header, without blank rows. `numbers` has each row's line."""
    for filler in filter(None, ([""] * cells.num_columns, header)):  # it repeats where files were joined
        if (is_filler := _rows_like(cells.columns, filler)).any():
            cells, numbers = cells.filter(~is_filler), numbers[~is_filler]
    columns, expected = cells.columns, len(file.options.earlier_names)
    while columns[1:] and not (header[len(columns) - 1] if header else len(columns) == expected):
        if not _rows_like(columns[-1:], [""]).all():
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else file.options.positional_names(len(columns), file.path)
    cells = pa.table(columns, [" ".join(name.split()) for name in names])
    return Table(cells, str(file.path), file.locator(numbers), is_text=True)
