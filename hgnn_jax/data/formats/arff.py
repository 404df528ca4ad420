"""Weka's ARFF, dense or sparse. SciPy's reader has neither sparse rows nor strings."""

import re

import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import lines
from hgnn_jax.schema.arrow import from_frame
from hgnn_jax.schema.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"{_QUOTED}|%.*|[^\s,{{}}]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_arff(file: File) -> bool:
    first = next((line for _, line in lines(file.text) if not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def _unquoted(value: str) -> str | None:
    if value[0] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
    return None if value == "?" else value


def _values(line: str) -> list[str | None]:
    return [_unquoted(value) for value in _VALUE.findall(line) if not value.startswith("%")]


def _row(line: str, zeros: list[str | None]) -> list[str | None] | None:
    """A line's values, or None if they do not fit. A sparse row is `{index value, ...}`, less `zeros`."""
    values = _values(line)
    if not line.startswith("{"):
        return values if len(values) == len(zeros) else None
    row = list(zeros)
    try:
        for index, value in zip(values[::2], values[1::2], strict=True):
            row[int(str(index))] = value
    except (ValueError, IndexError):
        return None
    return row if "}" in line else None


def read_arff(file: File) -> Table:
    path = file.path
    content = ((number, line) for number, line in lines(file.text) if not line.startswith("%"))
    names, kinds = [], []
    for _, line in content:
        if attribute := _ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            kinds.append(attribute[2])
        elif line.lower().startswith("@data"):
            break
    zeros = [_values(kind)[0] if kind.startswith("{") and _values(kind) else "0" for kind in kinds]
    body, rows = list(content), []
    check_dense_size(len(body), len(names), path)
    for number, line in body:
        if (row := _row(line, zeros)) is None:
            raise InputError(f"{path}, line {number}: expected {len(names)} values; the file may be cut off")
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has no rows of data")
    columns = []
    for name, kind, cells in zip(names, kinds, zip(*rows, strict=True), strict=True):
        column = pd.Series(cells, dtype="category" if kind.startswith("{") else object, name=name)
        if kind.lower().startswith(_NUMERIC):
            numbers = pd.to_numeric(column, errors="coerce")
            if (is_odd := numbers.isna() & column.notna()).any():
                odd = int(is_odd.argmax())
                raise InputError(
                    f"{path}, line {body[odd][0]}, column {name!r}: {cells[odd]!r} is not a number"
                )
            column = numbers
        columns.append(column)
    return Table(
        from_frame(pd.concat(columns, axis=1)), str(path), file.locator([number for number, _ in body])
    )
