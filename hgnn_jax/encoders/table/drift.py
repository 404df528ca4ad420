"""Notes on columns that are not, in new rows, what they were in training."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from hgnn_jax.core.errors import listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import Part, static

_LEAST_RISE = 0.3  # in the share of a column's values, over that in training


def note_rises(what: str, fault: str, now: Mapping[str, float], usual: Mapping[str, float]) -> None:
    """Notes the columns whose share of values with this `fault` has risen from `usual` to `now`."""
    if names := [name for name, share in now.items() if share >= usual.get(name, 0) + _LEAST_RISE]:
        where = "" if what == "X" else f" of {what}"
        log.warning("many values in column %s%s are %s", listing(names), where, fault)


def note_unseen(what: str, name: str, now: float, usual: float) -> None:
    note_rises(what, "new: training never had them", {name: now}, {name: usual})


class Observed(NamedTuple):
    """The values and the gaps of some rows, by column."""

    values: Mapping[str, np.ndarray]  # of numbers and dates
    gaps: dict[str, float]  # their share

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], other_gaps: Mapping[str, np.ndarray]) -> "Observed":
        masks = {**other_gaps, **{name: np.isnan(own) for name, own in values.items()}}
        return cls(values, {name: float(mask.mean()) for name, mask in masks.items() if mask.any()})


class TrainingStatistics(Part, saved_as="habits"):
    """The gaps and the range of each column in training."""

    gaps: dict[str, float] = static()  # their share, if there were any
    ranges: dict[str, list[float]] = static()  # of the numbers and dates that varied

    @classmethod
    def fit(cls, seen: Observed) -> Self:
        ranges = {name: (np.fmin.reduce(own), np.fmax.reduce(own)) for name, own in seen.values.items()}
        return cls(
            seen.gaps, {name: [float(low), float(high)] for name, (low, high) in ranges.items() if low < high}
        )

    def compare(self, seen: Observed, what: str, time: str | None = None) -> None:
        """Notes what has changed. The `time` column is expected to move on."""
        note_rises(what, "missing, unlike in training", seen.gaps, self.gaps)
        outside = {
            name: float(np.mean((seen.values[name] < low) | (seen.values[name] > high)))
            for name, (low, high) in self.ranges.items()
            if name != time
        }
        note_rises(what, "outside the range that training had", outside, {})
