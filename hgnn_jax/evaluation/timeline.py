"""The rows' times, with their step and season; and the two forecasts that need nothing else."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.outcomes import Answers, Truth
from hgnn_jax.methods.folds import Split
from hgnn_jax.schema.guessing import name_words
from hgnn_jax.schema.parsing.dates import DAY, YEAR
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.time_axis import are_years, time_values

LAST_VALUE, SAME_SEASON = "last value", "same season before"

_SECONDS = {
    "year": YEAR,
    "quarter": YEAR / 4,
    "month": YEAR / 12,
    "week": 7 * DAY,
    "day": DAY,
    "hour": DAY / 24,
}
_STEPS_IN_A_SEASON = {"quarter": 4, "month": 12, "week": 52, "day": 7, "hour": 24}  # where they are counted
_SLACK = 0.9  # February is a month


def _moments(column: pd.Series, origin: str) -> pd.Series:
    """A column as dates or as numbers."""
    if column.dtype.kind in "Mf":
        return column
    name, moments = str(column.name), pd.to_numeric(column, errors="coerce")  # it is a task, or codes
    table = dataclasses.replace(Table.of(column.to_frame(), origin), is_text=True)
    if moments.isna().any() and (schema := Schema.of_features([name]).fit(table))[name].type == "date":
        return schema.apply(table)[name]
    if not moments.notna().equals(column.notna()):
        raise InputError(
            f"{origin}, column {name!r} holds neither dates nor numbers, so it cannot order the rows"
        )
    return moments


class Timeline(NamedTuple):
    name: str
    time: np.ndarray  # each row's; dates are seconds
    are_dates: bool

    @classmethod
    def of(cls, data: Dataset, name: str) -> Self:
        columns = {data.schema.task: pd.Series(data.domain, name=name)} if data.schema.task else {}
        columns |= dict(data.x.items()) if isinstance(data.x, pd.DataFrame) else {}
        if name not in columns:
            raise InputError(
                f"{data.origin} has no column {name!r} (--holdout); it has {listing(columns, 30) or 'none'}"
            )
        moments = _moments(columns[name], data.origin)
        if (gaps := moments.isna().to_numpy()).any() and name != data.schema.time:
            raise InputError(
                f"{data.origin}, row {gaps.argmax() + 1}, column {name!r}: --holdout needs every row's time"
            )
        return cls(name, time_values(moments), moments.dtype.kind == "M")

    @property
    def step(self) -> float:
        return float(np.nanmedian(np.diff(np.unique(self.time))))

    @property
    def unit(self) -> str | None:
        """The word for a step, such as `week`, if there is one."""
        if self.are_dates:
            return next((unit for unit, size in _SECONDS.items() if self.step >= _SLACK * size), "hour")
        if self.step <= 1 and are_years(self.time):
            return "year"
        return next((unit for unit in _SECONDS if unit in name_words(self.name).split()), None)

    def horizon(self, split: Split) -> str:
        """How far the split looks ahead, in words."""
        ahead, unit = np.nanmax(self.time[split.held_out]) - np.nanmax(self.time[split.training]), self.unit
        if unit is None:
            return f"{ahead:,.4g} in {self.name!r}"
        if self.are_dates:
            unit = "day" if unit == "hour" and ahead > 2 * DAY else unit
            ahead /= _SECONDS[unit]
        amount = f"{ahead:,.0f}" if ahead >= 10 else f"{ahead:.2g}"
        return f"{amount} {unit}{'s' * (amount != '1')}"

    def season(self, training: np.ndarray) -> float | None:
        """The length of the longest cycle that the training rows go round in several steps."""
        if self.are_dates:
            seasons = [YEAR if self.step > 8 * DAY else 364 * DAY, 7 * DAY, DAY]  # 52 weeks keep the weekday
        elif self.unit and self.step < 1:  # such as weeks, as fractions of a year
            seasons = [1]
        else:
            seasons = [_STEPS_IN_A_SEASON.get(str(self.unit), np.inf)]
        span = np.nanmax(self.time[training]) - np.nanmin(self.time[training]) + self.step
        return next((season for season in seasons if 2 * self.step <= season <= span + self.step / 2), None)

    def forecasts(self, tasks: np.ndarray, truth: Truth, split: Split) -> dict[str, Answers]:
        """Each task's last label, and its label in the same season before, for the held-out rows."""
        known = split.training & ~np.isnan(truth.coded) & ~np.isnan(self.time)
        if not known.any():
            return {}
        time, last, task = self.time[split.held_out], self.time[known].max(), pd.factorize(tasks)[0]
        labels = pd.DataFrame(truth.as_answers(known)).add_prefix("label ")
        seen = (
            labels.groupby([self.time[known], task[known]]).mean().rename_axis(["time", "task"]).reset_index()
        )
        sought = {LAST_VALUE: np.full(len(time), last)}
        if season := self.season(split.training):
            sought[SAME_SEASON] = time - season * np.ceil((time - last - self.step / 2) / season)
        found = {}
        for name, times in sought.items():
            asked = pd.DataFrame({"time": times, "task": task[split.held_out]}).sort_values("time")
            nearest = pd.merge_asof(asked, seen, on="time", by="task", direction="nearest").set_axis(
                asked.index
            )
            found[name] = truth.answers(nearest.sort_index()[labels.columns].fillna(labels.mean()).to_numpy())
        return found
