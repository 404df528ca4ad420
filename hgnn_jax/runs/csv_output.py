"""CSV that is safe to open in a spreadsheet."""

import pandas as pd

from hgnn_jax.schema.cells import looks_numeric


def _inert(cell: object) -> object:
    if not (isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))):
        return cell
    return f"'{cell}" if len(cell) > 1 and not looks_numeric(cell) else cell


def to_csv(table: pd.DataFrame) -> str:
    """The CSV, with an apostrophe before text that a spreadsheet would run as a formula, but not `-1`."""
    text = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(_inert) for name in text}).rename(columns=_inert)
    return safe.to_csv(index=False, lineterminator="\n")
