"""Numbers as people write them: with either decimal mark, with units, or as detection limits."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.schema.cells import INFINITE, Cells, Distinct, Place, is_missing, is_placeholder, matches, truth
from hgnn_jax.schema.column import FEW, MOST, Column

_SIGNS = ("", "%", "$", "€", "£")  # units that come and go with a spreadsheet's formatting
_EXPONENT = r"([eE][-+]?\d+)?"
_DIGITS = {
    ".": rf"[-+]?((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}",
}
_GROUPED, _UNGROUPED = r"[^\d.,]*[1-9]\d{0,2}\.\d{3}[^\d.,]*", r"[^\d.,]*\d+[^\d.,]*|\D*|#.*"
_TIDYING = (
    ("−", "-"),
    (r"[\x{a0}\x{202f}]", " "),
    (r"^\((.*\d.*)\)$", r"-\1"),  # as accountants write a negative number
    (r"^([\d.,]+)-$", r"-\1"),
    (r"(\d)['’ ](\d{3})", r"\1\2"),
    (r"(\d)['’ ](\d{3})", r"\1\2"),  # again, since matches do not overlap
    (r"^([<>≤≥]?=? ?[-+]?)([$€£¥₹]|USD|EUR|GBP|CHF) ?([-+]?[\d.,].*)$", r"\1\3 \2"),
)
_PARTS = (
    r"^(?P<limit>[<>]=?|[≤≥]|) ?(?P<digits>[-+]?[\d.,]+(?:[eE][-+]?\d+)?) ?"
    r"(?P<unit>[LETTER%‰°℃℉$€£¥₹](?:[LETTER°/·²³%]|/\d+| [LETTER]){0,11}[23]?\.?|)$"
).replace("LETTER", "A-Za-zµÅ-ÿΑ-ωА-я一-龥")  # those of all scripts would take 50 ms to compile
# Half a detection limit is the usual stand-in. Above one there is no custom; a little keeps the order.
_PAST_LIMIT = {"<": -0.5, "<=": -0.5, "≤": -0.5, ">": 0.05, ">=": 0.05, "≥": 0.05}
_THOUSAND = 1000
_LARGEST_SMALL_PERCENTAGE = 5  # in a column that stays below it, a bare 0.5 may well mean 0.5%
_SAMPLE = 1000


class Parsed(NamedTuple):
    """The number in each distinct cell of a column."""

    values: np.ndarray  # NaN if it holds no number
    units: np.ndarray
    is_limit: np.ndarray
    is_stray: np.ndarray  # it has the other decimal mark
    is_unclear: np.ndarray  # nothing says what its comma marks
    decimal: str | None


def _split(cells: Cells) -> tuple[Cells, Cells, Cells]:
    for pattern, replacement in _TIDYING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    parts = pc.extract_regex(cells, _PARTS)
    limit, digits, unit = (pc.struct_field(parts, name).fill_null("") for name in ("limit", "digits", "unit"))
    return limit, digits, unit


def _proven(fits: dict[str, np.ndarray]) -> str | None:
    """The one decimal mark that some cell proves: `1,5` and `1.234,5` do, `1,234` does not."""
    dot, comma = (fits["."] & ~fits[","]).any(), (fits[","] & ~fits["."]).any()
    return None if dot == comma else "." if dot else ","


def bare_numbers(cells: pa.ChunkedArray, mark: str | None) -> np.ndarray:
    """Each row's number, by Arrow's fast cast. Raises `ArrowInvalid` unless all are bare numbers or gaps."""

    def floats(text: pa.ChunkedArray) -> np.ndarray:
        if mark == ",":  # a point then needs a closer look
            text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
        return text.cast(pa.float64()).to_numpy()

    def tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
        text = pc.utf8_trim_whitespace(text)
        return pc.if_else(is_missing(text), None, text)

    floats(tidied(cells[:_SAMPLE]))  # most text fails here, at little cost
    with contextlib.suppress(pa.ArrowInvalid):
        return floats(cells)
    return floats(tidied(cells))


def with_decimal_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with each number that has a decimal comma rewritten: `1.234,5 kg` as `1234.5 kg`."""
    swapped = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    return pc.if_else(matches(cells, rf"[^\d.,]{{0,4}}{_DIGITS[',']}[^\d.,]{{0,12}}"), swapped, cells)


def without_thousands_points(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, r"(\d)\.(\d{3})", r"\1\2")


def points_may_mark_thousands(cells: Cells) -> bool:
    """Whether some numbers are like `1.250`, and all others are whole."""
    for part in (cells[:_SAMPLE], cells):  # nearly every column fails on its first rows
        is_grouped = matches(part, _GROUPED)
        if not (is_grouped.any() and (is_grouped | matches(part.fill_null(""), _UNGROUPED)).all()):
            return False
    return True


def points_mark_thousands(cells: Cells) -> bool:
    """Whether `1.250` stands beside the likes of `850`. What writes decimals so would write `850.000`."""
    if not points_may_mark_thousands(cells):
        return False
    values = np.abs(parse(pc.utf8_trim_whitespace(cells), ".").values)
    is_grouped = matches(cells, _GROUPED)
    has_hundreds = np.nanmax(values[~is_grouped], initial=0) >= max(100, np.median(values[is_grouped]))
    return bool(has_hundreds and matches(cells, r".*\.\d\d0\D*").any())


def has_numbers(cells: Cells) -> bool:
    """Whether any of the first cells is a number."""
    sample = cells[:_SAMPLE]
    return bool(
        matches(sample, rf".{{0,6}}\d.*|{INFINITE}").any() and not np.isnan(parse(sample).values).all()
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells of a file agree on, if they show one."""
    _, digits, units = _split(pa.array(list(cells), pa.string()))
    digits = digits.filter(pc.is_in(units, pa.array(_SIGNS)))
    return _proven({mark: matches(digits, pattern) for mark, pattern in _DIGITS.items()})


def remembered_mark(known: Column | None, has_comma: bool) -> str | None:
    """The decimal mark of a table that proves none. If no number reached 1,000 before, a comma is one."""
    if known is None or known.largest is None or known.largest >= _THOUSAND:
        return known.decimal if known else None
    return "," if has_comma else None


def parse(cells: Cells, decimal: str | None = None, known: Column | None = None) -> Parsed:
    """The cells' numbers, by the mark that they prove, or else `decimal`, or else the one that is `known`."""
    limit, digits, units = _split(cells)
    fits = {mark: matches(digits, pattern) for mark, pattern in _DIGITS.items()}
    has_comma = matches(digits, ".*,.*")
    proven = _proven(fits) or decimal
    mark = proven or remembered_mark(known, bool(has_comma.any()))
    by_comma = fits[","] & ((mark == ",") | ~fits["."])
    plain = pc.if_else(
        pa.array(by_comma),
        pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", "."),
        pc.replace_substring(digits, ",", ""),
    )
    is_number = fits["."] | fits[","]
    values = np.asarray(pc.cast(pc.if_else(pa.array(is_number), plain, None), pa.float64()))
    values = np.where(matches(cells, INFINITE), np.inf, values)
    past = pd.Series(np.asarray(limit)).map(_PAST_LIMIT).to_numpy(float)
    is_limit = is_number & ~np.isnan(past)
    values[is_limit] += past[is_limit] * np.abs(values[is_limit])
    is_stray, is_unclear = is_number & ~fits[mark or "."], is_number & has_comma & (mark is None)
    return Parsed(values, np.asarray(units), is_limit, is_stray, is_unclear & ~is_stray, mark)


def largest(values: np.ndarray) -> float | None:
    """The largest absolute value, or None if there is no finite one."""
    size = np.fmax.reduce(np.abs(values), initial=np.nan)
    return float(size) if np.isfinite(size) else None


def unit_shares(column: Distinct, parsed: Parsed) -> pd.Series:
    """The share of the cells that are numbers in each unit, the commonest first."""
    counts = pd.Series(column.counts * ~np.isnan(parsed.values)).groupby(parsed.units).sum()
    return counts[counts > 0].sort_values(ascending=False, kind="stable") / column.counts.sum()


def main_unit(column: Distinct, parsed: Parsed) -> str | None:
    """The unit, or "" for none, if these are numbers with perhaps a few other cells. `column` has no gaps."""
    shares, is_number = unit_shares(column, parsed), ~np.isnan(parsed.values)
    unit = shares.index[0] if len(shares) else ""
    if column.share(is_number & np.isin(parsed.units, _SIGNS) & ~parsed.is_limit) >= MOST:
        return unit
    # `<18` and `36 months` may be categories.
    are_many = (is_number & ~parsed.is_limit).sum() > min(FEW, column.counts.sum() // 2)
    return unit if are_many and (is_number & (parsed.units == unit)).all() else None


def are_other(parsed: Parsed, units: Sequence[str]) -> np.ndarray:
    """A mask of the cells that are no numbers in these units."""
    allowed = ("", *units) if any(units) else _SIGNS
    return np.isnan(parsed.values) | ~np.isin(parsed.units, allowed) | parsed.is_stray


def note_units(found: Iterable[str], decided: Column, where: str) -> None:
    """Notes each unit that was `found` and is not the usual one of the column, which `where` names."""
    usual = decided.units[0] if decided.units else ""
    for unit in sorted(set(found) - {usual}):
        has, had = (f"with {each}" if each else "without a unit" for each in (unit, usual))
        log.warning("%s has numbers %s, and elsewhere %s; taking them as they stand", where, has, had)


def are_shares(values: np.ndarray, decided: Column) -> bool:
    """Whether these bare numbers are shares of 1, where training had percentages."""
    had_percentages = decided.units == ("%",) and (decided.largest or 0) > _LARGEST_SMALL_PERCENTAGE
    return had_percentages and 0 < (largest(values) or 0) <= 1


def as_numbers(column: Distinct, parsed: Parsed, decided: Column, place: Place, where: str) -> np.ndarray:
    """Each row's number, or an error that names the first cell that is none."""
    values, units = parsed.values.copy(), parsed.units.copy()
    is_share = decided.largest is not None and decided.largest <= 1 and "%" not in decided.units
    is_gap = is_placeholder(column.cells)
    for i in np.flatnonzero(are_other(parsed, decided.units) & ~is_gap):
        word = column.cells[i].as_py()
        if (said := truth(word)) is None or not (is_share or word.lower() in ("true", "false")):
            raise InputError(
                f"{column.first(np.arange(len(values)) == i, place)} is not a number"
                f"{''.join(f' in {unit}' for unit in decided.units if unit)}, unlike the rest of the column; "
                "correct or empty the cell, name it as a gap (--missing), or train with the column's type "
                "set to mixed (--column-type)"
            )
        values[i], units[i] = said, ""
    if parsed.is_unclear.any():
        raise InputError(
            f"{column.first(parsed.is_unclear, place)} has a comma that may mark decimals or thousands; "
            "say which with --decimal comma or --decimal point"
        )
    if is_share and (is_percent := units == "%").any():
        log.warning("%s has percentages, and elsewhere shares of 1; dividing them by 100", where)
        values[is_percent], units[is_percent] = values[is_percent] / 100, ""
    if parsed.is_limit.any():
        log.warning("%s has limits such as <5, which count as half the limit below and 5%% more above", where)
    note_units(units[~is_gap], decided, where)
    return column.by_row(values)
