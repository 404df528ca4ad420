"""Numbers as people write them: with either decimal mark, with units, or as detection limits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.schema.cells import INFINITE, Cells, Distinct, Place, matches, truth
from hgnn_jax.schema.meaning import FEW, MOST, Meaning

_SIGNS = ("", "%", "$", "€", "£")  # units that come and go with a spreadsheet's formatting
_EXPONENT = r"([eE][-+]?\d+)?"
_DIGITS = {
    ".": rf"[-+]?((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}",
}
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
_SAMPLE = 1000


class Parsed(NamedTuple):
    """For each distinct cell of a column."""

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


def has_numbers(cells: Cells) -> bool:
    """By a sample."""
    sample = cells[:_SAMPLE]
    return bool(
        matches(sample, rf".{{0,6}}\d.*|{INFINITE}").any() and not np.isnan(parse(sample).values).all()
    )


def file_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells of a file agree on, if they show one."""
    _, digits, units = _split(pa.array(list(cells), pa.string()))
    digits = digits.filter(pc.is_in(units, pa.array(_SIGNS)))
    return _proven({mark: matches(digits, pattern) for mark, pattern in _DIGITS.items()})


def remembered_mark(known: Meaning | None, has_comma: bool) -> str | None:
    """For a file that does not prove its mark. If no number reached 1,000 before, a mark is decimal."""
    if known is None or known.largest is None or known.largest >= _THOUSAND:
        return known and known.decimal
    return "," if has_comma else None


def parse(cells: Cells, decimal: str | None = None, known: Meaning | None = None) -> Parsed:
    """The mark is the one that the cells prove, or else `decimal`, or else follows from what is `known`."""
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
    size = np.fmax.reduce(np.abs(values), initial=np.nan)
    return float(size) if np.isfinite(size) else None


def unit_shares(column: Distinct, parsed: Parsed) -> pd.Series:
    """The share of the cells that are numbers in each unit, the commonest first."""
    counts = pd.Series(column.counts * ~np.isnan(parsed.values)).groupby(parsed.units).sum()
    return counts[counts > 0].sort_values(ascending=False, kind="stable") / column.counts.sum()


def number_meaning(column: Distinct, parsed: Parsed) -> Meaning | None:
    """If the column is one of numbers, though perhaps with a few slips. `column` has no words for gaps."""
    shares, is_number = unit_shares(column, parsed), ~np.isnan(parsed.values)
    unit = shares.index[0] if len(shares) else ""
    is_usual = is_number & np.isin(parsed.units, _SIGNS)
    if column.share(is_usual & ~parsed.is_limit) < MOST:  # `<18` and `36 months` may be categories
        in_unit = is_number & (parsed.units == unit)
        has_bare = unit not in _SIGNS and is_usual.any()  # `5` beside `5k` may be in other units
        if has_bare or (in_unit & ~parsed.is_limit).sum() <= min(FEW, column.counts.sum() // 2):
            return None
        if not in_unit.all():
            return None
    return Meaning("number", parsed.decimal, (unit,), largest(parsed.values), bool(parsed.is_limit.any()))


def note_units(found: Iterable[str], meaning: Meaning, where: str) -> None:
    """`where` names the column."""
    usual = meaning.units[0] if meaning.units else ""
    for unit in sorted(set(found) - {usual}):
        has, had = (f"with {each}" if each else "without a unit" for each in (unit, usual))
        log.warning("%s has numbers %s, and elsewhere %s; taking them as they stand", where, has, had)


def as_numbers(column: Distinct, parsed: Parsed, meaning: Meaning, place: Place, where: str) -> np.ndarray:
    """Each row's number, or an error that names the first cell that is none."""
    values, units = parsed.values.copy(), parsed.units.copy()
    is_odd = np.isnan(values) | ~np.isin(units, (*_SIGNS, *meaning.units)) | parsed.is_stray
    is_share = meaning.largest is not None and meaning.largest <= 1 and "%" not in meaning.units
    for i in np.flatnonzero(is_odd):
        word = column.cells[i].as_py()
        if (said := truth(word)) is None or not (is_share or word.lower() in ("true", "false")):
            raise InputError(
                f"{column.first(np.arange(len(values)) == i, place)} is not a number"
                f"{''.join(f' in {unit}' for unit in meaning.units if unit)}, unlike the rest of the column; "
                "correct or empty the cell, or --ignore the column"
            )
        values[i], units[i] = said, ""
    if np.isinf(values).any():
        raise InputError(f"{place(int(np.isinf(column.by_row(values)).argmax()))}: the value is infinite")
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
    note_units(units, meaning, where)
    return column.by_row(values)
