"""Columns of text, from a delimited file or a sheet, into numbers, words and names."""

import contextlib
import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, Options
from hgnn_jax.data.formats.headers import HEAD_ROWS
from hgnn_jax.data.tables import from_frame
from hgnn_jax.schema import numerals
from hgnn_jax.schema.cells import Distinct, Place, is_among, is_missing, matches
from hgnn_jax.schema.meaning import MOST, Meaning

_NO_NAME = ("", "?", "#N/A")  # in a column of labels or tasks
_NO_LABEL = (*_NO_NAME, "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_CATEGORY_WORDS = {"na", "none"}  # North America, or no garage
_SAMPLE = 1000


def _tidied(cells: pa.ChunkedArray, mark: str | None, keep_text: bool) -> np.ndarray | pa.ChunkedArray:
    """Floats where the cells are bare numbers and gaps, which is quick to find; or else stripped text."""

    def floats(text: pa.ChunkedArray) -> np.ndarray:
        if mark == ",":  # a point then needs a closer look
            text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
        return text.cast(pa.float64()).to_numpy()

    if keep_text:
        return pc.utf8_trim_whitespace(cells)
    with contextlib.suppress(pa.ArrowInvalid):
        return floats(cells)
    cells = pc.utf8_trim_whitespace(cells)
    with contextlib.suppress(pa.ArrowInvalid):
        floats(_with_gaps(cells[:_SAMPLE]))  # most text fails here, at little cost
        return floats(_with_gaps(cells))
    return cells


def _with_gaps(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(is_missing(cells), None, cells)


def _numbers(
    cells: np.ndarray | pa.ChunkedArray, decimal: str | None, known: Meaning | None, place: Place, where: str
) -> tuple[np.ndarray, Meaning] | None:
    """None if the column holds text. `known` is its meaning in an earlier file."""
    known = known if known and known.kind == "number" else None
    if isinstance(cells, np.ndarray):
        largest = numerals.largest(cells)
        if known and largest is not None:
            numerals.note_units([""], known, where)
        return cells, known or Meaning("number", "," if decimal == "," else None, ("",), largest)
    if not numerals.has_numbers(cells[:_SAMPLE]) and not is_missing(cells[:_SAMPLE]).any():
        return None
    column = Distinct.of_cells(cells).filled()
    if not numerals.has_numbers(column.cells):
        return None
    parsed = numerals.parse(column.cells, decimal, known)
    meaning = numerals.number_meaning(column, parsed)
    if known and column.share(~np.isnan(parsed.values)) >= MOST:
        meaning = known
    return meaning and (numerals.as_numbers(column, parsed, meaning, place, where), meaning)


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
    parsed = numerals.parse(filled.cells, decimal)
    meaning = numerals.number_meaning(filled, parsed)
    is_usual = (
        ~np.isnan(parsed.values) & ~parsed.is_stray & np.isin(parsed.units, meaning.units if meaning else ())
    )
    if meaning and is_usual.all() and (are_labels or not re.search(r"\w", meaning.units[0])):
        values = numerals.as_numbers(filled, parsed, meaning, place, where)
        written = _as_text(filled).astype(object)
        return written.where(
            filled.by_row(plain, True), pd.Series(list(map(repr, values.tolist())), dtype=object)
        )
    are_codes = matches(filled.cells, "[A-Z]{2}").all()  # then NA is one too, such as North America
    gaps = set(_NO_LABEL if are_labels else _NO_NAME) - ({"NA"} if are_codes else set())
    if is_among(column.cells, set(_NO_LABEL) - gaps).any():
        log.warning("%s has cells such as NA, which are taken for a name, not for a gap", where)
    return _as_text(column.without(is_among(column.cells, gaps)))


def from_text(columns: dict[str, pa.ChunkedArray], lines: np.ndarray, path: Path, roles: Options) -> Dataset:
    """`lines` has each row's number in the file, and `roles` are those that `assign_roles` returned."""
    head = {cell.strip() for cells in columns.values() for cell in cells[:HEAD_ROWS].to_pylist()}
    decimal, naming = roles.decimal or numerals.file_decimal(head), (*roles.label_columns, roles.task)
    names = [name for name in columns if name not in roles.ignore]

    def tidied(name: str) -> np.ndarray | pa.ChunkedArray:
        mark = decimal or roles.meanings.get(name, Meaning("number")).decimal
        return _tidied(columns[name], mark, name in (*naming, *roles.text_columns))

    pool = ThreadPoolExecutor(pa.cpu_count())
    tidy = pool.map(tidied, names)
    pool.shutdown(wait=False)  # it works ahead of the loop, which gives its notes in order
    frame, meanings = {}, {}
    for name, cells in zip(names, tidy, strict=True):
        known, where = roles.meanings.get(name), f"{path}, column {name!r}"

        def place(row: int, name: str = name) -> str:
            return f"{path}, line {lines[row]}, column {name!r}"

        if name in naming:
            frame[name] = _names(cells, decimal, name != roles.task, place, where)
        elif roles.is_unused(name):
            frame[name] = np.full(len(lines), np.nan)
        else:
            found = None if name in roles.text_columns else _numbers(cells, decimal, known, place, where)
            frame[name], meanings[name] = found or _words(cells, known, roles.labelled or not known, where)
    return from_frame(
        pd.DataFrame(frame, copy=False), dataclasses.replace(roles, meanings=meanings), path, lines
    )
