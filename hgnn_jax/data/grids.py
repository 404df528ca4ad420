"""A grid of cells in text, from a delimited file or a sheet, into a table with typed columns."""

import contextlib
import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data import quantities
from hgnn_jax.data.cells import Distinct, Place, is_among, is_missing, matches
from hgnn_jax.data.headers import HEAD_ROWS
from hgnn_jax.data.limits import check_dense_size
from hgnn_jax.data.meaning import MOST, Meaning
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.data.tables import assign_roles, from_frame, positional_names

_NO_NAME = ("", "?", "#N/A")  # in a column of labels or tasks
_NO_LABEL = (*_NO_NAME, "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_CATEGORY_WORDS = {"na", "none"}  # North America, or no garage
_SAMPLE = 1000


def _rows_like(columns: list[pa.ChunkedArray], cells: list[str]) -> np.ndarray:
    rows = np.flatnonzero(is_among(columns[0], cells[:1]))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        rows = rows[is_among(column.take(rows), [cell])] if len(rows) else rows
    return rows


def _plain_numbers(cells: pa.ChunkedArray, decimal: str | None) -> np.ndarray | None:
    """The quick way, for a column of nothing but digits and gaps."""
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if not matches(cells[:HEAD_ROWS], r"[^,]*\d|.{0,4}").all():  # a cast is slow to fail
        return None
    if not is_missing(cells[:_SAMPLE]).any():
        with contextlib.suppress(pa.ArrowInvalid):
            return pc.cast(cells, pa.float64()).to_numpy()
    with contextlib.suppress(pa.ArrowInvalid):
        return pc.cast(pc.if_else(pa.array(is_missing(cells)), None, cells), pa.float64()).to_numpy()
    return None


def _numbers(
    cells: pa.ChunkedArray, decimal: str | None, known: Meaning | None, place: Place, where: str
) -> tuple[np.ndarray, Meaning] | None:
    """None if the column holds text. `known` is its meaning in an earlier file."""
    known = known if known and known.kind == "number" else None
    mark = decimal or quantities.remembered_mark(known, has_comma=False)
    if (values := _plain_numbers(cells, mark)) is not None:
        if known is not None:
            quantities.note_units([""] * (not np.isnan(values).all()), known, where)
        return values, known or Meaning(
            "number", "," if mark == "," else None, ("",), quantities.largest(values)
        )
    column = Distinct.of_cells(cells).filled()
    if np.isnan(quantities.parse(column.cells[:_SAMPLE]).values).all():
        return None
    parsed = quantities.parse(column.cells, decimal, known)
    meaning = quantities.number_meaning(column, parsed)
    if known and column.share(~np.isnan(parsed.values)) >= MOST:
        meaning = known
    return meaning and (quantities.as_numbers(column, parsed, meaning, place, where), meaning)


def _as_text(column: Distinct) -> pd.Series:
    return pd.Series(column.by_row(np.array(column.cells.to_pylist(), object), None), dtype=object)


def _words(
    cells: pa.ChunkedArray, known: Meaning | None, decides: bool, where: str
) -> tuple[pd.Series, Meaning]:
    """A file spells its gaps in one way. Beside that, `None` and `NA` are categories."""
    column = Distinct.of_cells(cells)
    lower, kept = pc.ascii_lower(column.cells), set(known.words if known else ())
    is_gap = is_missing(column.cells)
    spellings = set(lower.filter(pa.array(is_gap)).to_pylist())
    if decides and len(spellings) > 1 and spellings <= {"", *_CATEGORY_WORDS} and not is_gap.all():
        kept |= spellings - {""}
        log.info("%s has %s as a category, not as a gap", where, " and ".join(map(repr, sorted(kept))))
    text = _as_text(column.without(is_gap & ~is_among(lower, kept)))
    return text, known._replace(words=tuple(sorted(kept))) if known else Meaning(
        "category", words=tuple(sorted(kept))
    )


def _names(
    cells: pa.ChunkedArray, decimal: str | None, are_labels: bool, place: Place, where: str
) -> pd.Series:
    """Labels and tasks stay as written, so that `007` and `+1` come back as given; but `1,5` is 1.5."""
    column = Distinct.of_cells(cells)
    filled = column.filled()
    plain = matches(filled.cells, r"[-+]?\d+" if decimal == "," else r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    if plain.all():
        return _as_text(filled)
    parsed = quantities.parse(filled.cells, decimal)
    meaning = quantities.number_meaning(filled, parsed)
    is_usual = (
        ~np.isnan(parsed.values) & ~parsed.is_stray & np.isin(parsed.units, meaning.units if meaning else ())
    )
    if meaning and is_usual.all() and (are_labels or not re.search(r"\w", meaning.units[0])):
        values = quantities.as_numbers(filled, parsed, meaning, place, where)
        written = _as_text(filled)
        return written.where(
            filled.by_row(plain, True), pd.Series(list(map(repr, values.tolist())), dtype=object)
        )
    are_codes = matches(filled.cells, "[A-Z]{2}").all()  # then NA is one too, such as North America
    gaps = set(_NO_LABEL if are_labels else _NO_NAME) - ({"NA"} if are_codes else set())
    if is_among(column.cells, set(_NO_LABEL) - gaps).any():
        log.warning("%s has cells such as NA, which are taken for a name, not for a gap", where)
    return _as_text(column.without(is_among(column.cells, gaps)))


def _data_rows(
    header: list[str] | None, table: pa.Table, lines: np.ndarray
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Stripped, and without blank rows or repeats of the header."""
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    spare = [_rows_like(columns, cells) for cells in ([""] * len(columns), header) if cells]
    is_data = ~np.isin(np.arange(len(lines)), np.concatenate(spare))
    if is_data.all():
        return columns, lines
    return [column.filter(pa.array(is_data)) for column in columns], lines[is_data]


def from_cells(
    header: list[str] | None, table: pa.Table, lines: np.ndarray, path: Path, options: Options
) -> Dataset:
    """`lines` has each row's number in the file."""
    check_dense_size(table.num_rows, table.num_columns, path)
    columns, lines = _data_rows(header, table, lines)
    if not len(lines):
        raise InputError(f"{path} has no rows of data")
    while (
        len(columns) > 1 and not (header and header[len(columns) - 1]) and is_among(columns[-1], [""]).all()
    ):
        if header is None and len(columns) == len(options.layout):
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else positional_names(len(columns), options, path)
    names, roles = assign_roles([" ".join(name.split()) for name in names], options, path)
    decimal = options.decimal or quantities.file_decimal(cells[:HEAD_ROWS] for cells in columns)
    frame, meanings = {}, {}
    for name, cells in zip(names, columns, strict=True):
        known, where = options.meanings.get(name), f"{path}, column {name!r}"

        def place(row: int, name: str = name) -> str:
            return f"{path}, line {lines[row]}, column {name!r}"

        if name in roles.ignore:
            continue
        if name in (*roles.label_columns, roles.task):
            frame[name] = _names(cells, decimal, name != roles.task, place, where)
        elif options.is_unused(name):
            frame[name] = _words(cells, known, False, where)[0]
        else:
            found = None if name in options.text_columns else _numbers(cells, decimal, known, place, where)
            frame[name], meanings[name] = found or _words(cells, known, options.labelled or not known, where)
    roles = dataclasses.replace(roles, meanings=meanings)
    return from_frame(pd.DataFrame(frame, copy=False), roles, path, lines)
