"""A time that is spread over several columns, such as `year` and `week`.

The coarsest column stands for the time, with the finer ones as its fraction. They stay features, as seasons.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from hgnn_jax.schema.column import Column, TimePart
from hgnn_jax.schema.guessing import name_words
from hgnn_jax.schema.parsing.dates import MONTHS

_UNIT = re.compile(
    r"(?P<prefix>.* )??(?P<unit>year|yr|quarter|month|week|day|hour)"
    r"( ?(no|nr|num|number|of ?(the )?(year|month|week|day)))?"
)
_YEARS = {"year", "yr"}
_MONTH_NUMBERS = {name: number for number, name in enumerate(MONTHS, 1)}
# For each unit, the most that it holds of each finer one.
_CYCLES = {
    **dict.fromkeys(_YEARS, {"quarter": 4, "month": 12, "week": 53, "day": 366}),
    "month": {"day": 31},
    "week": {"day": 7},
    "day": {"hour": 24},
}
FEWEST_TIMES = 5  # distinct ones: a period for each fold
_LEAST_OF_A_CYCLE = 0.25  # days that reach only 7 are those of a week, not of a month


def _number(cell: object) -> float:
    """The number in a category such as `02`, `Q2`, `Week 2` or `Feb`, or NaN."""
    text = str(cell).lower()
    if found := re.fullmatch(r"[a-z. ]*?(\d+(\.\d+)?)", text):
        return float(found[1])
    return _MONTH_NUMBERS.get(text[:3], np.nan)


def _numbers(column: pd.Series) -> np.ndarray:
    """A part of a time as floats, with NaN at the gaps."""
    if column.dtype.kind == "f":
        return column.to_numpy(float)
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return np.array([_number(cell) for cell in cells], float)[codes]


def joined_time(column: Column, frame: pd.DataFrame) -> pd.Series:
    """The column's values, with its `finer` ones as the fraction. Joining them again changes nothing."""
    if not column.finer:
        return frame[column.name]
    fraction = np.zeros(len(frame))
    for name, first, cycle in reversed(column.finer):
        fraction = (np.nan_to_num(_numbers(frame[name]) - first).clip(0, cycle - 1) + fraction) / cycle
    return frame[column.name] // 1 + fraction


def _chains(unit: str, units: dict[str, str], frame: pd.DataFrame) -> Iterator[tuple[TimePart, ...]]:
    """Each way to divide `unit` further and further, by the columns whose `units` are given."""
    yield ()
    for name, finer in units.items():
        if (cycle := _CYCLES.get(unit, {}).get(finer)) is None:
            continue
        values = pd.Series(_numbers(frame[name])).dropna()
        if (
            (values % 1 == 0).all()
            and values.min() >= 0
            and _LEAST_OF_A_CYCLE * cycle < values.max() <= cycle
        ):
            part = name, int(values.min() > 0), cycle
            yield from ((part, *rest) for rest in _chains(finer, units, frame))


def _named_units(features: Sequence[Column], prefix: str | None) -> dict[str, str]:
    """The unit of each of `features` whose name is `prefix` and a unit."""
    names = sorted(each.name for each in features if each.type in ("number", "category", "mixed"))
    matches = {name: _UNIT.fullmatch(name_words(name)) for name in names}
    return {name: found["unit"] for name, found in matches.items() if found and found["prefix"] == prefix}


def are_named_alike(names: Sequence[str]) -> bool:
    """Whether these parts of a time have one prefix, as `order_year` and `order_month` do."""
    return len({found["prefix"] for name in names if (found := _UNIT.fullmatch(name_words(name)))}) == 1


def with_finer_parts(column: Column, features: Sequence[Column], frame: pd.DataFrame) -> Column:
    """`column` with the `finer` ones among `features` that tell most times apart.

    They have its prefix. Only years too few to order the rows take parts without one, since a fiscal year
    may start in any month; and not if those parts have a year of their own.
    """
    if column.form != "whole" or (own := _UNIT.fullmatch(name_words(column.name))) is None:
        return column
    others = [each for each in features if each.name != column.name]
    units, plain = _named_units(others, own["prefix"]), _named_units(others, None)
    are_few_years = own["unit"] in _YEARS and frame[column.name].nunique() < FEWEST_TIMES
    if not units and are_few_years and _YEARS.isdisjoint(plain.values()):
        units = plain
    choices = (dataclasses.replace(column, finer=chain) for chain in _chains(own["unit"], units, frame))
    return max(choices, key=lambda choice: joined_time(choice, frame).nunique())
