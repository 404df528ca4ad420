"""Excel and OpenDocument workbooks."""

import dataclasses
import datetime
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.layout.headers import find_header, named_table
from hgnn_jax.schema.parsing import numerals
from hgnn_jax.schema.table import HEAD_ROWS, Table

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

Merged: TypeAlias = tuple[tuple[int, int], tuple[int, int]]  # the row and column of a range's two corners

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_workbook(file: File) -> bool:
    if file.zipped_names:
        return not _WORKBOOK_PARTS.isdisjoint(file.zipped_names)
    is_cut_off = file.magic.startswith(b"PK") and file.suffix.startswith((".xls", ".ods"))
    return file.magic.startswith(_OLD_EXCEL) or is_cut_off


def _chosen_sheet(book: "CalamineWorkbook", wanted: str | None, path: Path) -> str:
    """The `wanted` sheet's name, or that of the first visible one with more than a row of cells."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        if wanted in names or (wanted.isdigit() and int(wanted) < len(names)):
            return wanted if wanted in names else names[int(wanted)]
        raise InputError(f"{path} has no sheet {wanted!r}; it has {listing(names, 30)}")
    sheets = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible] or names
    loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    name = next((sheet.name for sheet in loaded if sheet.height > 1 and sheet.width > 1), visible[0])
    if len(visible) > 1:
        log.warning("%s: reading sheet %r of %s; --sheet picks another", path, name, listing(visible))
    return name


def _merged_in_open_document(path: Path, sheet: str) -> Iterator[Merged]:
    """The merged ranges of an `.ods` sheet, which calamine does not give."""
    with zipfile.ZipFile(path) as archive:
        if b"-spanned=" not in (content := archive.read("content.xml")):
            return
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table")
    row = 0
    for line in next(each for each in tables if each.get(f"{_ODS}name") == sheet).iter(f"{_ODS}table-row"):
        column = 0
        for cell in line:
            rows, columns = (int(cell.get(f"{_ODS}number-{way}-spanned", 1)) for way in ("rows", "columns"))
            if rows * columns > 1:
                yield (row, column), (row + rows - 1, column + columns - 1)
            column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        row += int(line.get(f"{_ODS}number-rows-repeated", 1))


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):  # with its days, or it could be a time of day
        return str(pd.Timedelta(value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _spread(rows: list[list], merged: Iterable[Merged]) -> None:
    """Gives every cell of a merged range the range's value. A title across the table stays one cell."""
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            is_title = right > left and sum(cell != "" for cell in rows[top]) == 1
            for row in rows[top : bottom + 1] * (not is_title):
                row[left : right + 1] = [value] * len(row[left : right + 1])


def _rows(file: File) -> list[list]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        name = _chosen_sheet(book, file.options.sheet, file.path)
        is_open_document = "content.xml" in file.zipped_names
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_open_document)
        rows = sheet.to_python(skip_empty_area=False)
        merged = _merged_in_open_document(file.path, name) if is_open_document else sheet.merged_cell_ranges
        _spread(rows, merged or ())
    except (CalamineError, ElementTree.ParseError) as error:
        raise InputError(f"{file.path} is a damaged spreadsheet, or needs a password ({error})") from error
    return rows


def _with_decimal_points(columns: list[pa.Array], is_text: np.ndarray, mark: str | None) -> list[pa.Array]:
    """The columns, with numbers that were typed as text, such as `1.250` or `2,5`, spelt like the others."""
    texts = (cells.filter(own)[:HEAD_ROWS].to_pylist() for cells, own in zip(columns, is_text, strict=True))
    shown = mark or numerals.decimal_mark(set(itertools.chain.from_iterable(texts)))
    return [
        pc.if_else(own, numerals.with_decimal_points(cells), cells)
        if shown == "," or (not mark and numerals.points_mark_thousands(cells))
        else cells
        for cells, own in zip(columns, is_text, strict=True)
    ]


def read_workbook(file: File) -> Table:
    """A sheet as the CSV that it would be saved as, with every digit of its numbers."""
    values = _rows(file)
    rows = [[_cell_text(value) for value in row] for row in values]
    left = min((next(i for i, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    filled = [(number, row[left:]) for number, row in enumerate(rows, 1) if any(row)]
    width = len(filled[0][1]) if filled else 0
    header, skip = find_header(filled[:HEAD_ROWS], width, file)
    first = skip if header else next(number for number, _ in filled if number > skip) - 1
    body = rows[first : filled[-1][0]]
    is_text = np.array(
        [[isinstance(value, str) for value in row[left:]] for row in values[first : first + len(body)]], bool
    )
    columns = [pa.array([row[left + i] for row in body], pa.string()) for i in range(width)]
    columns = _with_decimal_points(columns, is_text.reshape(len(body), width).T, file.options.decimal)
    table = named_table(header, pa.table(columns, [""] * width), first + 1 + np.arange(len(body)), file)
    return dataclasses.replace(table, decimal=".")
