"""Scaling that suits both deep features and columns in unrelated units.

The thresholds by which `auto` decides were set on the development sets of docs/defaults.md.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import jax
import numpy as np
import scipy.linalg
from jax import Array

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.collectives import AXIS, masked_mean
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part, static
from hgnn_jax.encoders import bounds

ROW_LENGTH = 10.0  # of a scaled row. The learning rates assume it, and it sets HGNN's graph's bandwidth
_CENTRE_RATE = 0.1  # of the way to each batch's mean, as batch normalisation's statistics move
_INDICATOR_DEVIATION = 0.5  # the largest that 0s and 1s can have; a rare one would be the loudest column

# Columns share a unit if there are enough of them, and their ranges and means are within these factors.
_FEWEST_LIKE_COLUMNS = 32
_MOST_ABOVE_MEDIAN = 100
_MOST_BELOW_MEDIAN = 30  # the first decile of the ranges
# Such columns are scaled by rows, unless on a trial that is worse by so many standard errors.
_TRIAL_ROWS = 600
_CLEARLY_WORSE = 2.5
# Deep features, pixels and counts of words are so many columns in one unit, or more than any table has.
_FEWEST_FEATURES = 100
_MOST_TABLE_COLUMNS = 2000
_LEAST_ZERO_SHARE, _MOST_RATINGS = 0.25, 11  # fewer such columns will do, if they are intensities
_SAMPLE_ROWS = 5000
# A column is wide if its sizes differ by this ratio, without that share of them at each end.
_WIDE_RATIO, _EDGE_SHARE, _FEWEST_SIZES = 1e4, 0.01, 6

_BLOCK_CELLS = 200_000  # converted to float64 at a time
_LARGEST = 1e15  # whose square still fits float32, with room for sums
_TINY = 1e-30  # keeps a zero from dividing by zero


def _unit(x: AnyArray) -> AnyArray:
    return x / ((x * x).sum(1, keepdims=True) + _TINY) ** 0.5


def _blocks(x: np.ndarray) -> list[np.ndarray]:
    count = 1 + x.size // _BLOCK_CELLS
    return np.array_split(x, count) if len(x) > count else [x]


class Scaling(Part, saved_as="scaling"):
    """Subtracts `mean` and divides by `scale`, column by column."""

    mean: np.ndarray
    scale: np.ndarray
    by_row: bool = static(default=False)  # rows get length 1 before that, and `ROW_LENGTH` after
    root: bool = static(default=False)  # first of all a square root, for counts (Hellinger's map)
    # Before even that, with `auto`, each column is kept within these.
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    order: Sequence[int] = static(default=())  # last of all, the columns are put in this order, if any
    # First of all, with `auto`, these columns' logarithms join the others; each is 0 up to `exp(log_floor)`.
    logged: Sequence[int] = static(default=())
    log_floor: np.ndarray | None = None
    passed: int = static(default=0)  # so many more columns follow those, and stay the last, as they are

    @property
    def inputs(self) -> int:
        """The number of columns that are scaled."""
        return len(self.mean) - len(self.logged)

    def with_logs(self, x: AnyArray) -> AnyArray:
        if self.log_floor is None:
            return x
        xp, wide = x.__array_namespace__(), x[:, np.array(self.logged)]
        with np.errstate(divide="ignore"):
            logs = xp.maximum(xp.log(xp.abs(wide)) - self.log_floor[None], 0)
        return xp.concat([x, (xp.sign(wide) * logs).astype(x.dtype)], axis=1)

    def in_order(self, order: Sequence[int]) -> Self:
        """A copy that puts the columns in this order, and any logarithms after them likewise."""
        logs = (self.inputs + self.logged.index(column) for column in order if column in self.logged)
        return dataclasses.replace(self, order=(*order, *logs))

    def bounded_columns(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns in which `x` has values out of bounds: those that vary, and those that are ignored."""
        if self.low is None or self.high is None:
            return np.zeros(0, int), np.zeros(0, int)
        is_out = bounds.Range(self.low, self.high).is_left_by(self.with_logs(x[:, : self.inputs]))
        is_out[list(self.logged)] = is_out[self.inputs :]  # a logarithm keeps what its column loses
        is_out, varies = is_out[: self.inputs], (self.low < self.high)[: self.inputs]
        return np.flatnonzero(is_out & varies), np.flatnonzero(is_out & ~varies)

    def uncentred(self, x: AnyArray) -> AnyArray:
        """The rows after the steps that come before centring."""
        x = self.with_logs(x)
        if self.low is not None and self.high is not None:
            x = x.clip(self.low[None], self.high[None])
        if self.root:
            x = x / (abs(x) + _TINY) ** 0.5
        return _unit(x) if self.by_row else x

    def apply(self, x: AnyArray) -> AnyArray:
        """Scales NumPy or JAX rows."""
        if self.passed:
            scaled = dataclasses.replace(self, passed=0).apply(x[:, : self.inputs])
            return x.__array_namespace__().concat([scaled, x[:, self.inputs :]], axis=1)
        x = (self.uncentred(x) - self.mean[None]) / self.scale[None]
        x = x[:, np.array(self.order)] if self.order else x
        return ROW_LENGTH * _unit(x) if self.by_row else x

    def transform(self, x: np.ndarray) -> np.ndarray:
        """The scaled rows in float32, computed in blocks of float64 so that large offsets lose nothing."""
        with np.errstate(all="ignore"):
            scaled = np.concatenate(
                [self.apply(rows.astype(float)).astype(np.float32) for rows in _blocks(x)]
            )
        usable = np.abs(scaled) < _LARGEST
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            column = self.order[column] if self.order else column
            raise InputError(f"the value in row {row + 1}, feature {column + 1} is too large to compute with")
        return scaled

    def following(self, x: Array, mask: Array) -> Self:
        """A copy with its centre moved towards this batch's, as features drift while a backbone trains."""
        centre = masked_mean(self.uncentred(jax.lax.stop_gradient(x)), mask[:, None], AXIS, 0)
        return dataclasses.replace(self, mean=self.mean + _CENTRE_RATE * (centre - self.mean))


def _identity(columns: int) -> Scaling:
    return Scaling(np.zeros(columns), np.ones(columns))


def _by_rows(x: np.ndarray) -> Scaling:
    """A scaling to unit length, centred, then to `ROW_LENGTH`. Counts take a square root first."""
    are_counts = all((block >= 0).all() and (block == np.round(block)).all() for block in _blocks(x))
    scaling = dataclasses.replace(_identity(x.shape[1]), by_row=True, root=are_counts)
    total = np.sum([scaling.uncentred(block.astype(float)).sum(0) for block in _blocks(x)], axis=0)
    return dataclasses.replace(scaling, mean=total / len(x))


def _is_indicator(x: np.ndarray) -> np.ndarray:
    return np.all([((block == 0) | (block == 1)).all(0) for block in _blocks(x)], axis=0)


def _by_columns(x: np.ndarray) -> Scaling:
    """A scaling to standard scores, shrunk together if a row would be longer than `ROW_LENGTH`."""
    mean, varies = x.mean(0, dtype=float), x.min(0) < x.max(0)
    with np.errstate(over="ignore"):
        deviation = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in _blocks(x)) / len(x))
    deviation = np.where(_is_indicator(x), _INDICATOR_DEVIATION, deviation)
    deviation = np.where(varies, deviation, np.maximum(np.abs(mean), 1))
    return Scaling(mean, deviation * max(1, np.sqrt(varies.sum()) / ROW_LENGTH))


def _shares_a_unit(x: np.ndarray) -> bool:
    spans = np.ptp(x, axis=0)
    spans = spans[spans > 0]
    if len(spans) < _FEWEST_LIKE_COLUMNS:
        return False
    low, median = np.quantile(spans, [0.1, 0.5])
    largest = max(spans.max(), np.abs(x.mean(0)).max())
    return bool(largest < _MOST_ABOVE_MEDIAN * median and median < _MOST_BELOW_MEDIAN * low)


def _left_out_errors(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which rows ridge regression on the others gets wrong, in closed form."""
    gram, targets = x @ x.T, np.eye(labels.max() + 1, dtype=x.dtype)[labels]
    penalty = np.trace(gram) / len(x) + 1e-6  # a row's mean squared length
    gram = gram + 1 + penalty * np.eye(len(x), dtype=x.dtype)  # the 1 is the intercept's
    inverse = scipy.linalg.solve(gram, np.eye(len(x), dtype=x.dtype), assume_a="pos")
    return (targets - inverse @ targets / np.diag(inverse)[:, None]).argmax(1) != labels


def _suits_rows(x: np.ndarray, rows: Scaling, columns: Scaling, labels: np.ndarray) -> bool:
    """Whether scaling by rows is not clearly worse than by columns. A row's length may be the signal."""
    trial = np.random.default_rng(0).permutation(len(labels))[:_TRIAL_ROWS]
    wrong_by_rows = _left_out_errors(rows.transform(x[trial]), labels[trial])
    wrong_by_columns = _left_out_errors(columns.transform(x[trial]), labels[trial])
    worse, better = (wrong_by_rows & ~wrong_by_columns).sum(), (wrong_by_columns & ~wrong_by_rows).sum()
    return worse - better <= _CLEARLY_WORSE * np.sqrt(worse + better)  # McNemar's test


def _within(x: np.ndarray, limits: bounds.Range) -> np.ndarray:
    """`x` clipped to the limits; no copy if it is within them."""
    return x.clip(*limits).astype(x.dtype) if limits.is_left_by(x).any() else x


def _bounded(fit: Callable[[np.ndarray], Scaling], x: np.ndarray, limits: bounds.Range) -> Scaling:
    return dataclasses.replace(fit(_within(x, limits)), low=limits.low, high=limits.high)


def _are_alike(x: np.ndarray, inliers: bounds.Range) -> bool:
    return _shares_a_unit(x) or _shares_a_unit(_within(x, inliers))


def are_features(x: np.ndarray) -> bool:
    """Whether these are the likes of deep features, pixels or counts of words, and no table's columns."""
    if not _FEWEST_LIKE_COLUMNS <= x.shape[1] <= _MOST_TABLE_COLUMNS:
        return x.shape[1] > _MOST_TABLE_COLUMNS
    sample = x[:: 1 + len(x) // _SAMPLE_ROWS]
    numbers = sample[:, ~_is_indicator(sample)]
    if numbers.shape[1] < _FEWEST_FEATURES and not _are_intensities(numbers):
        return False
    return _are_alike(numbers, bounds.inlier_range(numbers, []))


def _are_intensities(x: np.ndarray) -> bool:
    """Whether these are like pixels: never negative, often zero, and on a finer scale than ratings."""
    if x.shape[1] < _FEWEST_LIKE_COLUMNS:
        return False
    return bool(x.min() == 0 and (x == 0).mean() >= _LEAST_ZERO_SHARE and len(np.unique(x)) > _MOST_RATINGS)


def _wide_columns(x: np.ndarray) -> dict[int, float]:
    """The columns that span many powers of ten, each with the logarithm of a size just below its least."""
    found = {}
    for i, column in enumerate(bounds.sorted_columns(np.abs(x[:: 1 + len(x) // _SAMPLE_ROWS])).T):
        logs = np.log(column[column > 0].astype(float))
        edge = max(1, int(_EDGE_SHARE * len(logs)))
        if len(np.unique(logs)) >= _FEWEST_SIZES and logs[-1 - edge] - logs[edge] > np.log(_WIDE_RATIO):
            found[i] = logs[0] - 1
    return found


def fit_scaling(
    x: np.ndarray,
    name: ScalingName,
    labels: np.ndarray | None = None,
    members: list[np.ndarray] | None = None,
    labelled_rows: int | None = None,
    is_table: bool = False,
) -> Scaling:
    """Learns a scaling from `x`. `auto` bounds each column, and scales by rows if many have like ranges.

    Args:
        labels: the classes of the first rows. Without them, `auto` scales by columns.
        members: each task's or domain's rows.
        labelled_rows: how many of the first rows have labels; by default all.
        is_table: whether `auto` adds the logarithm of each column that spans many powers of ten, and keeps
            each column that only describes the groups within their range.
    """
    if name == "none":
        return _identity(x.shape[1])
    if name == "rows":
        return _by_rows(x)
    if name == "columns":
        return _by_columns(x)
    scaling = _automatic(x, labels, members or [], labelled_rows, is_table)
    if scaling.by_row or not (is_table and (wide := _wide_columns(x))):
        return scaling
    logged, floor = tuple(wide), np.array(list(wide.values()))
    widened = dataclasses.replace(scaling, logged=logged, log_floor=floor).with_logs(x)
    scaling = _automatic(widened, None, members or [], labelled_rows, is_table)
    return dataclasses.replace(scaling, logged=logged, log_floor=floor)


def _automatic(
    x: np.ndarray,
    labels: np.ndarray | None,
    members: list[np.ndarray],
    labelled_rows: int | None,
    is_table: bool,
) -> Scaling:
    inliers, seen = bounds.inlier_range(x, members), bounds.extremes(x)
    low, high = bounds.column_bounds(inliers, seen)
    if is_table:
        labelled = [rows for rows in members if len(rows) and rows[0] < (labelled_rows or len(x))]
        low, high = bounds.within_groups(bounds.Range(low, high), x, labelled)
    is_idle = np.ptp(x[:labelled_rows], axis=0) == 0  # nothing can be learnt about such a column
    columns = _bounded(
        _by_columns, x, bounds.Range(np.where(is_idle, x[0], low), np.where(is_idle, x[0], high))
    )
    if labels is None or not _are_alike(x, inliers):
        return columns
    rows = _bounded(_by_rows, x, bounds.shared_bounds(inliers, seen))
    return rows if _suits_rows(x, rows, columns, labels) else columns
