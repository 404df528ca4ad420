"""CSV, TSV and the like, into columns of cells."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.cells import GAP_SPELLINGS, looks_numeric
from hgnn_jax.data.grids import CellTypes, cell_types, from_cells, rows_like
from hgnn_jax.data.headers import HEAD_ROWS, Row, find_header
from hgnn_jax.data.record import Dataset, Options

_BLOCK_BYTES, _LONGEST_ROW = 4_000_000, 100_000_000
_LEAST_EVEN = 0.7  # of the rows that the best delimiter splits evenly, for another to be considered


def _rows(text: str, delimiter: str, path: Path | None = None) -> Iterator[Row]:
    """Those that are not blank. Given the `path` for a message, broken quoting is an error."""
    source = (line[0] for line in re.finditer(".*\n", text))
    if delimiter == " ":
        source = (line.strip().replace("\t", " ") + "\n" for line in source)
    source = (re.sub(rf'" +(?=[{re.escape(delimiter)}\n])', '"', line) for line in source)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))  # a cell may be a whole document
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=path is not None)
    try:
        stripped = ([cell.strip() for cell in row] for row in reader)
        yield from ((reader.line_num, cells) for cells in stripped if any(cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: broken quoting or a cut-off file") from error


def _find_delimiter(text: str, options: Options) -> tuple[str, int]:
    """The one that splits the first lines most evenly, and the number of cells that it gives."""
    found = {}
    for delimiter in options.delimiter or "\t;|, ":
        rows = [cells for _, cells in itertools.islice(_rows(text, delimiter), HEAD_ROWS)]
        sizes = [len(cells) for cells in rows]
        if sizes[:1] == [1] and rows[0][0] in options.text_columns:
            return "\t", 1  # the header of a lone column of text
        if widths := Counter(size for size in sizes if size > 1):
            width = max(widths, key=lambda size: (widths[size], size))
            top = sizes.index(width)  # titles are above it
            rank = widths[width] - len(sizes[top:]), -top, np.mean(list(map(looks_numeric, rows[-1])))
            found[delimiter] = (widths[width] / len(rows), rank, width, rows[-1])
    even = [key for key in found if found[key][0] >= _LEAST_EVEN * max(each[0] for each in found.values())]
    if even[1:] and even[-1] == " " and not all(re.fullmatch(r"-?\d+(,\d+)?", c) for c in found[" "][3]):
        even.pop()  # spaces are in dates and names too, but `1,5 2,5` is two numbers
    best = max(even, key=lambda delimiter: found[delimiter][1], default=None)
    return (best, found[best][2]) if best else (options.delimiter or "\t", 1)


def _parsed(text: str, delimiter: str, types: CellTypes, skip: int = 0, multiline: bool = False) -> pa.Table:
    names = [str(i) for i in range(len(types.may_be_numbers))]
    strings = {name: pa.string() for name, may in zip(names, types.may_be_numbers, strict=True) if not may}
    return pyarrow.csv.read_csv(
        pa.scalar(text, pa.large_string()).as_buffer(),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skip, block_size=_LONGEST_ROW if multiline else _BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=multiline, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=strings,
            null_values=GAP_SPELLINGS,
            true_values=[],
            false_values=[],
            decimal_point=types.decimal or ".",
        ),
    )


def _body(text: str, delimiter: str, types: CellTypes, skip: int, path: Path) -> tuple[pa.Table, np.ndarray]:
    """What follows line `skip`, and each row's line. Untidy text is first made one row a line."""
    width, has_quotes = len(types.may_be_numbers), '"' in text
    if delimiter != " " and not (has_quotes and (f'{delimiter} "' in text or text.count('"') % 2)):
        with contextlib.suppress(pa.ArrowInvalid):
            table = _parsed(text, delimiter, types, skip)
            is_whole = not has_quotes or table.num_rows == text.count("\n") - skip
            if is_whole and not len(rows_like(table.columns, [""] * width)):
                return table, np.arange(table.num_rows) + skip + 1
    tidy, lines = io.StringIO(), []
    writer = csv.writer(tidy)
    for line, cells in itertools.dropwhile(lambda row: row[0] <= skip, _rows(text, delimiter, path)):
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where the table has {width}; "
                "the file may be cut off, or a cell may need quotes, or --delimiter may help"
            )
        lines.append(line)
        writer.writerow(cells[:width])
    if not lines:
        raise InputError(f"{path} has no rows of data")
    return _parsed(tidy.getvalue(), ",", types, multiline=True), np.array(lines)


def _with_loose_quotes_quoted(text: str) -> str:
    """Sentences between tabs are often written as they are, and some open with a quote."""
    tabs = text[: text.index("\n")].count("\t")
    if tabs and '"' in text and text.count("\t") == tabs * text.count("\n"):
        return re.sub(
            r'(?<![^\t\n])(?!"([^"\t\n]|"")*" *[\t\n])"[^\t\n]*(?=[\t\n].)',
            lambda cell: '"{}"'.format(cell[0].replace('"', '""')),
            text,
        )
    return text


def read_delimited(text: str, path: Path, options: Options) -> Dataset:
    text = _with_loose_quotes_quoted(text)
    delimiter, width = _find_delimiter(text, options)
    head = list(itertools.islice(_rows(text, delimiter, path), HEAD_ROWS))
    header, skip = find_header(head, width, options, path)
    types = cell_types(header, [cells for line, cells in head if line > skip], width, options)
    table, lines = _body(text, delimiter, types, skip, path)
    return from_cells(header, table, lines, path, dataclasses.replace(options, decimal=types.decimal))
