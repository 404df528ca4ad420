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

_UNIT = re.compile(
    r"(?P<prefix>.* )??(?P<unit>year|yr|quarter|month|week|day|hour)"
    r"( ?(no|nr|num|number|of ?(the )?(year|month|week|day)))?"
)
_IN_A_YEAR = {"quarter": 4, "month": 12, "week": 53, "day": 366}
# For each unit, the most that it holds of each finer one.
_CYCLES = {
    "year": _IN_A_YEAR,
    "yr": _IN_A_YEAR,
    "month": {"day": 31},
    "week": {"day": 7},
    "day": {"hour": 24},
}
_LEAST_OF_A_CYCLE = 0.25  # days that reach only 7 are those of a week, not of a month


def _numbers(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float)  # `01` was read as a category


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


def with_finer_parts(column: Column, features: Sequence[Column], frame: pd.DataFrame) -> Column:
    """`column` with the `finer` ones among `features` that are named as it is, and tell most times apart."""
    if column.form != "whole" or (own := _UNIT.fullmatch(name_words(column.name))) is None:
        return column
    names = sorted(each.name for each in features if each.type in ("number", "category", "mixed"))
    matches = {name: _UNIT.fullmatch(name_words(name)) for name in names}
    units = {
        name: found["unit"] for name, found in matches.items() if found and found["prefix"] == own["prefix"]
    }
    choices = (dataclasses.replace(column, finer=chain) for chain in _chains(own["unit"], units, frame))
    return max(choices, key=lambda choice: joined_time(choice, frame).nunique())
