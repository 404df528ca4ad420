"""Scaling that suits both deep features and columns in unrelated units.

The thresholds by which `auto` decides were set on the development sets of docs/defaults.md.
"""

import dataclasses
from typing import Self, TypeVar

import jax
import numpy as np
import scipy.linalg
from jax import Array

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.collectives import AXIS, masked_mean
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.parts import Part, static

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

_BLOCK_CELLS = 200_000  # converted to float64 at a time
_LARGEST = 1e15  # whose square still fits float32, with room for sums
_TINY = 1e-30  # keeps a zero from dividing by zero

Rows = TypeVar("Rows", np.ndarray, Array)


def _unit(x: Rows) -> Rows:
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

    def uncentred(self, x: Rows) -> Rows:
        """The steps before the mean is taken off."""
        if self.root:
            x = x / (abs(x) + _TINY) ** 0.5
        return _unit(x) if self.by_row else x

    def apply(self, x: Rows) -> Rows:
        """Scales NumPy or JAX rows."""
        x = (self.uncentred(x) - self.mean[None]) / self.scale[None]
        return ROW_LENGTH * _unit(x) if self.by_row else x

    def transform(self, x: np.ndarray) -> np.ndarray:
        """`apply` in blocks of float64, so that large offsets lose nothing; the result is float32."""
        with np.errstate(all="ignore"):
            scaled = np.concatenate(
                [self.apply(rows.astype(float)).astype(np.float32) for rows in _blocks(x)]
            )
        usable = np.abs(scaled) < _LARGEST
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            raise InputError(f"the value in row {row + 1}, feature {column + 1} is too large to compute with")
        return scaled

    def following(self, x: Array, mask: Array) -> Self:
        """For features that drift as their backbone trains: the centre, moved towards this batch's."""
        centre = masked_mean(self.uncentred(jax.lax.stop_gradient(x)), mask[:, None], AXIS, 0)
        return dataclasses.replace(self, mean=self.mean + _CENTRE_RATE * (centre - self.mean))


def _identity(columns: int) -> Scaling:
    return Scaling(np.zeros(columns), np.ones(columns))


def _by_rows(x: np.ndarray) -> Scaling:
    """Unit length, centred, then `ROW_LENGTH`. Counts take a square root first."""
    are_counts = all((block >= 0).all() and (block == np.round(block)).all() for block in _blocks(x))
    scaling = dataclasses.replace(_identity(x.shape[1]), by_row=True, root=are_counts)
    total = np.sum([scaling.uncentred(block.astype(float)).sum(0) for block in _blocks(x)], axis=0)
    return dataclasses.replace(scaling, mean=total / len(x))


def _by_columns(x: np.ndarray) -> Scaling:
    """Standard scores, shrunk together if a row would be longer than `ROW_LENGTH`."""
    mean, varies = x.mean(0, dtype=float), x.min(0) < x.max(0)
    with np.errstate(over="ignore"):
        deviation = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in _blocks(x)) / len(x))
    is_indicator = np.all([((block == 0) | (block == 1)).all(0) for block in _blocks(x)], axis=0)
    deviation = np.where(is_indicator, _INDICATOR_DEVIATION, deviation)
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


def fit_scaling(x: np.ndarray, name: ScalingName, labels: np.ndarray | None = None) -> Scaling:
    """Learns a scaling from `x`, whose first rows have the class `labels`; None in regression.

    `auto` scales by rows if there are many columns of like range, unless the labelled rows show that
    this clearly loses information, as it does where a row's length is the signal.
    """
    if name == "none":
        return _identity(x.shape[1])
    if name == "rows":
        return _by_rows(x)
    if name == "columns" or labels is None or not _shares_a_unit(x):
        return _by_columns(x)
    rows, columns = _by_rows(x), _by_columns(x)
    trial = np.random.default_rng(0).permutation(len(labels))[:_TRIAL_ROWS]
    wrong_by_rows = _left_out_errors(rows.transform(x[trial]), labels[trial])
    wrong_by_columns = _left_out_errors(columns.transform(x[trial]), labels[trial])
    worse, better = (wrong_by_rows & ~wrong_by_columns).sum(), (wrong_by_columns & ~wrong_by_rows).sum()
    return columns if worse - better > _CLEARLY_WORSE * np.sqrt(worse + better) else rows  # McNemar's test
