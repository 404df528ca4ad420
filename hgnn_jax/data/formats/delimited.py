"""CSV, TSV and the like, into columns of cells."""

import csv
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
from hgnn_jax.data.dataset import Dataset, Options
from hgnn_jax.data.formats.grids import from_cells, from_rows
from hgnn_jax.data.formats.headers import HEAD_ROWS, Row, find_header
from hgnn_jax.schema.cells import looks_numeric

_BLOCK_BYTES, _LONGEST_ROW = 1_000_000, 100_000_000
_LEAST_EVEN = 0.7  # of the rows that the best delimiter splits evenly, for another to be considered
_LOOSE_QUOTE = re.compile(rb'(?<![^\t\n])(?!"([^"\t\n]|"")*" *[\t\n])"[^\t\n]*(?=[\t\n].)')


def _rows(text: bytes, delimiter: str, path: Path | None = None) -> Iterator[Row]:
    """Those that are not blank. Given the `path` for a message, broken quoting is an error."""
    source = (line.decode() for line in io.BytesIO(text))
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


def _find_delimiter(text: bytes, options: Options) -> tuple[str, int]:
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


def _parsed(text: bytes, delimiter: str, width: int, skip: int) -> pa.Table | None:
    """What follows line `skip`, by Arrow's fast parser. None unless every line is one tidy row."""
    has_quotes, names = b'"' in text, [str(i) for i in range(width)]
    is_cut_off = text[text.rfind(b"\n", 0, -1) :].count(b'"') % 2
    is_padded = has_quotes and re.search(rb' "(?<=%b ")' % re.escape(delimiter).encode(), text)
    if delimiter == " " or is_cut_off or is_padded:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return None if has_quotes and table.num_rows != text.count(b"\n") - skip else table


def _with_loose_quotes_quoted(text: bytes) -> bytes:
    """Sentences between tabs are often written as they are, and some open with a quote."""
    tabs = text[: text.index(b"\n")].count(b"\t")
    if not (tabs and b'"' in text and text.count(b"\t") == tabs * text.count(b"\n")):
        return text
    return _LOOSE_QUOTE.sub(lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), text)


def read_delimited(text: bytes, path: Path, options: Options) -> Dataset:
    text = _with_loose_quotes_quoted(text)
    delimiter, width = _find_delimiter(text, options)
    header, skip = find_header(_rows(text, delimiter, path), width, options, path)
    if (table := _parsed(text, delimiter, width, skip)) is None:
        return from_rows(
            header, (row for row in _rows(text, delimiter, path) if row[0] > skip), width, path, options
        )
    return from_cells(header, table, np.arange(table.num_rows) + skip + 1, path, options)
