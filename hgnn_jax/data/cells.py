"""Columns of text into columns of numbers, under either decimal mark."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "—", ".", "<na>", "\\n"]
_EXPONENT = r"([eE][-+]?\d+)?"
_SPELLING = {
    ".": rf"[-+]?((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}",
}
INFINITE = r"(?i)[-+]?(inf|infinity|∞)"


def _matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, f"^({pattern})$").to_numpy()


def is_missing(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)).to_numpy()


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without units, grouping spaces and typographic signs."""
    for pattern, replacement in (
        ("−", "-"),
        (r"^\((.*\d.*)\)$", r"-\1"),
        (r"^([-+]?)[$€£]\s?", r"\1"),
        (r"[\s\x{a0}\x{202f}]?[%$€£]$", ""),
        (r"['’ \x{a0}\x{202f}](\d{3})", r"\1"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _marks_shown(cells: pa.ChunkedArray) -> set[str]:
    """The decimal marks that some cell proves: `1,5` and `1.234,5` do, `1,234` does not."""
    dot, comma = (_matches(cells, _SPELLING[mark]) for mark in ".,")
    return {mark for mark, only in ((".", dot & ~comma), (",", comma & ~dot)) if only.any()}


def file_decimal(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """The decimal mark that the first rows of a file's columns agree on, if they show one."""
    sample = pa.chunked_array([chunk for cells in columns for chunk in cells[:200].chunks], pa.string())
    marks = _marks_shown(_tidied(sample))
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(
    cells: pa.ChunkedArray, decimal: str | None, place: Callable[[int], str], lenient: bool = False
) -> np.ndarray | None:
    """The column as floats with NaN for missing cells, or None if it holds text.

    A column of numbers with a few words in it is an error, unless `lenient`. `place(row)` names a cell.
    """
    missing = is_missing(cells)
    try:
        if decimal == ",":
            raise pa.ArrowInvalid
        values = pc.cast(pc.if_else(pa.array(missing), None, cells), pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        values = _parse_slowly(cells, missing, decimal, place, lenient)
    if values is not None and np.isinf(values).any():
        raise InputError(f"{place(int(np.isinf(values).argmax()))}: the value is infinite")
    return values


def _parse_slowly(
    raw: pa.ChunkedArray, missing: np.ndarray, decimal: str | None, place: Callable[[int], str], lenient: bool
) -> np.ndarray | None:
    cells = _tidied(raw)
    shown = _marks_shown(cells)
    mark = shown.pop() if len(shown) == 1 else decimal
    infinite = _matches(cells, INFINITE)
    valid = _matches(cells, _SPELLING[mark or "."])
    odd = ~(valid | missing | infinite)
    if odd.any():
        numeric = infinite | _matches(cells, "|".join(_SPELLING.values()))
        if lenient or numeric.sum() < 0.8 * (~missing).sum():
            return None
        row = int(odd.argmax())
        raise InputError(
            f"{place(row)}: {raw[row].as_py()!r} is not a number, unlike the rest of the column; "
            "correct or empty the cell, or --ignore the column"
        )
    if mark is None and (unclear := _matches(cells, ".*,.*")).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{place(row)}: the comma in {raw[row].as_py()!r} may mark decimals or thousands; "
            "say which with --decimal comma or --decimal point"
        )
    plain = pc.replace_substring(pc.replace_substring(cells, "." if mark == "," else ",", ""), ",", ".")
    values = pc.cast(pc.if_else(pa.array(valid), plain, None), pa.float64()).to_numpy()
    return np.where(infinite, np.inf, values)


def as_text(cells: pa.ChunkedArray, missing: np.ndarray) -> pd.Series:
    return pd.Series(pc.if_else(pa.array(missing), None, cells).to_numpy(), dtype=object)
