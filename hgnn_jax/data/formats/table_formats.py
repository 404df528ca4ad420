"""Tables that are no delimited text: Parquet, spreadsheets and JSON."""

import dataclasses
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, Options
from hgnn_jax.data.formats.grids import from_rows
from hgnn_jax.data.formats.headers import find_header
from hgnn_jax.data.tables import assign_roles, from_frame

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def from_typed(frame: pd.DataFrame, path: Path, options: Options, rows: np.ndarray | None = None) -> Dataset:
    """For formats that say themselves what is a number and what is a gap."""
    frame.columns, roles = assign_roles([str(name) for name in frame.columns], options, path)
    for name in frame.columns.difference(roles.ignore):
        nests = frame[name].dtype == object and frame[name].map(pd.api.types.is_list_like).any()
        if nests and options.is_unused(name):
            frame[name] = None
        elif nests:
            raise InputError(f"{path}, column {name!r} holds lists; spread it over columns or --ignore it")
    return from_frame(frame, dataclasses.replace(roles, meanings={}), path, rows)


def read_parquet(path: Path, options: Options) -> Dataset:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        check_dense_size(file.metadata.num_rows, file.metadata.num_columns, path)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a truncated or damaged Parquet file") from error
    if None in frame.index.names and not isinstance(frame.index, pd.RangeIndex):
        log.info("%s: ignoring its index, which has no name", path)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return from_typed((frame.reset_index(named) if named else frame).reset_index(drop=True), path, options)


def is_workbook(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())
    with path.open("rb") as file:
        magic = file.read(len(_OLD_EXCEL))
    return magic == _OLD_EXCEL or (
        magic.startswith(b"PK") and path.suffix.lower().startswith((".xls", ".ods"))
    )


def _sheet(path: Path, wanted: str | None) -> tuple[str, Sequence[Sequence[object]]]:
    """Its name and its rows. By default it is the first that has more than a row of cells."""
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
        return name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} is a damaged spreadsheet, or needs a password ({error})") from error


def _cell_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def read_workbook(path: Path, options: Options) -> Dataset:
    """A sheet is read as the CSV that it would be saved as, with every digit of its numbers."""
    _, values = _sheet(path, options.sheet)
    rows = [[_cell_text(value) for value in row] for row in values]
    left = min((next(i for i, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    filled = [(number, row[left:]) for number, row in enumerate(rows, 1) if any(row)]
    width = len(filled[0][1]) if filled else 0
    header, skip = find_header(filled, width, options, path)
    body = (row for row in filled if row[0] > skip)
    return from_rows(header, body, width, path, dataclasses.replace(options, decimal="."))


def is_json(text: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*"', text) is not None or text[:9].strip() == b"[]"


def read_json(text: str, path: Path, options: Options) -> Dataset:
    """A record on each line, a list of records, or an object with one such list. Nested keys become `a.b`."""
    decoder, blank, values, end = json.JSONDecoder(), re.compile(r"\s*"), [], 0
    try:
        while (start := blank.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}); it may be cut off"
        ) from error
    if len(values) == 1 and isinstance(values[0], dict):
        lists = [
            each
            for each in values[0].values()
            if isinstance(each, list) and each and isinstance(each[0], dict)
        ]
        values = lists if len(lists) == 1 else values
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    by_column = len(records) == 1 and all(isinstance(each, dict | list) for each in records[0].values())
    if not records or by_column or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} holds no list of records; from pandas, save it with orient='records'")
    return from_typed(pd.json_normalize(records), path, options)
