"""The range of each column's inliers, so that a few outliers cost the other rows nothing."""

from typing import NamedTuple

import numpy as np

_TAIL = 0.1  # the share of rows at each end that may be outliers; those between are the bulk
_GROUP_TAIL = 0.4  # only the middle of a group counts: among many small ones, some have several outliers
_REACH = 4  # in spans of the inliers so far: past a wider gap than that lie outliers
_FEWEST_GROUP_ROWS = 10  # for a group's own bulk to count, as that of a site with other units must
_TRANSPOSED_ROWS = 64  # at a time, so that they stay in the cache
_SAMPLE_ROWS = 2000  # about as many give a group's quantiles
# How far past the inliers the bounds lie, in spans. A sentinel stays apart, but only just.
_MARGIN, _MARGIN_IF_OUTLIERS = 1.0, 0.1


class Range(NamedTuple):
    """The lowest and the highest value of each column."""

    low: np.ndarray
    high: np.ndarray

    def widened(self, spans: float) -> "Range":
        margin = spans * (self.high - self.low)
        return Range(self.low - margin, self.high + margin)

    def is_left_by(self, x: np.ndarray) -> np.ndarray:
        return (x.min(0) < self.low) | (x.max(0) > self.high)


def extremes(x: np.ndarray) -> Range:
    return Range(x.min(0).astype(float), x.max(0).astype(float))


def sorted_columns(x: np.ndarray) -> np.ndarray:
    """`np.sort(x, axis=0)`, several times sooner for wide rows."""
    by_column = np.empty(x.shape[::-1], x.dtype)
    for first in range(0, len(x), _TRANSPOSED_ROWS):
        by_column[:, first : first + _TRANSPOSED_ROWS] = x[first : first + _TRANSPOSED_ROWS].T
    by_column.sort()
    return by_column.T


def _middle(x: np.ndarray, tail: float) -> Range:
    """The extremes without that share of the rows at each end, rounded up."""
    sample = sorted_columns(x[:: 1 + len(x) // _SAMPLE_ROWS])
    first = min(int(np.ceil(tail * (len(sample) - 1))), max(len(sample) // 2 - 1, 0))
    return Range(sample[first].astype(float), sample[-1 - first].astype(float))


def _bulk(x: np.ndarray, members: list[np.ndarray]) -> Range:
    low, high = _middle(x, _TAIL)
    for rows in members:
        if len(x) > len(rows) >= _FEWEST_GROUP_ROWS:
            own = _middle(x[rows], _GROUP_TAIL)
            varies = own.low < own.high  # a site that sends only a sentinel has no inliers
            low = np.where(varies, np.minimum(low, own.low), low)
            high = np.where(varies, np.maximum(high, own.high), high)
    return Range(low, high)


def _grown(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """One column's range: its bulk, extended over the values that follow it without a wide gap."""
    if low == high:  # mostly one value, such as zero: the others say what is usual
        others = np.unique(values[values != low])
        typical = others[np.argsort(np.abs(others - low))[(len(others) - 1) // 2]]
        low, high = min(low, typical), max(high, typical)
    while True:
        reach = _REACH * (high - low)
        near = values[(low - reach <= values) & (values <= high + reach)]
        if (near.min(), near.max()) == (low, high):
            return low, high
        low, high = near.min(), near.max()


def inlier_range(x: np.ndarray, members: list[np.ndarray]) -> Range:
    """Each column's extremes, less any outliers. `members` are each task's or domain's rows."""
    bulk, (low, high) = _bulk(x, members), extremes(x)
    with np.errstate(over="ignore"):
        reach = bulk.widened(_REACH)
        for i in np.flatnonzero((low < reach.low) | (high > reach.high)):
            low[i], high[i] = _grown(x[:, i].astype(float), bulk.low[i], bulk.high[i])
    return Range(low, high)


def column_bounds(inliers: Range, seen: Range) -> Range:
    """The bounds of columns in their own units. A constant column's are its value, so it is ignored."""
    loose, tight = inliers.widened(_MARGIN), inliers.widened(_MARGIN_IF_OUTLIERS)
    return Range(
        np.where(seen.low < inliers.low, tight.low, loose.low),
        np.where(seen.high > inliers.high, tight.high, loose.high),
    )


def within_groups(limits: Range, x: np.ndarray, members: list[np.ndarray]) -> Range:
    """The `limits`, less any margin for columns that are constant within each group.

    However many the rows, a slope along such a column rests on one point a group, and must not be extended.
    """
    if not 1 < len(members) <= sum(map(len, members)) / _FEWEST_GROUP_ROWS:
        return limits
    low, high = map(np.array, zip(*(extremes(x[rows]) for rows in members), strict=True))
    is_constant = (low == high).all(0)
    return Range(
        np.where(is_constant, low.min(0), limits.low), np.where(is_constant, high.max(0), limits.high)
    )


def shared_bounds(inliers: Range, seen: Range) -> Range:
    """The bounds of columns that share a unit: the same for all, except those that are constant."""
    whole = Range(inliers.low.min(), inliers.high.max())
    loose, is_constant = whole.widened(_MARGIN), seen.low == seen.high
    low = whole.low if seen.low.min() < loose.low else loose.low
    high = whole.high if seen.high.max() > loose.high else loose.high
    return Range(np.where(is_constant, seen.low, low), np.where(is_constant, seen.high, high))
