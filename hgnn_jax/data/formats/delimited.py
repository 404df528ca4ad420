"""CSV, TSV and the like, by Arrow's parser; and a sentence a line."""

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
import pyarrow.compute as pc
import pyarrow.csv

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import plain_name
from hgnn_jax.data.layout.headers import Row, find_header, named_table
from hgnn_jax.data.layout.totals import rows_like
from hgnn_jax.data.options import Options
from hgnn_jax.schema.cells import looks_numeric
from hgnn_jax.schema.table import HEAD_ROWS, Table

_BLOCK_BYTES, _LONGEST_CELL = 1_000_000, 100_000_000
_LEAST_EVEN = 0.7  # of the rows that the best delimiter splits evenly, for another to be considered
_QUOTED = rb'"(?:[^"]|"")*+"'
_ALIGNED = re.compile(r"(?=.*(  |\.\d* ))[-+\d.eE?NA]+( +[-+\d.eE?NA]+)+")  # several numbers, as one cell
_LOOSE_QUOTE = re.compile(rb'(?<![^\t\n])(?!"([^"\t\n]|"")*" *[\t\n])"[^\t\n]*(?=[\t\n].)')


def _head(text: bytes, delimiter: str) -> list[Row]:
    """The first rows that are not blank, which unlike a table's may differ in their lengths."""
    source: Iterator[str] = (line.decode() for line in io.BytesIO(text))
    if delimiter == " ":
        source = (line.strip().replace("\t", " ") + "\n" for line in source)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    limit = csv.field_size_limit(_LONGEST_CELL)  # a cell may be a whole document
    try:
        return list(itertools.islice((row for row in rows if any(row[1])), HEAD_ROWS))
    except csv.Error:  # a quote that never closes, which parsing will name
        return []
    finally:
        csv.field_size_limit(limit)


def _find_delimiter(text: bytes, options: Options) -> tuple[str, int]:
    """The delimiter that splits the first lines most evenly, and the number of cells that it gives."""
    found, texts = {}, [c.name for c in options.earlier.features if c.type not in ("number", "")]
    for delimiter in options.delimiter or "\t;|, ":
        rows = [cells for _, cells in _head(text, delimiter)]
        sizes = [len(cells) for cells in rows]
        if sizes[:1] == [1] and rows[0][0] in texts:
            return "\t", 1  # the header of a lone column of text
        if widths := Counter(size for size in sizes if size > 1):
            width = max(widths, key=lambda size: (widths[size], size))
            top = sizes.index(width)  # titles are above it
            rank = widths[width] - len(sizes[top:]), -top, np.mean(list(map(looks_numeric, rows[-1])))
            found[delimiter] = (widths[width] / len(rows), rank, width, rows[-1])
    even = [key for key in found if found[key][0] >= _LEAST_EVEN * max(each[0] for each in found.values())]
    if (
        even[1:]
        and even[-1] == " "
        and found[" "][0] == 1
        and "\t" in even
        and any(map(_ALIGNED.fullmatch, found["\t"][3]))
    ):
        return " ", found[" "][2]
    if even[1:] and even[-1] == " " and not all(re.fullmatch(r"-?\d+(,\d+)?", c) for c in found[" "][3]):
        even.pop()  # spaces are in dates and names too, but `1,5 2,5` is two numbers
    best = max(even, key=lambda delimiter: found[delimiter][1], default=None)
    return (best, found[best][2]) if best else (options.delimiter or "\t", 1)


def _unpadded(text: bytes, delimiter: str) -> bytes:
    """The text without spaces around quoted cells; and with single ones, if they are the delimiter."""
    mark = re.escape(delimiter).encode()
    if delimiter == " ":
        cell = rb"[ \t]*+(%b|[^ \t\n]+)(?:[ \t]*+(?=\n)|([ \t]))?" % _QUOTED
        return re.sub(cell, lambda found: found[1] + b" " * bool(found[2]), text)
    has_spaced_quotes = b'"' in text and (b' "' in text or b'" ' in text)  # far quicker than the pattern
    if has_spaced_quotes and re.search(rb' "(?<![^%b\n ] ")|" +[%b\n]' % (mark, mark), b"\n" + text):
        return re.sub(rb"(?<![^%b\n]) *(%b) *(?=[%b\n])" % (mark, _QUOTED, mark), rb"\1", text)
    return text


def _parsed(text: bytes, delimiter: str, width: int, in_one_block: bool = False) -> pa.Table:
    """A row for each line, blank ones too. Only `in_one_block` may a cell have several lines."""
    names, block = [str(i) for i in range(width)], len(text) + 1 if in_one_block else _BLOCK_BYTES
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=names, block_size=min(block, 2**31 - 1)),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=in_one_block, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )


def _evened(body: bytes, delimiter: str, width: int, first_line: int, path: Path) -> bytes:
    """The rows without delimiters past their last cell, or an error that names the first other uneven one."""
    mark = re.escape(delimiter).encode()
    cell = rb'(?>%b|(?!")[^%b\n]*+)' % (_QUOTED, mark)
    row = rb"(?:[ \t%b]*+(?=\n)|(%b(?:%b%b){%d})[ %b]*+)\n" % (mark, cell, mark, cell, width - 1, mark)
    end = re.match(rb"(?:%b)*+" % row, body).end()  # type: ignore[union-attr]
    if end == len(body):
        return re.sub(row, rb"\1\n", body)
    found = [len(cells) for _, cells in _head(body[end:], delimiter)[:1]]
    cause = "broken quoting or a cut-off file"
    if found and found != [width]:
        cause = (
            f"{found[0]} cells where the table has {width}; the file may be cut off, or a cell may need "
            "quotes, or --delimiter may help"
        )
    line = first_line + body.count(b"\n", 0, end)
    raise InputError(f"{path}, line {line}: {cause}")


def _with_loose_quotes_quoted(text: bytes) -> bytes:
    """The text with any stray quote escaped: sentences between tabs are often written as they are."""
    tabs = text[: text.index(b"\n")].count(b"\t")
    if not (tabs and b'"' in text and re.fullmatch(rb"(?:(?:[^\t\n]*+\t){%d}[^\t\n]*+\n)*+" % tabs, text)):
        return text
    return _LOOSE_QUOTE.sub(lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), text)


def _cells(
    body: bytes, delimiter: str, width: int, first_line: int, path: Path
) -> tuple[pa.Table, np.ndarray]:
    """The rows, and the index of each one's first line."""
    with contextlib.suppress(pa.ArrowInvalid):
        cells, last_line = _parsed(body, delimiter, width), body[body.rfind(b"\n", 0, -1) + 1 :]
        if b'"' not in body or (cells.num_rows == body.count(b"\n") and last_line.count(b'"') % 2 == 0):
            return cells, np.arange(cells.num_rows)
    cells = _parsed(_evened(body, delimiter, width, first_line, path), delimiter, width, in_one_block=True)
    heights = 1 + np.sum([pc.count_substring(column, "\n").to_numpy() for column in cells.columns], axis=0)
    return cells, np.cumsum(heights) - heights


def _whole_rows(blocks: Iterator[bytes], delimiter: str) -> Iterator[bytes]:
    """The text in blocks that do not end within a quoted cell."""
    mark = re.escape(delimiter).encode()
    cell = rb'(?> *%b[^%b\n]*+|(?! *")[^%b\n]*+)' % (_QUOTED, mark, mark)
    rows, text = re.compile(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, mark, cell)), next(blocks)
    for more in blocks:
        text = _with_loose_quotes_quoted(text)
        end = rows.match(text).end() if b'"' in text else len(text)  # type: ignore[union-attr]
        if len(text) - end > _LONGEST_CELL:  # a quote that never closes, which parsing will name
            break
        if end:
            yield text[:end]
        text = text[end:] + more
    yield _with_loose_quotes_quoted(text)


def _rows(
    body: bytes, delimiter: str, width: int, first_line: int, path: Path
) -> tuple[pa.Table, np.ndarray]:
    """The rows, and each one's line number."""
    cells, starts = _cells(body, delimiter, width, first_line, path)
    if width > 1 and (is_blank := rows_like(cells.columns, [""] * width)).any():
        every_line = body.split(b"\n")  # an empty one is no row, but one of delimiters is a row of gaps
        is_blank[is_blank] = [delimiter.encode() not in every_line[start] for start in starts[is_blank]]
        cells, starts = cells.filter(~is_blank), starts[~is_blank]
    return cells, first_line + starts


def delimited_blocks(file: File) -> Iterator[Table]:
    """A table for each block of the file. The first shows the delimiter, the names and the decimal mark."""
    top = _with_loose_quotes_quoted(file.text)
    delimiter, width = _find_delimiter(top, file.options)
    (header, skip), first = find_header(_head(top, delimiter), width, file), None
    line = skip + 1
    for text in _whole_rows(file.blocks(), delimiter):
        body, skip = _unpadded(text.split(b"\n", skip)[-1], delimiter), 0
        if not body:
            continue
        cells, numbers = _rows(body, delimiter, width, line, file.path)
        if first is None:
            first = dataclasses.replace(
                named_table(header, cells, numbers, file), has_semicolons=delimiter == ";"
            )
            yield first
        else:
            cells = pa.table(cells.columns[: len(first.names)], first.names)
            yield dataclasses.replace(
                first, cells=cells, locate=file.locator(numbers), decimal_elsewhere=first.decimal_mark
            )
        line += body.count(b"\n")
    if first is None:
        raise InputError(f"{file.path} has no rows of data")


def read_delimited(file: File) -> Table:
    (table,) = delimited_blocks(file)
    return table


def are_sentences(file: File) -> bool:
    """Whether this is a `.txt` without columns or a header, for a model that takes one column of text."""
    options, used = file.options, [column for column in file.options.earlier.columns if column.is_used]
    if [column.type for column in used] != ["text"] or options.delimiter or options.header:
        return False
    has_header = used[0].name.casefold() in re.split(r'"? ?[,;|] ?"?', file.head[0].casefold().strip('"'))
    has_columns = all("\t" in line for line in file.head)
    return plain_name(file.path).suffix.lower() == ".txt" and not has_header and not has_columns


def sentence_blocks(file: File) -> Iterator[Table]:
    (name,), line = (column.name for column in file.options.earlier.columns if column.is_used), 1
    for text in file.blocks():
        sentences = [each.strip() for each in text.decode().split("\n")[:-1]]
        numbers, line = range(line, line + len(sentences)), line + len(sentences)
        yield Table(pa.table({name: sentences}), str(file.path), file.locator(numbers), is_text=True)


def read_sentences(file: File) -> Table:
    (table,) = sentence_blocks(file)
    return table
