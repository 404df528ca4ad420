"""The types of column: how each is guessed, what is learnt about it in training, and how it is read."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.schema import dates, numerals
from hgnn_jax.schema.cells import is_among, is_missing, matches
from hgnn_jax.schema.column import FEW, MOST, Column
from hgnn_jax.schema.table import ColumnData

# Rules of thumb. `hgnn-jax inspect` shows what they decide.
_IDENTIFYING = re.compile(r"(.* )?(id|idx|index|key|uuid|guid|serial|no|nr|num|number|row|record|obs)|id .*")
_SAVED_INDEX = re.compile(r"unnamed 0|level 0|index level 0|row ?(id|names?|num)|column1?|x|")
_CODING = re.compile(r"(.* )?(id|code|zip|zipcode|postcode|sku)")
_TIMING = re.compile(
    r"\b(t|time|step|period|epoch|second|minute|hour|day|date|week|month|quarter|year|age)s?\b"
)
_SPACELESS = (
    r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{1,2}"  # in Thai, Lao, Japanese and Chinese, about a word
)
_WORD = re.compile(rf"{_SPACELESS}|(?<!\S)\W*[^\W\d_]+(?:['’-][^\W\d_]+)*\W*(?!\S)")
_FEWEST_ROWS = 10  # for whole numbers that never repeat to be no chance
_NEARLY_ALL = 0.9
_MANY = 20  # distinct values
_MOST_SLIPS = 3  # single cells that are no numbers, in a column of numbers
_LEAST_UNIT_SHARE, _MOST_UNITS = 0.1, 4  # for the numbers in a unit to be used, among words
_LEAST_SINGLES = 0.3  # of the rows: if so many texts occur once, categories would miss too much
_PHRASE_WORDS, _SENTENCE_WORDS = 1.5, 5  # on average
_SAMPLE = 1000

Guess: TypeAlias = tuple[str, str]  # a type, and why


def _name_words(name: str) -> str:
    """The name as lower-case words: `patient id` from `PatientID` or `patient_id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether these whole numbers only number or identify the rows."""
    never_repeat = len(pd.unique(values)) >= _NEARLY_ALL * len(values)
    counts_up = np.mean(np.diff(values) == 1) >= _NEARLY_ALL
    if name in ("unnamed 0", "level 0", "index level 0"):
        return True
    if _IDENTIFYING.fullmatch(name) and not _TIMING.search(name):
        return bool(never_repeat or (counts_up and name in ("id", "idx", "index", "row")))
    if _SAVED_INDEX.fullmatch(name) and name != "x":
        return never_repeat
    return bool(never_repeat and counts_up and values[0] in (0, 1) and not _TIMING.search(name))


def _are_codes(data: ColumnData) -> bool:
    """Whether these are digits that are text on purpose: they have leading zeros, or are declared so."""
    if not data.is_string or data.floats is None or (np.floor(data.floats) < data.floats).any():
        return False
    if matches(data.cells, r"\s*0\d+\s*").any():
        return bool(matches(data.filled.cells, r"\d+").all())
    return not data.table.is_text and bool(matches(data.distinct.cells, r"\d+").all())


def _are_dates(data: ColumnData) -> bool:
    if not dates.has_dates(data.filled.cells):
        return False
    is_date = dates.are_dates(data.dates)
    if is_date.sum() > _MOST_SLIPS:  # beside real dates, counts of days are dates that lost their format
        is_date = is_date | dates.are_day_counts(data.filled.cells)
    return bool(is_date.mean() >= MOST or data.filled.share(is_date) >= MOST)


def _guess_for_numbers(data: ColumnData, values: np.ndarray) -> Guess:
    name = _name_words(data.name)
    are_whole = len(values) >= _FEWEST_ROWS and np.array_equal(values, np.floor(values))
    if are_whole and values.min() > 1900_00_00 and values.max() < 2100_00_00 and _are_dates(data):
        return "date", "its numbers are dates, as in 20240131"
    if are_whole and _numbers_rows(name, values):
        return "id", "it seems only to number the rows"
    if _are_codes(data):
        is_varied = len(data.filled.cells) > min(FEW, len(values) // 2)
        return "mixed" if is_varied else "category", "its digits are codes: text, or with leading zeros"
    if are_whole and _CODING.fullmatch(name) and len(pd.unique(values)) > _MANY:
        return "mixed", "its name suggests that its numbers are codes"
    return "number", "its cells are numbers"


def _common_units(data: ColumnData) -> pd.Series:
    shares = numerals.unit_shares(data.filled, data.parsed)
    return shares[shares >= _LEAST_UNIT_SHARE][:_MOST_UNITS]


def _guess_for_quantities(data: ColumnData) -> Guess | None:
    """The guess for numbers with units or among words, if any. A file's few slips are refused in reading."""
    if not numerals.has_numbers(data.filled.cells):
        return None
    if (unit := numerals.main_unit(data.filled, data.parsed)) is not None:
        others = data.filled.counts[numerals.are_other(data.parsed, [unit])]
        if not len(others) or (data.table.is_text and others.sum() == len(others) <= _MOST_SLIPS):
            return "number", "its cells are numbers"
    is_number, shares = np.isfinite(data.parsed.values), _common_units(data)
    if is_number.sum() <= min(FEW, data.filled.counts.sum() // 2):
        return None
    if shares.sum() >= _LEAST_SINGLES or (len(shares) and is_number.mean() > _NEARLY_ALL):
        return "mixed", "it has many numbers, beside words or in several units"
    return None


def _guess_for_words(data: ColumnData) -> Guess:
    singles, distinct = data.filled.share(data.filled.counts == 1), len(data.filled.cells)
    sample = data.filled.cells[:: 1 + distinct // _SAMPLE].to_pylist()
    words = np.mean([len(_WORD.findall(re.sub("[|;,]", " ", cell))) for cell in sample])
    never_repeat = singles >= _NEARLY_ALL
    if never_repeat and (words < _PHRASE_WORDS or _name_words(data.name).split()[-1:] == ["id"]):
        return "id", "its values hardly ever repeat"
    is_varied = never_repeat or (distinct > _MANY and singles >= _LEAST_SINGLES)
    if (is_varied and words >= _PHRASE_WORDS) or (distinct > _MANY and words >= _SENTENCE_WORDS):
        return "text", "it has many different phrases"
    return "category", "its values repeat"


def guess(data: ColumnData) -> Guess:
    """The type that the format declares, or else the one that the cells suggest."""
    if data.cells.null_count == len(data.cells) and not pa.types.is_nested(data.cells.type):
        return "empty", "it has only gaps"
    if pa.types.is_dictionary(data.cells.type):
        return "category", "the format declares it"
    if data.floats is not None and len(values := data.floats[~np.isnan(data.floats)]):
        with np.errstate(invalid="ignore"):  # infinities are refused in reading
            return _guess_for_numbers(data, values)
    if not len(data.filled.cells):
        return ("category", "its values repeat") if _gap_words(data) else ("empty", "it has only gaps")
    if pa.types.is_timestamp(data.cells.type) or _are_dates(data):
        return "date", "its cells are dates or times"
    return _guess_for_quantities(data) or _guess_for_words(data)


def _fit_number(data: ColumnData, column: Column) -> Column:
    if data.floats is not None:
        decimal = "," if data.is_string and data.table.decimal_mark == "," else None
        largest = numerals.largest(data.floats)
        return replace(column, read_as="numbers", decimal=decimal, units=("",), largest=largest)
    parsed = data.parsed
    if parsed.is_unclear.any() and not data.table.is_text:  # for a file, `read` asks for --decimal
        log.warning("column %r has commas as in 1,234, which are taken to mark thousands", data.name)
        parsed = numerals.parse(data.filled.cells, ".")
    unit = next(iter(numerals.unit_shares(data.filled, parsed).index), "")
    read_as = (
        "numbers" + f" in {unit}" * bool(unit) + ", with limits such as <5" * bool(parsed.is_limit.any())
    )
    largest = numerals.largest(parsed.values)
    return replace(column, read_as=read_as, decimal=parsed.decimal, units=(unit,), largest=largest)


def _read_number(data: ColumnData, column: Column) -> np.ndarray:
    may_have_commas = data.is_string and column.decimal == "," and not data.table.decimal_mark
    if data.floats is None or may_have_commas:
        parsed = numerals.parse(data.filled.cells, data.table.decimal_mark, column)
        values = numerals.as_numbers(data.filled, parsed, column, data.place, data.where)
    else:
        values = data.floats
        if data.is_string and not np.isnan(values).all():
            numerals.note_units([""], column, data.where)
    if (is_infinite := np.isinf(values)).any():
        raise InputError(f"{data.place(int(is_infinite.argmax()))}: the value is infinite")
    return values


def _fit_mixed(data: ColumnData, column: Column) -> Column:
    parsed, units = data.parsed, tuple(_common_units(data).index)
    named = " and ".join(filter(None, units))
    read_as = f"numbers{f' in {named}' * bool(named)}, and what repeats also as categories"
    decimal = "." if parsed.is_unclear.any() else parsed.decimal
    return replace(column, read_as=read_as, decimal=decimal, units=units)


def _fit_date(data: ColumnData, column: Column) -> Column:
    if pa.types.is_timestamp(data.cells.type):
        return replace(column, read_as="dates or times")
    if len(data.filled.cells) and not dates.are_dates(data.dates).any():
        raise InputError(f"{data.where} has no dates in a known spelling, such as 2024-01-31")
    order, is_guess = dates.find_order(data.filled, data.dates, data.place, data.table.date_order)
    if is_guess:
        log.warning(
            "column %r has dates such as %r, in which nothing tells the day from the month; taking the %s. "
            "If that is wrong, give --date-order, or datetimes",
            *(data.name, data.filled.cells[0].as_py(), dates.ORDER_NAMES[str(order)]),
        )
    read_as = "dates or times" + (f", {dates.ORDER_NAMES[order]}" if order else "") + " (a guess)" * is_guess
    return replace(column, read_as=read_as, order=order, order_is_guess=is_guess)


def _read_date(data: ColumnData, column: Column) -> np.ndarray:
    if pa.types.is_timestamp(data.cells.type):
        return data.cells.to_pandas().dt.tz_localize(None).to_numpy()
    seconds = np.full(len(data.cells), np.nan)
    if len(data.filled.cells):
        if given := data.table.date_order:
            order, _ = dates.find_order(data.filled, data.dates, data.place, given)
            if order not in (None, given):
                log.warning("%s can only have the %s", data.where, dates.ORDER_NAMES[str(order)])
            column = replace(column, order=order, order_is_guess=False)
        seconds = dates.as_seconds(data.filled, data.dates, column, data.place, data.where)
    return np.round(seconds * 1e6).astype("datetime64[us]")


def _gap_words(data: ColumnData) -> tuple[str, ...]:
    """The words such as `None` or `?` that are values in this column.

    A column spells its gaps in one way, so of several spellings only the empty cell is a gap.
    """
    cells = data.distinct.cells
    spellings = {cell.lower() for cell in cells.filter(is_missing(cells)).to_pylist()}
    spellings |= {""} if data.cells.null_count else set()
    is_code = spellings == {"na"} and len(cells) > 1 and matches(cells, "[A-Z]{2}").all()  # North America
    are_values = len(spellings) > 1 or is_code or pa.types.is_dictionary(data.cells.type)
    return tuple(sorted(spellings - {""})) if are_values else ()


def _read_text(data: ColumnData, column: Column) -> pd.Series:
    cells = data.distinct.cells
    return data.distinct.without(is_missing(cells) & ~is_among(pc.utf8_lower(cells), column.words)).text()


def _fit_category(data: ColumnData, column: Column) -> Column:
    words = _gap_words(data)
    count = len(data.filled.cells) + len(words)
    read_as = f"{count:,} categories" if count != 1 else "1 category"
    return replace(column, read_as=read_as + f", among them {listing(words)}" * bool(words), words=words)


def _read_as_it_is(data: ColumnData, column: Column) -> np.ndarray | pd.Series:
    if pa.types.is_nested(data.cells.type):
        return np.full(len(data.cells), np.nan)
    return _read_text(data, column) if data.floats is None or _are_codes(data) else data.floats


def _read_empty(data: ColumnData, column: Column) -> np.ndarray:
    values = data.filled.by_row(data.parsed.values) if data.floats is None else data.floats
    if data.floats is None and not np.isfinite(data.parsed.values).all():
        log.warning("ignoring the text in column %r, which was empty in training", data.name)
    return np.where(np.isfinite(values), values, np.nan)


class ColumnType(NamedTuple):
    fit: Callable[[ColumnData, Column], Column]  # adds how this column is read, from the training rows
    read: Callable[[ColumnData, Column], np.ndarray | pd.Series]  # floats, datetimes or text, with gaps


TYPES = {
    "number": ColumnType(_fit_number, _read_number),
    "category": ColumnType(_fit_category, _read_text),
    "date": ColumnType(_fit_date, _read_date),
    "text": ColumnType(lambda data, c: replace(c, read_as="text", words=_gap_words(data)), _read_text),
    "id": ColumnType(lambda data, c: replace(c, read_as="left out"), _read_as_it_is),
    "mixed": ColumnType(_fit_mixed, _read_as_it_is),
    "empty": ColumnType(lambda data, c: replace(c, read_as="unused"), _read_empty),
}
