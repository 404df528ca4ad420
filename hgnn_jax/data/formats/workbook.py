"""Excel and OpenDocument workbooks."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.headers import find_header, named_table
from hgnn_jax.schema.table import HEAD_ROWS, Table

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_workbook(file: File) -> bool:
    if file.zipped_names:
        return not _WORKBOOK_PARTS.isdisjoint(file.zipped_names)
    is_cut_off = file.magic.startswith(b"PK") and file.suffix.startswith((".xls", ".ods"))
    return file.magic.startswith(_OLD_EXCEL) or is_cut_off


def _sheet(path: Path, wanted: str | None) -> Sequence[Sequence[object]]:
    """The rows of the `wanted` sheet, or of the first that has more than a row of cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if wanted is None:
            sheets = (book.get_sheet_by_name(name) for name in names)
            name = next((sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1), names[0])
            if len(names) > 1:
                log.warning("%s: reading sheet %r of %s; --sheet picks another", path, name, listing(names))
        elif wanted in names or (wanted.isdigit() and int(wanted) < len(names)):
            name = wanted if wanted in names else names[int(wanted)]
        else:
            raise InputError(f"{path} has no sheet {wanted!r}; it has {listing(names, 30)}")
        return book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} is a damaged spreadsheet, or needs a password ({error})") from error


def _cell_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def read_workbook(file: File) -> Table:
    """A sheet as the CSV that it would be saved as, with every digit of its numbers."""
    rows = [[_cell_text(value) for value in row] for row in _sheet(file.path, file.options.sheet)]
    left = min((next(i for i, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    filled = [(number, row[left:]) for number, row in enumerate(rows, 1) if any(row)]
    width = len(filled[0][1]) if filled else 0
    header, skip = find_header(filled[:HEAD_ROWS], width, file)
    body = [row for row in filled if row[0] > skip]
    columns = [pa.array([cells[i] for _, cells in body], pa.string()) for i in range(width)]
    cells, numbers = pa.table(columns, [""] * width), np.array([number for number, _ in body])
    return dataclasses.replace(named_table(header, cells, numbers, file), decimal=".")
