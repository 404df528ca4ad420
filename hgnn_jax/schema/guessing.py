"""Which type a column has, where the user has not said."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.schema import cells
from hgnn_jax.schema.cells import is_missing, matches
from hgnn_jax.schema.column import FEW, MOST
from hgnn_jax.schema.parsing import dates, numerals
from hgnn_jax.schema.table import ColumnData

# Rules of thumb. `hgnn-jax inspect` shows what they decide.
PEOPLE = (
    "customer|client|patient|subject|participant|respondent|person|employee|member|student|pupil|user|account"
)
_NUMBERED = (
    f"{PEOPLE}|row|record|obs|observation|line|entry|case|order|invoice|ticket|transaction|policy|claim|loan|"
    "serial|sample|item|product|part|document|reference|ref|registration|sequence|seq|phone|card|id"
)
_NUMBERING = "idx|index|no|nr|num|number|row|record|obs"  # but a price index is a measurement
_IDENTIFYING = re.compile(rf"(.* )?(id|key|uuid|guid|serial)|id .*|((.* )?({_NUMBERED}) )?({_NUMBERING})")
_PERSONAL = re.compile(
    rf"(.* )?((({PEOPLE}|first|last|full|sur) ?name)|({PEOPLE})( ?(id|key|code|{_NUMBERING}))?)|name"
    r"|(.* )?(e ?mail|phone|telephone|mobile|ssn|mrn|iban|passport|address|ip)( (address|number|no))?"
)
_MOMENT = re.compile(r"(.* )?(timestamp|datetime|time|date|epoch|unix|unixtime|ts|at|created|updated)( .*)?")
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
_LEAST_REPEATS = 4  # of a code, on average
_SAMPLE = 1000

Guess: TypeAlias = tuple[str, str]  # a type, and why


def name_words(name: str) -> str:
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
    if re.fullmatch(f".* ({_NUMBERING})", name) and not _TIMING.search(name):
        return bool(never_repeat and counts_up)
    if _SAVED_INDEX.fullmatch(name) and name != "x":
        return never_repeat
    return bool(never_repeat and counts_up and values[0] in (0, 1) and not _TIMING.search(name))


def are_digit_codes(data: ColumnData) -> bool:
    """Whether these are digits that are text on purpose: they have leading zeros, or are declared so."""
    if not data.is_string or data.floats is None or (np.floor(data.floats) < data.floats).any():
        return False
    if matches(data.cells, r"\s*0\d+\s*").any():
        return bool(matches(data.filled.cells, r"\d+").all())
    return not data.table.is_text and bool(matches(data.distinct.cells, r"\d+").all())


def last_zeros_matter(data: ColumnData) -> bool:
    """Whether these are codes that repeat, among which `1.1` and `1.10` are two."""
    sample = data.cells[:: 1 + len(data.cells) // _SAMPLE] if data.is_string else None
    if sample is None or len(distinct := pc.unique(sample).drop_null()) > len(sample) / _LEAST_REPEATS:
        return False
    return cells.are_codes(distinct.to_pylist())


def are_unix_times(data: ColumnData) -> bool:
    """Whether these numbers can count from 1970."""
    if data.floats is None or data.has_durations():
        return False
    return bool(np.mean(~np.isnan(dates.unix_seconds(data.floats[~np.isnan(data.floats)]))) >= MOST)


def is_personal(name: str, distinct: Sequence[str]) -> bool:
    """Whether a column's values seem to name people, going by its name and by e-mail addresses."""
    has_addresses = any(re.search(r"\w@\w[\w-]*\.\w", value) for value in distinct[:_SAMPLE])
    return has_addresses or (len(distinct) > 2 and _PERSONAL.fullmatch(name_words(name)) is not None)


def is_identifying(name: str, distinct: Sequence[str]) -> bool:
    """Whether a column's values seem to name people or single things: as many codes or full names do."""
    are_names = [bool(re.search(r"\d.*\d|^\w[\w.'’-]*,? \w", value)) for value in distinct[:_SAMPLE]]
    is_varied = len(distinct) > _MANY and np.mean(are_names) > 0.5
    return bool(is_varied or _IDENTIFYING.fullmatch(name_words(name)) or is_personal(name, distinct))


def are_dates(data: ColumnData) -> bool:
    if not dates.has_dates(data.filled.cells):
        return False
    is_date = dates.are_dates(data.dates)
    if is_date.sum() > _MOST_SLIPS:  # beside real dates, counts of days are dates that lost their format
        is_date = is_date | dates.are_day_counts(data.filled.cells)
    return bool(is_date.mean() >= MOST or data.filled.share(is_date) >= MOST)


def _start_with_years(values: np.ndarray) -> bool:
    """Whether these may be dates without punctuation, down to the day, hour, minute, second or less."""
    return any(
        values.min() > 1900 * 10**digits and values.max() < 2100 * 10**digits for digits in (4, 6, 8, 10, 13)
    )


def _guess_for_numbers(data: ColumnData, values: np.ndarray) -> Guess:
    name = name_words(data.name)
    are_whole = len(values) >= _FEWEST_ROWS and np.array_equal(values, np.floor(values))
    if are_whole and _start_with_years(values) and are_dates(data):
        return "date", "its numbers are dates, as in 20240131"
    if _MOMENT.fullmatch(name) and are_unix_times(data):
        return "date", "its name and its numbers suggest Unix time"
    if are_whole and _numbers_rows(name, values):
        return "id", "it seems only to number the rows"
    if are_digit_codes(data):
        is_varied = len(data.filled.cells) > min(FEW, len(values) // 2)
        return "mixed" if is_varied else "category", "its digits are codes: text, or with leading zeros"
    if not are_whole and last_zeros_matter(data):
        return "mixed", "it has codes that differ only by a last zero"
    if are_whole and _CODING.fullmatch(name) and len(pd.unique(values)) > _MANY:
        return "mixed", "its name suggests that its numbers are codes"
    return "number", "its cells are numbers"


def common_units(data: ColumnData) -> pd.Series:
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
    is_number, shares = np.isfinite(data.parsed.values), common_units(data)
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
    if never_repeat and (words < _PHRASE_WORDS or name_words(data.name).split()[-1:] == ["id"]):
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
        return ("category", "its values repeat") if gap_words(data) else ("empty", "it has only gaps")
    if pa.types.is_timestamp(data.cells.type) or are_dates(data):
        return "date", "its cells are dates or times"
    return _guess_for_quantities(data) or _guess_for_words(data)


def gap_words(data: ColumnData) -> tuple[str, ...]:
    """The words such as `None` or `?` that are values in this column.

    A column spells its gaps in one way, so of several spellings only the empty cell is a gap.
    """
    distinct = data.distinct.cells
    spellings = {cell.lower() for cell in distinct.filter(is_missing(distinct)).to_pylist()}
    spellings |= {""} if data.cells.null_count else set()
    is_code = (
        spellings == {"na"} and len(distinct) > 1 and matches(distinct, "[A-Z]{2}").all()
    )  # North America
    are_values = len(spellings) > 1 or is_code or pa.types.is_dictionary(data.cells.type)
    return tuple(sorted(spellings - {""})) if are_values else ()
