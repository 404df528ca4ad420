"""Dates and times in their usual spellings, as seconds since 1970 on the clock that they were written by."""

import contextlib
from typing import TypeAlias, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.choices import DateOrder
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.schema.cells import Cells, Distinct, Place, matches
from hgnn_jax.schema.column import MOST, Column
from hgnn_jax.schema.parsing import zones

Readings: TypeAlias = dict[DateOrder, np.ndarray]  # each cell's seconds under each order, or NaN

ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
DAY = 86_400
YEAR = 365.2425 * DAY

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"({'|'.join(MONTHS)})(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?"
_DATE_AND_TIME = (
    r"^(?P<date>.*?)(?:(?:^|,? (?:at )?|[t_:])(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>(?:z|utc|msk|[a-z]{1,3}t)?(?: ?[-+]\d\d(?::?\d\d)?)?)(?P<year> \d{4})?)?$"
)
_MACHINE_MADE = (  # as in 20240131T140500 and 2024-01-31_14-05-00, into ISO 8601
    (r"(\d|z) ?[(\[][a-z/_ ]+[)\]]$", r"\1"),  # a zone's name, after its offset
    (
        r"^((?:19|20)\d\d)[-:/._]?(\d\d)[-:/._]?(\d\d)[-t_ .]?(\d\d)[-:._h]?(\d\d)[-:._m]?(\d\d)"
        r"(?:[.,]?(\d{3,9})|[.,](\d+))?s?( ?[a-z]*(?: ?[-+]\d\d:?\d*)?)$",
        r"\1-\2-\3 \4:\5:\6.\7\80\9",
    ),
    (
        r"^((?:19|20)\d\d)[-:/._]?(\d\d)[-:/._]?(\d\d)[-t_ .]?(\d\d)[-:._h]?(\d\d)(z|[-+]\d\d:?\d\d|)$",
        r"\1-\2-\3 \4:\5\6",
    ),
    (r"^((?:19|20)\d\d)[-/]?(\d\d)[-/]?(\d\d)[t_ ]?(\d\d)(z?)$", r"\1-\2-\3 \4:00\5"),
)
_TIDYING = (
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (rf"[-/., ]*{_MONTH}[-/., ]*", r" \1 "),
    (r",? +", " "),
    (r"^ | $|日$", ""),
    *((rf"^(\d{{4}})[- ]?q{q}$|^q{q}[- ](\d{{4}})$", rf"\1\2-{3 * q - 2}") for q in range(1, 5)),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d\d\.\d\d)\.(\d\d)$", r"\1-\2"),  # but `1.2.10` is a version
    (r"^(\d+)\. ?(\d+)\. ?(\d{4})$|^(\d{4})\.(\d+)\.(\d+)$", r"\1\4-\2\5-\3\6"),
    (r"^(\d\d)\.(\d\d-)", r"\1-\2"),
    (r"[/年月]", "-"),
)
_CERTAIN = ("%Y-%m-%d", "%Y-%m", "%m-%Y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y")
_BY_ORDER = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}
_DAY_COUNT = r"[1-6]\d{4}([.,]\d+)?"
_EARLIEST, _LATEST = -290 * YEAR, 290 * YEAR  # as pandas has it. Past them are stand-ins such as 9999-12-31
_SAMPLE = 200


def seconds_of(column: pd.Series) -> np.ndarray:
    """The seconds since 1970 of a column of datetimes, on their local clock."""
    return (
        (column.dt.tz_localize(None) - pd.Timestamp(0).as_unit("s"))
        .dt.total_seconds()
        .to_numpy(float, na_value=np.nan)
    )


def _days(dates: pd.Series, formats: tuple[str, ...]) -> np.ndarray:
    found = [seconds_of(pd.to_datetime(dates, format=each, errors="coerce")) for each in formats]
    return np.fmax.reduce(found)


def _clock(parts: pa.StructArray) -> np.ndarray:
    """The seconds since midnight, or NaN where there is no time."""
    fields = (pc.struct_field(parts, name) for name in ("hour", "minute", "second"))
    hour, minute, second = (
        np.asarray(pc.cast(pc.if_else(pc.equal(f, ""), None, f), pa.float64())) for f in fields
    )
    half = np.asarray(pc.struct_field(parts, "half"))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    return 3600 * hour + 60 * minute + np.nan_to_num(second)


def _in_usual_form(cells: Cells) -> Cells:
    cells = pc.utf8_lower(pc.replace_substring_regex(cells, r"[\s\pZ]+", " "))
    for pattern, replacement in _MACHINE_MADE:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def offsets_of(cells: Cells) -> np.ndarray:
    """The seconds by which each date's clock is ahead of UTC, or NaN if it does not say."""
    with contextlib.suppress(pa.ArrowInvalid):
        pc.cast(cells, pa.timestamp("us"))  # which takes no zone
        return np.full(len(cells), np.nan)
    parts = pc.extract_regex(_in_usual_form(cells), _DATE_AND_TIME)
    offsets = zones.offsets_of(pc.struct_field(parts, "zone"))
    return np.where(matches(pc.struct_field(parts, "date"), ""), np.nan, offsets)  # 10:00-12:00 is a period


def unix_seconds(values: np.ndarray) -> np.ndarray:
    """Counts of seconds, milli-, micro- or nanoseconds since 1970, as seconds; NaN outside 2001 to 2065."""
    with np.errstate(all="ignore"):
        seconds = values / 1000 ** np.floor(np.log10(values) / 3 - 3).clip(0, 3)
    return np.where((seconds >= 1e9) & (seconds < 3e9), seconds, np.nan)


def readings_of(cells: Cells) -> Readings:
    """Each cell's seconds under each order, or NaN. A time alone is one of 1 January 1970."""
    with contextlib.suppress(pa.ArrowInvalid):  # the commonest spelling, quickly
        seconds = seconds_of(pc.cast(cells, pa.timestamp("us")).to_pandas())
        return dict.fromkeys(get_args(DateOrder), _in_range(seconds))
    parts = pc.extract_regex(_in_usual_form(cells), _DATE_AND_TIME)
    joined = pc.binary_join_element_wise(pc.struct_field(parts, "date"), pc.struct_field(parts, "year"), "")
    encoded = pc.dictionary_encode(joined)
    dates, codes, clock = encoded.dictionary, encoded.indices.to_numpy(), _clock(parts)
    is_time = matches(joined, "") & ~np.isnan(clock)
    for pattern, replacement in _TIDYING:
        dates = pc.replace_substring_regex(dates, pattern, replacement)
    certain = _days(dates.to_pandas(), _CERTAIN)
    readings = {}
    for order in get_args(DateOrder):
        days = np.where(np.isnan(certain), _days(dates.to_pandas(), _BY_ORDER[order]), certain)
        readings[order] = _in_range(np.where(is_time, 0, days[codes]) + np.nan_to_num(clock))
    return readings


def _in_range(seconds: np.ndarray) -> np.ndarray:
    return np.where((seconds > _EARLIEST) & (seconds < _LATEST), seconds, np.nan)


def _possible(column: Distinct, readings: Readings, place: Place) -> list[DateOrder]:
    """The orders under which every date is one."""
    lost = {order: are_dates(readings) & np.isnan(seconds) for order, seconds in readings.items()}
    if orders := [order for order in readings if not lost[order].any()]:
        return orders
    raise InputError(
        f"{column.first(lost['dmy'], place)} has no day first, but {column.first(lost['mdy'], place)} has; "
        "write all the dates one way, best as 2024-01-31"
    )


def _agree(readings: Readings, orders: list[DateOrder]) -> bool:
    return all(np.array_equal(readings[orders[0]], readings[order], equal_nan=True) for order in orders)


def _likeliest(column: Distinct, readings: Readings, orders: list[DateOrder]) -> DateOrder:
    """The likeliest order. Monthly dates have one day, and only dots suggest that the day comes first."""
    usual = "dmy" if matches(column.cells, r"\d+\.\d+\..*").any() else "mdy"

    def oddity(order: DateOrder) -> tuple[bool, bool]:
        days = pd.to_datetime(readings[order], unit="s").day.dropna()
        return days.nunique() > 1, order != usual

    return min(orders, key=oddity)


def has_dates(cells: Cells) -> bool:
    """Whether any of a sample of the cells is a date."""
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    return len(sample) > 0 and bool(are_dates(readings_of(sample)).any())


def are_dates(readings: Readings) -> np.ndarray:
    """A mask of the cells that are dates under some order."""
    return ~np.isnan(np.fmax.reduce(list(readings.values())))


def are_day_counts(cells: Cells) -> np.ndarray:
    """A mask of the cells that may be dates that have lost their format, such as Excel's `45422`."""
    return matches(cells, _DAY_COUNT)


def find_order(
    column: Distinct, readings: Readings, place: Place, given: DateOrder | None
) -> tuple[DateOrder | None, bool]:
    """The order of day, month and year, or None if it does not matter; and whether that is a guess."""
    orders = _possible(column, readings, place)
    if len(orders) == len(readings) and _agree(readings, orders):
        return None, False
    if given in orders:
        return given, False
    # 31/01/24 may be in 2031. But if the last number were the day, it would vary more than the first.
    years = {order: len(np.unique(readings[order][are_dates(readings)] // YEAR)) for order in orders}
    orders = [order for order in orders if years[order] <= 2 * min(years.values())]
    return _likeliest(column, readings, orders), not _agree(readings, orders)


def as_seconds(column: Distinct, readings: Readings, decided: Column, place: Place, where: str) -> np.ndarray:
    """Each row's moment. A cell that is no date is a gap, with a note; `where` names the column."""
    if column.share(is_count := are_day_counts(column.cells)) > 1 - MOST:
        raise InputError(
            f"{column.first(is_count, place)} looks like a count of days, which Excel, R and SAS start on "
            "different dates; format the cells as dates, best as 2024-01-31"
        )
    orders = _possible(column, readings, place)
    if decided.order in orders:
        order = decided.order
    elif decided.order and decided.order_is_guess:
        raise InputError(
            f"{where} has the {ORDER_NAMES[orders[0]]}, but in training it was taken to have the "
            f"{ORDER_NAMES[decided.order]}; train again with --date-order {orders[0]}, or on datetimes"
        )
    elif _agree(readings, orders) or not {"dmy", "mdy"} <= set(orders):
        order = orders[0]
        if decided.order or not _agree(readings, orders):
            log.warning(
                "%s is written in another way than in training; taking the %s", where, ORDER_NAMES[order]
            )
    else:
        unclear = column.first(np.abs(readings["dmy"] - readings["mdy"]) > 0, place)
        raise InputError(
            f"{unclear} may have the day or the month first; say which with --date-order, or give datetimes"
        )
    if (is_odd := np.isnan(readings[order])).any():
        log.warning(
            "%s has cells that are no dates, such as %r; they count as gaps",
            where,
            Cell(column.cells[is_odd.argmax()].as_py()),
        )
    if decided.zone is None:
        return column.by_row(readings[order])
    return column.by_row(zones.on_clock(decided.zone, readings[order], offsets_of(column.cells)))
