"""JSON and JSON Lines."""

import dataclasses
import json
import re
from collections.abc import Iterator

import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.table import Table

_COMMENT = rb"[ \t]*(?:#|//).*"


def is_json(file: File) -> bool:
    start = re.match(rb'(?:\s+|%b\n)*+(\[\s*)?\{\s*"' % _COMMENT, file.text)
    return start is not None or file.text[:9].strip() == b"[]"


def _loaded(text: bytes) -> list:
    try:
        return [json.loads(text)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return json.loads(b"[%b]" % re.sub(rb"}(?=\s*\n\s*{)", b"},", text))


def _values(text: bytes, file: File, earlier_lines: int = 0) -> list:
    """The text's one JSON value, or those on its lines. Lines of comment are passed over."""
    try:
        return _loaded(re.sub(rb"(?m)^%b" % _COMMENT, b"", text))
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg}); it may be cut off"
        raise InputError(f"{file.path}, line {earlier_lines + error.lineno}: {cause}") from error


def read_json(file: File) -> Table:
    """A record on each line, a list of records, or an object with one such list. Nested keys become `a.b`."""
    values = _values(file.text, file)
    if len(values) == 1 and isinstance(values[0], dict):
        lists = [
            each
            for each in values[0].values()
            if each and isinstance(each, list) and isinstance(each[0], dict)
        ]
        values = lists if len(lists) == 1 else values
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    by_column = len(records) == 1 and all(isinstance(each, dict | list) for each in records[0].values())
    if not records or by_column or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{file.path} holds no list of records; from pandas, save it with orient='records'")
    return Table.of(pd.json_normalize(records), str(file.path))


def json_blocks(file: File) -> Iterator[Table]:
    """A table for each block of a file with a record on each line; of any other, only one."""
    if len(file.head) < 2 or not all(re.fullmatch(r"\{.*\}", line) for line in file.head):
        yield read_json(File(file.path, file.options))
        return
    rows = lines = 0
    for text in file.blocks():
        records = _values(text, file, lines)
        if not all(isinstance(record, dict) for record in records):
            raise InputError(f"{file.path} has a line after line {lines} that is no record")
        table = Table.of(pd.json_normalize(records), str(file.path))
        yield dataclasses.replace(table, locate=file.row_locator(rows))
        rows, lines = rows + len(records), lines + text.count(b"\n")
