"""A grid of cells in text, from a delimited file or a sheet, into a table with typed columns."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data import quantities
from hgnn_jax.data.cells import (
    Distinct,
    Place,
    is_among,
    is_missing,
    is_word,
    looks_numeric,
    matches,
    plain_text,
)
from hgnn_jax.data.limits import check_dense_size
from hgnn_jax.data.meaning import MOST, Meaning
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.data.tables import USUAL_NAMES, assign_roles, from_frame, positional_names

_NO_NAME = ("", "?", "#N/A")  # in a column of labels or tasks
_NO_LABEL = (*_NO_NAME, "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_CATEGORY_WORDS = {"na", "none"}  # North America, or no garage
_SAMPLE = 1000


class CellTypes(NamedTuple):
    may_be_numbers: list[bool]  # for each column: whether a parser may take it so. The others stay as written
    decimal: str | None


def cell_types(header: list[str] | None, head: list[list[str]], width: int, options: Options) -> CellTypes:
    """From the first rows of data."""
    columns = [[row[i] for row in head if len(row) >= width] for i in range(width)]
    decimal = options.decimal or quantities.file_decimal({cell for column in columns for cell in column})
    marked = [name for name, known in options.meanings.items() if known.decimal == "," and not decimal]
    spoken_for = {"", *map(plain_text, (*options.not_features, *options.text_columns, *USUAL_NAMES, *marked))}
    are_placed = any(columns[-1]) and (header or not options.layout)  # or else positions may yet shift

    def may_be_numbers(i: int) -> bool:
        names = {str(i), str(i - width), plain_text(header[i] if header else i)}
        is_numeric = any(map(looks_numeric, columns[i])) and not any(map(is_word, columns[i]))
        return bool(are_placed) and is_numeric and names.isdisjoint(spoken_for)

    return CellTypes(list(map(may_be_numbers, range(width))), decimal)


def _is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type)


def rows_like(columns: list[pa.ChunkedArray], cells: list[str]) -> np.ndarray:
    """Among numbers, every gap is like an empty cell."""
    rows = np.arange(len(columns[0]))
    for i, (column, cell) in enumerate(zip(columns, cells, strict=True)):
        own = column.take(rows) if i else column
        rows = rows[
            is_among(pc.utf8_trim_whitespace(own), [cell])
            if _is_text(own)
            else np.asarray(own.is_null()) & (not cell)
        ]
        if not len(rows):
            break
    return rows


def _numbers(
    cells: pa.ChunkedArray, decimal: str | None, known: Meaning | None, place: Place, where: str
) -> tuple[np.ndarray, Meaning] | None:
    """None if the column holds text. `known` is its meaning in an earlier file."""
    known = known if known and known.kind == "number" else None
    if not _is_text(cells):
        values = pc.cast(cells, pa.float64(), safe=False).to_numpy()
        if known is not None:
            quantities.note_units([""], known, where)
        return values, known or Meaning(
            "number", "," if decimal == "," else None, ("",), quantities.largest(values)
        )
    if not quantities.has_numbers(cells[:_SAMPLE]) and not is_missing(cells[:_SAMPLE]).any():
        return None
    column = Distinct.of_cells(cells).filled()
    if not len(column.cells):
        return np.full(len(cells), np.nan), known or Meaning("number", None, ("",))
    if not quantities.has_numbers(column.cells):
        return None
    parsed = quantities.parse(column.cells, decimal, known)
    meaning = quantities.number_meaning(column, parsed)
    if known and column.share(~np.isnan(parsed.values)) >= MOST:
        meaning = known
    return meaning and (quantities.as_numbers(column, parsed, meaning, place, where), meaning)


def _words(
    cells: pa.ChunkedArray, known: Meaning | None, decides: bool, where: str
) -> tuple[pd.Series, Meaning]:
    """A file spells its gaps in one way. Beside that, `None` and `NA` are categories."""
    is_gap, kept = is_missing(cells), set(known.words if known else ())
    spelt = pc.unique(cells.filter(is_gap)).to_pylist()
    spellings = {word.lower() for word in spelt}
    if decides and len(spellings) > 1 and spellings <= {"", *_CATEGORY_WORDS} and not is_gap.all():
        kept |= spellings - {""}
        log.info("%s has %s as a category, not as a gap", where, " and ".join(map(repr, sorted(kept))))
    if gaps := [word for word in spelt if word.lower() not in kept]:
        cells = pc.if_else(is_among(cells, gaps), None, cells)
    if decides and "none" in spellings - kept:
        log.info("%s has 'none', which counts as a gap", where)
    return cells.to_pandas(), (known or Meaning("category"))._replace(words=tuple(sorted(kept)))


def _as_text(column: Distinct) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(column.codes, column.cells.to_pandas(), validate=False))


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
        written = _as_text(filled).astype(object)
        return written.where(
            filled.by_row(plain, True), pd.Series(list(map(repr, values.tolist())), dtype=object)
        )
    are_codes = matches(filled.cells, "[A-Z]{2}").all()  # then NA is one too, such as North America
    gaps = set(_NO_LABEL if are_labels else _NO_NAME) - ({"NA"} if are_codes else set())
    if is_among(column.cells, set(_NO_LABEL) - gaps).any():
        log.warning("%s has cells such as NA, which are taken for a name, not for a gap", where)
    return _as_text(column.without(is_among(column.cells, gaps)))


def from_cells(
    header: list[str] | None, table: pa.Table, lines: np.ndarray, path: Path, options: Options
) -> Dataset:
    """`lines` has each row's number in the file. No row is blank."""
    check_dense_size(table.num_rows, table.num_columns, path)
    if header and len(repeats := rows_like(table.columns, header)):  # files were joined end to end
        table, lines = table.take(np.delete(np.arange(len(lines)), repeats)), np.delete(lines, repeats)
    columns = [pc.utf8_trim_whitespace(column) if _is_text(column) else column for column in table.columns]
    if not len(lines):
        raise InputError(f"{path} has no rows of data")
    while (
        len(columns) > 1
        and not (header and header[len(columns) - 1])
        and len(rows_like(columns[-1:], [""])) == len(lines)
    ):
        if header is None and len(columns) == len(options.layout):
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else positional_names(len(columns), options, path)
    names, roles = assign_roles([" ".join(name.split()) for name in names], options, path)
    frame, meanings, decimal = {}, {}, options.decimal
    for name, cells in zip(names, columns, strict=True):
        known, where = options.meanings.get(name), f"{path}, column {name!r}"

        def place(row: int, name: str = name) -> str:
            return f"{path}, line {lines[row]}, column {name!r}"

        if name in roles.ignore:
            continue
        if name in (*roles.label_columns, roles.task):
            frame[name] = _names(
                cells.cast(pa.string()).fill_null(""), decimal, name != roles.task, place, where
            )
        elif options.is_unused(name):
            frame[name] = np.full(len(lines), np.nan)
        else:
            found = (
                None
                if name in options.text_columns and _is_text(cells)
                else _numbers(cells, decimal, known, place, where)
            )
            frame[name], meanings[name] = found or _words(cells, known, options.labelled or not known, where)
    roles = dataclasses.replace(roles, meanings=meanings)
    return from_frame(pd.DataFrame(frame, copy=False), roles, path, lines)
