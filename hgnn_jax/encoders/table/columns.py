"""One column of a table into several features; and the encoders for dates and for mixed columns."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from hgnn_jax.core.parts import Part, static, static_dict
from hgnn_jax.core.types import PathLike
from hgnn_jax.encoders.base import TrainingLabels
from hgnn_jax.schema.cells import Distinct
from hgnn_jax.schema.parsing import numerals
from hgnn_jax.schema.parsing.dates import DAY, YEAR

_TREND = "days since 1970"


class ColumnEncoder(Part):
    """Turns one column, as the schema has read it, into several features. Dates come as seconds."""

    name: str = static()  # of the column

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        """The fitted copy, and the features to train on."""
        raise NotImplementedError

    def transform(self, column: pd.Series) -> np.ndarray:
        raise NotImplementedError

    def features(self) -> list[str]:
        """A description of each feature."""
        raise NotImplementedError

    def plain_features(self) -> int:
        """How many of the first features are the column's own numbers, which a note may speak of."""
        return 0

    def with_weights(self, path: PathLike) -> Self:
        return self


def _parts_of(seconds: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
    """The calendar features by name: the length of each one's cycle in seconds, and its values."""
    moments = pd.DatetimeIndex(pd.to_datetime(seconds, unit="s"))
    season, hour = 2 * np.pi * (seconds / YEAR % 1), seconds % DAY / 3600
    weekday = moments.day_of_week.to_numpy(float)
    return {
        _TREND: (0, seconds / DAY),
        "sine of the season": (YEAR, np.sin(season)),
        "cosine of the season": (YEAR, np.cos(season)),
        "day of the month": (YEAR / 12, moments.day.to_numpy(float)),
        "weekday, from Monday as 0": (7 * DAY, weekday),
        "is Saturday or Sunday": (7 * DAY, np.where(np.isnan(weekday), np.nan, weekday >= 5)),
        "hour": (DAY, hour),
        "sine of the hour": (DAY, np.sin(hour * np.pi / 12)),
        "cosine of the hour": (DAY, np.cos(hour * np.pi / 12)),
        "is missing": (0, np.isnan(seconds).astype(float)),
    }


class Calendar(ColumnEncoder, saved_as="calendar"):
    """A trend, and the cycles that the training rows go round."""

    fill: dict[str, float] = static_dict()

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        span = column.max() - column.min()
        is_clock = column.min() >= 0 and column.max() < DAY  # times without dates
        fill = {
            name: float(np.nanmedian(values))
            for name, (cycle, values) in _parts_of(column.to_numpy()).items()
            if (cycle == DAY if is_clock and name != "is missing" else span >= cycle)
            and np.fmin.reduce(values) < np.fmax.reduce(values)
        }
        fitted = dataclasses.replace(self, fill=fill)
        return fitted, fitted.transform(column)

    def transform(self, column: pd.Series) -> np.ndarray:
        parts = _parts_of(column.to_numpy())
        filled = [np.nan_to_num(parts[name][1], nan=fill) for name, fill in self.fill.items()]
        return np.column_stack([np.zeros((len(column), 0)), *filled])

    def features(self) -> list[str]:
        return list(self.fill)

    def plain_features(self) -> int:
        return int(_TREND in self.fill)


class Amounts(ColumnEncoder, saved_as="amounts"):
    """The features of a mixed column: for each unit the number, and a flag where there is none."""

    units: Sequence[str] = static(default=())
    decimal: str | None = static(default=None)
    fill: Sequence[float] = static(default=())

    def numbers(self, column: pd.Series) -> np.ndarray:
        """Each row's number in each unit, or NaN."""
        distinct = Distinct.of(column)
        parsed = numerals.parse(distinct.cells)
        if parsed.decimal is None and self.decimal:
            parsed = numerals.parse(distinct.cells, self.decimal)
        is_own = (parsed.units[:, None] == np.array(self.units, object)) & np.isfinite(parsed.values)[:, None]
        return distinct.by_row(np.where(is_own, parsed.values[:, None], np.nan))

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        fitted = dataclasses.replace(
            self, fill=pd.DataFrame(self.numbers(column)).median().fillna(0).tolist()
        )
        return fitted, fitted.transform(column)

    def transform(self, column: pd.Series) -> np.ndarray:
        x = self.numbers(column)
        return np.concatenate([np.where(np.isnan(x), self.fill, x), np.isnan(x)], 1)

    def features(self) -> list[str]:
        numbers = [f"number in {unit}" if unit else "number" for unit in self.units]
        return [*numbers, *(f"has no {number}" for number in numbers)]

    def plain_features(self) -> int:
        return len(self.units)
