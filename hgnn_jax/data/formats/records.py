"""JSON and JSON Lines."""

import json
import re

import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.table import Table

_COMMENT = rb"[ \t]*(?:#|//).*"


def is_json(file: File) -> bool:
    start = re.match(rb'(?:\s+|%b\n)*+(\[\s*)?\{\s*"' % _COMMENT, file.text)
    return start is not None or file.text[:9].strip() == b"[]"


def _values(file: File) -> list:
    """The file's one JSON value, or those on its lines. Lines of comment are passed over."""
    text = re.sub(rb"(?m)^%b" % _COMMENT, b"", file.text)
    try:
        return [json.loads(text)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return json.loads(b"[%b]" % re.sub(rb"}(?=\s*\n\s*{)", b"},", text))


def read_json(file: File) -> Table:
    """A record on each line, a list of records, or an object with one such list. Nested keys become `a.b`."""
    try:
        values = _values(file)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg}); it may be cut off"
        raise InputError(f"{file.path}, line {error.lineno}: {cause}") from error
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
