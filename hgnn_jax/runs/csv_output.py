"""CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Collection

import pandas as pd

from hgnn_jax.schema.cells import looks_numeric

_BARE_NAME = re.compile(r"[-+@][-+@.\w ]*")  # such as an id or a telephone number: it can call nothing


def _inert(cell: object) -> object:
    if not (isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))):
        return cell
    return f"'{cell}" if len(cell) > 1 and not looks_numeric(cell) else cell


def _inert_copy(cell: object) -> object:
    return cell if isinstance(cell, str) and _BARE_NAME.fullmatch(cell) else _inert(cell)


def to_csv(table: pd.DataFrame, header: bool = True, copied: Collection[str] = ()) -> str:
    """The CSV, with an apostrophe before text that a spreadsheet would run as a formula, but not `-1`.

    Programs join on the `copied` columns, so there the likes of `-x7Q` stay as they are too.
    """
    text = table.select_dtypes(exclude=["number", "datetime", "datetimetz"]).columns
    safe = table.assign(**{name: table[name].map(_inert_copy if name in copied else _inert) for name in text})
    return safe.rename(columns=_inert).to_csv(index=False, header=header, lineterminator="\n")
