"""Which column orders the rows in time. The rules go by names and values, never by the rows' order."""

import re

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import listing
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.guessing import name_words
from hgnn_jax.schema.parsing.dates import DAY, YEAR, seconds_of
from hgnn_jax.schema.time_parts import FEWEST_TIMES, are_named_alike, joined_time, with_finer_parts

_NUMBERING = "id|key|idx|index|no|nr|num|number"
_TIME = re.compile(rf"(time|date|datetime|timestamp|period|ds)( ?(step|stamp|{_NUMBERING}))?")
_TIME_UNIT = re.compile(rf"(.* )?(t|step|year|yr|quarter|month|week|day|hour)( ?({_NUMBERING}))?")
_DATE = re.compile(r"(\w+ )?date( of)?( \w+)?")  # `order date` or `date of sale`, but not `sales to date`
_OTHER_DATE = re.compile(
    r"birth|\bb ?day|\bd ?o ?b\b|\bborn|geb(urt|oorte)|naiss|\bnac[ie]|\bnasc|"
    r"death|expir|\bdue\b|built|found|\bage\b"
)

_MOST_GAPS = 0.2
_NEARLY_ALL = 0.9
_LEAST_FILLED = 0.3  # of the pairs of a series and a time, or rows could have one each by chance
_LEAST_DATE_NUMBER = 10_000  # 1927 in Excel; a smaller number is a part of a date, or a length of time
_LIFETIME = 30 * YEAR  # scattered dates that span more are more likely births than events


def are_years(distinct: np.ndarray) -> bool:
    return bool(np.nanmin(distinct) >= 1800 and np.nanmax(distinct) <= 2200)


def holds_dates(column: Column, frame: pd.DataFrame) -> bool:
    """Whether the column has dates, also as numbers such as Excel's `45422` or a month's `202405`."""
    if column.type == "number" and _DATE.fullmatch(name_words(column.name)):
        return bool(frame[column.name].min() >= _LEAST_DATE_NUMBER)
    return column.type == "date"


def time_values(column: pd.Series) -> np.ndarray:
    """A time column as floats, with NaN at the gaps. Dates are seconds."""
    return seconds_of(column) if column.dtype.kind == "M" else column.to_numpy(float)


def _is_regular(distinct: np.ndarray) -> bool:
    """Whether these sorted values mostly follow each other in equal steps."""
    steps = np.diff(distinct)
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.15) >= 0.8)


def _is_panel(values: pd.Series, frame: pd.DataFrame, tasks: np.ndarray) -> bool:
    """Whether each task, or each value of another column within it, has about one row at each time."""
    others = (frame[name] for name in frame if name != values.name)
    for series in (0, *(own for own in others if own.nunique() <= len(own) / FEWEST_TIMES)):
        keys = pd.DataFrame({"task": tasks, "series": series, "time": values})
        cells = len(keys[["task", "series"]].drop_duplicates()) * values.nunique()
        if len(keys.drop_duplicates()) >= max(_NEARLY_ALL * len(keys), _LEAST_FILLED * cells):
            return True
    return False


def _why_time(column: Column, frame: pd.DataFrame, tasks: np.ndarray) -> str | None:
    name, has_dates = name_words(column.name), holds_dates(column, frame)
    if not (has_dates or _TIME.fullmatch(name) or _TIME_UNIT.fullmatch(name)):
        return None
    times = joined_time(column, frame)
    values = time_values(times)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if _OTHER_DATE.search(name) or len(distinct) < FEWEST_TIMES or np.isnan(values).mean() > _MOST_GAPS:
        return None
    if has_dates:
        seconds = distinct if column.type == "date" else distinct * DAY
        is_clock = seconds[0] >= 0 and seconds[-1] < DAY
        is_scattered = len(distinct) > len(values) / 2 and not _is_regular(distinct)
        are_births = is_scattered and np.ptp(seconds) > _LIFETIME and not _TIME.fullmatch(name)
        return None if is_clock or are_births else "its dates order the rows"
    if column.finer and are_years(distinct) and are_named_alike([column.name, *column.finer_names]):
        return f"with {listing(column.finer_names)} it orders the rows"
    are_steps = _is_regular(distinct) or are_years(distinct)
    # Lengths of time, such as a loan's term or a survival, bunch on a few values. Moments spread over all.
    are_lengths = name in ("time", "period") and counts.std() > counts.mean() and not are_years(distinct)
    if _TIME.fullmatch(name) and are_steps and column.form != "duration" and not are_lengths:
        return "its name and its even steps say so"
    may_be_steps = are_steps or (_TIME.fullmatch(name) and len(distinct) <= len(values) / 2)
    if may_be_steps and _is_panel(times, frame, tasks):
        return "its name says so, and each series has a row at each of its values"
    return None


def find_time(free: list[Column], frame: pd.DataFrame, tasks: np.ndarray) -> tuple[Column, str] | None:
    """The best time axis and the reason: dates before numbers, then by name, then by more values."""
    candidates = (with_finer_parts(c, free, frame) for c in free if c.type in ("date", "number"))
    found = {column: _why_time(column, frame, tasks) for column in candidates}

    def rank(column: Column) -> tuple[object, ...]:
        name, values = name_words(column.name), joined_time(column, frame)
        is_time = _TIME.fullmatch(name) is not None
        is_named = is_time or name.endswith(("year", "yr"))
        tie_breakers = is_time, len(column.finer), column.name
        return holds_dates(column, frame), is_named, values.count(), values.nunique(), *tie_breakers

    best = max((column for column, why in found.items() if why), key=rank, default=None)
    return None if best is None else (best, str(found[best]))
