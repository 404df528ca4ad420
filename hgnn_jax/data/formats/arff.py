"""Weka's ARFF, dense or sparse. SciPy's reader has neither sparse rows nor strings."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import lines
from hgnn_jax.schema.arrow import from_frame
from hgnn_jax.schema.cells import Place
from hgnn_jax.schema.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"{_QUOTED}|%.*|[^\s,{{}}]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_WEIGHT = re.compile(r"(.*[^\s,])\s*,?\s*\{\s*([-+\d.eE]+)\s*\}\s*(%.*)?")
# Java's patterns, in which ARFF declares a format of dates, as Python's.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM?": "%m", "dd?": "%d", "D+": "%j"}
_DATE_FIELDS |= {"HH?": "%H", "hh?": "%I", "mm?": "%M", "ss?": "%S", "SSS": "%f", "a+": "%p", "Z+|X+": "%z"}
_DATE_FIELDS |= {"EEEE": "%A", "E{1,3}": "%a"}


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


def _python_format(pattern: str, where: str) -> str:
    def converted(found: re.Match[str]) -> str:
        if found[0].startswith("'"):
            return found[0][1:-1] or "'"
        for java, python in _DATE_FIELDS.items():
            if re.fullmatch(java, found[0]):
                return python
        raise InputError(f"{where}: {found[0]!r} in the date format {pattern!r} is not supported")

    return re.sub(r"'[^']*'|([A-Za-z])\1*", converted, pattern.replace("%", "%%"))


def _dates(cells: Sequence[str | None], pattern: str, where: str, place: Place) -> pd.Series:
    """The dates in ISO 8601, which keeps each one's zone."""
    form, found = _python_format(pattern, where), dict[str | None, str]()
    for row, cell in enumerate(cells):
        try:
            if cell is not None and cell not in found:
                found[cell] = datetime.strptime(cell, form).isoformat()
        except ValueError as error:
            raise InputError(f"{place(row)}: {cell!r} is no date in the format {pattern!r}") from error
    return pd.Series(map(found.get, cells), dtype=object)


def _column(name: str, kind: str, cells: Sequence[str | None], path: Path, locate: Place) -> pd.Series:
    def place(row: int) -> str:
        return f"{locate(row)}, column {name!r}"

    if (date := re.fullmatch(r"(?i)date\s+([^%].*)", kind)) is not None:
        pattern = _values(date[1])[0] if date[1][0] in "'\"" else date[1]
        return _dates(cells, str(pattern), f"{path}, column {name!r}", place).rename(name)
    column = pd.Series(cells, dtype="category" if kind.startswith("{") else object, name=name)
    if not kind.lower().startswith(_NUMERIC):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    if (is_odd := numbers.isna() & column.notna()).any():
        raise InputError(f"{place(odd := int(is_odd.argmax()))}: {cells[odd]!r} is not a number")
    return numbers


def read_arff(file: File) -> Table:
    path = file.path
    content = ((number, line) for number, line in lines(file.text) if not line.startswith("%"))
    names, kinds = [], []
    for _, line in content:
        if attribute := _ATTRIBUTE.match(line):
            names.append(str(_unquoted(attribute[1])))
            kinds.append(attribute[2])
            if attribute[2].lower().startswith("relational"):
                raise InputError(f"{path}: attribute {names[-1]!r} is relational, which is not supported")
        elif line.lower().startswith("@data"):
            break
    zeros = [_values(kind)[0] if kind.startswith("{") and _values(kind) else "0" for kind in kinds]
    body, rows, weights = list(content), [], []
    check_dense_size(len(body), len(names), path)
    for number, line in body:
        weighted = _WEIGHT.fullmatch(line) if "}" in line else None
        weights.append(pd.to_numeric(weighted[2], errors="coerce") if weighted else 1.0)
        if not 0 <= weights[-1] < np.inf:
            raise InputError(f"{path}, line {number}: a row's weight must be a number from 0 up")
        if (row := _row(weighted[1] if weighted else line, zeros)) is None:
            raise InputError(f"{path}, line {number}: expected {len(names)} values; the file may be cut off")
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has no rows of data")
    locate, by_column = file.locator([number for number, _ in body]), zip(*rows, strict=True)
    columns = [_column(*each, path, locate) for each in zip(names, kinds, by_column, strict=True)]
    own_weights = None if set(weights) == {1} else np.array(weights, float)
    return Table(from_frame(pd.concat(columns, axis=1)), str(path), locate, weights=own_weights)
