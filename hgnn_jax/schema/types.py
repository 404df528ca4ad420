"""The types of column: what is learnt about each in training, and how it is read."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.schema.cells import is_among, is_missing, matches
from hgnn_jax.schema.column import Column, Form
from hgnn_jax.schema.guessing import (
    are_digit_codes,
    are_unix_times,
    common_units,
    gap_words,
    last_zeros_matter,
)
from hgnn_jax.schema.parsing import dates, numerals, zones
from hgnn_jax.schema.table import ColumnData

_NEAR_A_THOUSAND = 100  # if whole numbers reached it in training, a later 1.250 is one too


def _with_points_settled(data: ColumnData) -> ColumnData:
    """A training column, with any points that mark thousands taken out; or an error, if nothing tells."""
    if not data.may_have_thousands() or data.table.decimal_mark == ",":
        return data
    if data.has_thousands():
        return data.with_thousands()
    in_euros = matches(data.filled.cells, ".*€.*").any()
    if data.table.is_text and data.table.decimal_mark is None and (data.table.has_semicolons or in_euros):
        raise InputError(
            f"{data.filled.first(matches(data.filled.cells, '.*[.].*'), data.place)} has a point that may "
            "mark decimals or thousands; say which with --decimal point or --decimal comma"
        )
    return data


def _form_of(data: ColumnData, values: np.ndarray) -> Form | None:
    return "duration" if data.has_durations() else None if (np.floor(values) < values).any() else "whole"


def _fit_number(data: ColumnData, column: Column) -> Column:
    data = _with_points_settled(data)
    if data.floats is not None:
        decimal = "," if data.is_string and data.table.decimal_mark == "," else None
        largest, form = numerals.largest(data.floats), _form_of(data, data.floats)
        return replace(column, read_as="numbers", decimal=decimal, units=("",), largest=largest, form=form)
    parsed = data.parsed
    if parsed.is_unclear.any() and not data.table.is_text:  # for a file, `read` asks for --decimal
        log.warning("column %r has commas as in 1,234, which are taken to mark thousands", data.name)
        parsed = numerals.parse(data.filled.cells, ".")
    unit = next(iter(numerals.unit_shares(data.filled, parsed).index), "")
    read_as = (
        "numbers" + f" in {unit}" * bool(unit) + ", with limits such as <5" * bool(parsed.is_limit.any())
    )
    largest, form = numerals.largest(parsed.values), _form_of(data, parsed.values)
    return replace(column, read_as=read_as, decimal=parsed.decimal, units=(unit,), largest=largest, form=form)


def _read_number(data: ColumnData, column: Column) -> np.ndarray:
    if column.form == "duration" and data.floats is None and data.seconds is not None:
        return data.seconds
    if column.form == "whole" and (column.largest or 0) >= _NEAR_A_THOUSAND and data.may_have_thousands():
        data = data.with_thousands()
    may_have_commas = data.is_string and column.decimal == "," and not data.table.decimal_mark
    if data.floats is None or may_have_commas:
        parsed = numerals.parse(data.filled.cells, data.table.decimal_mark, column)
        values = numerals.as_numbers(data.filled, parsed, column, data.place, data.where)
    else:
        values = data.floats
        if numerals.are_shares(values, column) and not data.table.is_read:
            log.warning("%s has shares of 1, and elsewhere percentages; multiplying them by 100", data.where)
            values = 100 * values
        elif data.is_string and not np.isnan(values).all():
            numerals.note_units([""], column, data.where)
    if (is_infinite := np.isinf(values)).any():
        raise InputError(f"{data.place(int(is_infinite.argmax()))}: the value is infinite")
    return values


def _fit_mixed(data: ColumnData, column: Column) -> Column:
    parsed, units = data.parsed, tuple(common_units(data).index)
    named = " and ".join(filter(None, units))
    read_as = f"numbers{f' in {named}' * bool(named)}, and what repeats also as categories"
    decimal = "." if parsed.is_unclear.any() else parsed.decimal
    form: Form | None = "codes" if last_zeros_matter(data) else None
    return replace(column, read_as=read_as, decimal=decimal, units=units, form=form)


def _fit_date(data: ColumnData, column: Column) -> Column:
    if pa.types.is_timestamp(data.cells.type):
        return replace(column, read_as="dates or times", zone=data.cells.type.tz)
    if are_unix_times(data) and not dates.are_dates(data.dates).all():
        return replace(column, read_as="times since 1970, in UTC", form="unix", zone="UTC")
    if len(data.filled.cells) and not dates.are_dates(data.dates).any():
        raise InputError(f"{data.where} has no dates in a known spelling, such as 2024-01-31")
    order, is_guess = dates.find_order(data.filled, data.dates, data.place, data.table.date_order)
    if is_guess:
        log.warning(
            "column %r has dates such as %r, in which nothing tells the day from the month; taking the %s. "
            "If that is wrong, give --date-order, or datetimes",
            *(data.name, Cell(data.filled.cells[0].as_py()), dates.ORDER_NAMES[str(order)]),
        )
    read_as = "dates or times" + (f", {dates.ORDER_NAMES[order]}" if order else "") + " (a guess)" * is_guess
    zone = zones.find_zone(data.dates[order or "ymd"], dates.offsets_of(data.filled.cells))
    return replace(column, read_as=read_as, order=order, order_is_guess=is_guess, zone=zone)


def _read_date(data: ColumnData, column: Column) -> np.ndarray:
    if pa.types.is_timestamp(data.cells.type):
        return zones.local_times(data.cells, column.zone)
    seconds = np.full(len(data.cells), np.nan)
    if column.form == "unix" and data.floats is not None:
        seconds = dates.unix_seconds(data.floats)
    elif len(data.filled.cells):
        if given := data.table.date_order:
            order, _ = dates.find_order(data.filled, data.dates, data.place, given)
            if order not in (None, given):
                log.warning("%s can only have the %s", data.where, dates.ORDER_NAMES[str(order)])
            column = replace(column, order=order, order_is_guess=False)
        seconds = dates.as_seconds(data.filled, data.dates, column, data.place, data.where)
    return np.round(seconds * 1e6).astype("datetime64[us]")


def _read_text(data: ColumnData, column: Column) -> pd.Series:
    cells = data.distinct.cells
    return data.distinct.without(is_missing(cells) & ~is_among(pc.utf8_lower(cells), column.words)).text()


def _fit_category(data: ColumnData, column: Column) -> Column:
    words = gap_words(data)
    count = len(data.filled.cells) + len(words)
    read_as = f"{count:,} categories" if count != 1 else "1 category"
    return replace(column, read_as=read_as + f", among them {listing(words)}" * bool(words), words=words)


def _read_as_it_is(data: ColumnData, column: Column) -> np.ndarray | pd.Series:
    if pa.types.is_nested(data.cells.type):
        return np.full(len(data.cells), np.nan)
    if data.floats is None or are_digit_codes(data) or column.form == "codes":
        return _read_text(data, column)
    return data.floats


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
    "text": ColumnType(lambda data, c: replace(c, read_as="text", words=gap_words(data)), _read_text),
    "id": ColumnType(lambda data, c: replace(c, read_as="left out"), _read_as_it_is),
    "mixed": ColumnType(_fit_mixed, _read_as_it_is),
    "empty": ColumnType(lambda data, c: replace(c, read_as="unused"), _read_empty),
}
