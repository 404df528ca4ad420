"""What each column of a table holds. Whatever the format, and for data frames too, it is decided here."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api import types

from hgnn_jax.core.notes import log
from hgnn_jax.schema import dates, numerals
from hgnn_jax.schema.cells import Distinct, Place, is_missing, matches
from hgnn_jax.schema.meaning import FEW, Meaning, in_use

MOST_INDICATORS = 200  # a category with more values than these is scored instead

# Rules of thumb. `hgnn-jax inspect` shows what they decide.
_IDENTIFYING = re.compile(r"(.* )?(id|idx|index|key|uuid|guid|serial|no|nr|num|number|row|record|obs)|id .*")
_SAVED_INDEX = re.compile(r"unnamed 0|level 0|index level 0|row ?(id|names?|num)|column1?|x|")
_CODING = re.compile(r"(.* )?(id|code|zip|zipcode|postcode|sku)")
_TIMING = re.compile(
    r"\b(t|time|step|period|epoch|second|minute|hour|day|date|week|month|quarter|year|age)s?\b"
)
_FEWEST_ROWS = 10  # for whole numbers that never repeat to be no chance
_NEARLY_ALL = 0.9
_LEAST_UNIT_SHARE, _MOST_UNITS = 0.1, 4  # for the numbers in a unit to be used, among words
_MANY = 20  # distinct values
_LEAST_SINGLES = 0.3  # of the rows: if so many texts occur once, categories would miss too much
_PHRASE_WORDS, _SENTENCE_WORDS = 1.5, 5  # on average
_SPACELESS = (
    r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{1,2}"  # in Thai, Lao, Japanese and Chinese, about a word
)
_WORD = re.compile(rf"{_SPACELESS}|(?<!\S)\W*[^\W\d_]+(?:['’-][^\W\d_]+)*\W*(?!\S)")
_SAMPLE = 1000


def is_numeric(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column.dtype) or types.is_timedelta64_dtype(column.dtype)


def as_floats(column: pd.Series) -> np.ndarray:
    """Of a column that `is_numeric`. A duration is its seconds."""
    numbers = column.dt.total_seconds() if types.is_timedelta64_dtype(column.dtype) else column
    return numbers.to_numpy(float, na_value=np.nan)


def _name_words(name: str) -> str:
    """`patient id` from `PatientID` or `patient_id`."""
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


def _of_numbers(name: str, column: pd.Series, hint: Meaning | None, place: Place) -> Meaning:
    values = as_floats(column)
    values = values[~np.isnan(values)]
    if not len(values):
        return Meaning("empty")
    number = (hint if hint and hint.kind == "number" else Meaning("number"))._replace(
        largest=numerals.largest(values)
    )
    if len(values) < _FEWEST_ROWS or (values != np.round(values)).any():
        return number
    if (
        values.min() > 1900_00_00
        and values.max() < 2100_00_00
        and (date := dates.date_meaning(Distinct.of(column), place))
    ):
        return date
    if _numbers_rows(_name_words(name), values):
        return Meaning("identifier")
    if _CODING.fullmatch(_name_words(name)) and len(pd.unique(values)) > _MANY:
        return number._replace(kind="mixed", units=("",))
    return number


def _of_quantities(name: str, column: Distinct, is_declared: bool) -> Meaning | None:
    """Numbers in text, if there are enough. `is_declared`: the column's type says that it is a category."""
    if is_declared or not numerals.has_numbers(column.cells):
        return None
    parsed = numerals.parse(column.cells)
    if parsed.is_unclear.any():
        log.warning("column %r has commas as in 1,234, which are taken to mark thousands", name)
        parsed = numerals.parse(column.cells, ".")
    is_number = np.isfinite(parsed.values)
    if is_number.sum() <= min(FEW, column.counts.sum() // 2):
        return None
    are_codes = matches(column.cells, r"\d+").all()  # whoever made them text may have meant categories
    if are_codes and _numbers_rows(_name_words(name), column.by_row(parsed.values)):
        return Meaning("identifier")
    meaning = numerals.number_meaning(column, parsed)
    if (
        meaning
        and not are_codes
        and (is_number & ~parsed.is_stray & (parsed.units == meaning.units[0])).all()
    ):
        return meaning
    shares = numerals.unit_shares(column, parsed)
    units = tuple(shares.index[shares >= _LEAST_UNIT_SHARE][:_MOST_UNITS])
    if shares[list(units)].sum() < _LEAST_SINGLES and not (units and is_number.mean() > _NEARLY_ALL):
        return None
    return Meaning("mixed", parsed.decimal, units, numerals.largest(parsed.values[is_number]))


def _of_words(name: str, column: Distinct) -> Meaning:
    singles, distinct = column.share(column.counts == 1), len(column.cells)
    sample = column.cells[:: 1 + distinct // _SAMPLE].to_pylist()
    words = np.mean([len(_WORD.findall(re.sub("[|;,]", " ", cell))) for cell in sample])
    never_repeat = singles >= _NEARLY_ALL
    if never_repeat and (
        words < _PHRASE_WORDS or _name_words(name).endswith(" id") or _name_words(name) == "id"
    ):
        return Meaning("identifier")
    is_varied = never_repeat or (distinct > _MANY and singles >= _LEAST_SINGLES)
    if (is_varied and words >= _PHRASE_WORDS) or (distinct > _MANY and words >= _SENTENCE_WORDS):
        return Meaning("text")
    return Meaning("category")


def _meaning(name: str, column: pd.Series, hint: Meaning | None, place: Place) -> Meaning:
    if types.is_datetime64_any_dtype(column.dtype) and column.notna().any():
        return hint if hint and hint.kind == "date" else Meaning("date")
    if is_numeric(column):
        return _of_numbers(name, column, hint, place)
    every = Distinct.of(column)
    filled = every.filled()
    if not len(filled.cells):
        return Meaning("category" if len(every.cells) > 1 else "empty")
    is_declared = (
        isinstance(column.dtype, pd.CategoricalDtype) and filled.share(filled.counts == 1) < _NEARLY_ALL
    )
    meaning = dates.date_meaning(filled, place) or _of_quantities(name, filled, is_declared)
    meaning = meaning or _of_words(name, filled)
    gap_words = {cell.lower() for cell in every.cells.filter(is_missing(every.cells)).to_pylist()}
    return meaning._replace(words=tuple(sorted(gap_words))) if meaning.kind == "category" else meaning


def _is_scored(column: pd.Series) -> bool:
    return (column.value_counts() > 1).sum() > MOST_INDICATORS


def treatment(meaning: Meaning, column: pd.Series) -> str:
    """In words, what becomes of the column."""
    units = " and ".join(unit for unit in meaning.units if unit)
    numbers = f"numbers{f' in {units}' if units else ''}"
    if column.nunique(dropna=False) == 1 and meaning.kind != "empty":
        return "unused: one value only"
    if meaning.kind == "number":
        return f"{numbers}, with limits such as <5" if meaning.has_limits else numbers
    if meaning.kind == "date":
        order = (
            f", {dates.ORDER_NAMES[meaning.order]}{' (a guess)' * meaning.is_guess}" if meaning.order else ""
        )
        return f"dates or times{order}: a trend and cycles"
    if meaning.kind == "category":
        count = column.nunique()
        scored = ", scored from the labels" if _is_scored(column) else ""
        return f"{count:,} categories{scored}" if count > 1 else "1 category"
    return {
        "mixed": f"{numbers}, and what repeats also as categories",
        "text": "text",
        "identifier": "left out: it seems only to number or identify the rows",
        "empty": "unused: it is empty",
    }[meaning.kind]


def _note(name: str, meaning: Meaning, column: pd.Series) -> None:
    """Of what a user might not expect."""
    if meaning.is_guess:
        log.warning(
            "column %r has dates such as %r, in which nothing tells the day from the month; taking the %s. "
            "If that is wrong, give --date-order, or datetimes",
            *(name, str(column.dropna().iloc[0]), dates.ORDER_NAMES[str(meaning.order)]),
        )
    elif meaning.kind in ("identifier", "mixed"):
        log.warning("column %r: %s", name, treatment(meaning, column))
    elif (
        meaning.kind not in ("number", "category")
        or any(meaning.units)
        or (meaning.kind == "category" and _is_scored(column))
    ):
        log.info("column %r: %s", name, treatment(meaning, column))


def decide(frame: pd.DataFrame, hints: Mapping[str, Meaning], what: str) -> dict[str, Meaning]:
    """Each column's meaning, with notes. `hints` say how a reader found those that it has typed already."""
    meanings = {}
    for name, column in frame.items():

        def place(row: int, name: str = name) -> str:
            return f"{what}, row {row + 1}, column {name!r}"

        meanings[name] = _meaning(name, column, hints.get(name), place)
    if not in_use(meanings):  # then it is meant
        for name in (name for name, meaning in meanings.items() if meaning.kind == "identifier"):
            meanings[name] = Meaning("number" if is_numeric(frame[name]) else "text")
    for name, meaning in meanings.items():
        _note(name, meaning, frame[name])
    return meanings
