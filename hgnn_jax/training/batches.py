"""Batch sources. Which rows a step sees depends on the seed and the step alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import jax
import numpy as np

from hgnn_jax.core.objective import Batch
from hgnn_jax.core.types import PyTree


def bucket(rows: int) -> int:
    """Rounds a row count up, so that data of similar sizes share one compilation."""
    power = 1 << max(rows - 1, 31).bit_length()
    return power if power <= 8192 else -(-rows // (power // 16)) * (power // 16)


def pad_to(x: np.ndarray, *sizes: int) -> np.ndarray:
    """A copy whose first axes are filled up with zeros to these sizes."""
    padded = np.zeros((*sizes, *x.shape[len(sizes) :]), x.dtype)
    padded[tuple(map(slice, x.shape))] = x
    return padded


def pad_rows(x: np.ndarray, rows: int) -> np.ndarray:
    return pad_to(x, rows)


def rows_of(arrays: PyTree, rows: np.ndarray) -> PyTree:
    return jax.tree.map(lambda array: array[rows], arrays)


class Sampler:
    """Draws `size` distinct rows from every stratum of every group, or all of a smaller stratum.

    Args:
        groups: each row's group, from 0.
        size: rows per stratum and step.
        seed: with the step, decides the draw.
        strata: each row's stratum within its group, such as its class. One stratum by default.
        count: the number of groups, if the last ones may have no rows.
    """

    def __init__(
        self, groups: np.ndarray, size: int, seed: int, strata: np.ndarray | None = None, count: int = 0
    ):
        strata = np.zeros_like(groups) if strata is None else strata
        per_group = int(strata.max()) + 1
        self.seed, self.size = seed, size
        self.shape = (max(int(groups.max()) + 1, count), per_group * size)
        cells = groups * per_group + strata
        shuffled = np.random.default_rng(seed).permutation(len(cells))
        self._order = shuffled[np.argsort(cells[shuffled], kind="stable")]
        counts = np.bincount(cells, minlength=self.shape[0] * per_group)[:, None]
        self._offsets, self._counts = np.cumsum(counts)[:, None] - counts, np.maximum(counts, 1)
        # A stratum is cut into `size` slices and each gives one row: no repeats, at a cost
        # that does not grow with the data.
        edges = np.arange(size + 1) * np.maximum(counts, size) // size
        self._starts, self._widths = edges[:, :-1], np.diff(edges)
        self._real = np.arange(size) < counts
        self.mask = self._real.reshape(self.shape)

    def rows(self, step: int) -> np.ndarray:
        """The row indices `[groups, rows]` of one step; 0 on padding."""
        chance = np.random.default_rng([self.seed, 1, step]).random((len(self._counts), self.size + 1))
        within = self._starts + (chance[:, 1:] * self._widths).astype(np.int64)
        turned = (within + (chance[:, :1] * self._counts).astype(np.int64)) % self._counts
        chosen = self._order[np.where(self._real, self._offsets + turned, 0)]
        return np.where(self._real, chosen, 0).reshape(self.shape).astype(np.int32)

    def deal(self, steps: range, devices: int, mine: Sequence[int]) -> Batch:
        """Deals out the steps' batches, and returns the shares `[mine, steps, groups, rows]`."""

        def share(whole: np.ndarray) -> np.ndarray:
            whole = np.broadcast_to(whole, (len(steps), *self.shape))
            padded = np.pad(whole, [(0, 0), (0, 0), (0, -self.shape[1] % devices)])
            return np.moveaxis(padded.reshape(*padded.shape[:2], devices, -1), 2, 0)[list(mine)]

        slot = np.arange(self.mask.size, dtype=np.int32).reshape(self.shape)
        rows = np.stack([self.rows(step) for step in steps])
        return Batch(None, None, share(self.mask), share(slot), share(rows))


class BatchSource(Protocol):
    @property
    def sampler(self) -> Sampler: ...

    @property
    def steps_per_call(self) -> int:
        """The most steps to scan in one call to the devices."""

    def resident(self) -> np.ndarray | None:
        """Rows to keep on every device, from which the loop looks up `x`."""

    def fill(self, shares: Batch, steps: range) -> Batch:
        """Adds `y`, and `x` unless it is resident, to what `Sampler.deal` returned."""


@dataclass(frozen=True)
class ArraySource:
    """Features that stay on the devices; only row numbers and labels travel.

    If they are not to `stay`, they travel too, and data of any length share one compilation.
    """

    x: np.ndarray
    y: PyTree  # an array by row, or several
    sampler: Sampler
    steps_per_call: int = 100
    stay: bool = True

    def resident(self) -> np.ndarray | None:
        return pad_rows(self.x, bucket(len(self.x))) if self.stay else None

    def fill(self, shares: Batch, steps: range) -> Batch:
        return shares._replace(x=None if self.stay else self.x[shares.row], y=rows_of(self.y, shares.row))


@dataclass(frozen=True)
class StreamSource:
    """Examples that each host loads for its own devices, one call ahead of them.

    `load(rows, step, slots)` returns the stacked examples for two flat arrays.
    """

    load: Callable[[np.ndarray, int, np.ndarray], np.ndarray]
    y: PyTree
    sampler: Sampler
    steps_per_call: int = 1

    def resident(self) -> None:
        return None

    def fill(self, shares: Batch, steps: range) -> Batch:
        def one_step(i: int) -> np.ndarray:
            mask = shares.mask[:, i]
            loaded = self.load(shares.row[:, i][mask], steps[i], shares.slot[:, i][mask])
            x = np.zeros(mask.shape + loaded.shape[1:], loaded.dtype)
            x[mask] = loaded
            return x

        x = np.stack([one_step(i) for i in range(len(steps))], 1)
        return shares._replace(x=x, y=rows_of(self.y, shares.row))
