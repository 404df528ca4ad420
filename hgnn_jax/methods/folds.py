"""Which rows may be held out from which. Everything that holds rows out asks a `Folds`."""

import dataclasses
import functools
import heapq
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

Way: TypeAlias = Literal["rows", "subjects", "tasks", "time"]

FEWEST_TASKS = 3  # for folds of whole ones


def stratified_folds(count: int, *strata: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each row's fold. Every stratum is spread evenly, those of the first array before the others.

    Unlike scikit-learn's `StratifiedKFold`, it takes strata of one row, and numbers to spread by rank.
    """
    order = np.lexsort([np.random.default_rng(seed).random(len(strata[0])), *reversed(strata)])
    return (np.argsort(order) % count).astype(np.int32)


def group_folds(count: int, groups: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each row's fold, with every group in one. There are fewer folds if there are fewer groups.

    As in scikit-learn's `GroupKFold`, the largest groups go first, each to the smallest fold. Unlike there,
    the seed orders groups of one size without making the folds uneven.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(codes)
    fold, filled = np.zeros(len(sizes), np.int32), [(0, each) for each in range(count)]
    for group in np.lexsort([np.random.default_rng(seed).random(len(sizes)), -sizes]):
        rows, fold[group] = filled[0]
        heapq.heapreplace(filled, (rows + int(sizes[group]), int(fold[group])))
    return fold[codes]


def elapsed(time: np.ndarray) -> np.ndarray:
    """The share of all distinct times that lie before each row's. A gap counts as the first."""
    rank, distinct = pd.factorize(time, sort=True)
    return np.maximum(rank, 0) / max(len(distinct), 1)


class Split(NamedTuple):
    """A mask of the rows to train on, and one of the rows to score on. A row may be in neither."""

    training: np.ndarray
    held_out: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Folds:
    """A `way` of holding rows out, and what is known of each row. Rows of one key stay together."""

    way: Way = "rows"
    subjects: np.ndarray | None = None  # codes
    tasks: np.ndarray | None = None
    time: np.ndarray | None = None  # numbers, with NaN at the gaps

    @classmethod
    def of(cls, subjects: np.ndarray | None, time: np.ndarray | None) -> "Folds":
        """The folds for rows with these: by subject if there are any, or else by time, or at random."""
        way: Way = "subjects" if subjects is not None else "time" if time is not None else "rows"
        return cls(way, subjects, time=time)

    def for_new_task(self, group: np.ndarray) -> "Folds":
        """Folds of whole tasks, if there are enough for those that stay to show how tasks differ."""
        if len(np.unique(group)) < FEWEST_TASKS:
            return self
        return dataclasses.replace(self, way="tasks", tasks=group)

    def with_new_rows(self, count: int) -> "Folds":
        """The folds with so many more rows, each of its own subject, and of no known time."""
        subjects, time = self.subjects, self.time
        return Folds.of(
            None if subjects is None else np.append(subjects, subjects.max() + 1 + np.arange(count)),
            None if time is None else np.append(time, np.full(count, np.nan)),
        )

    def by_time(self) -> "Folds":
        return dataclasses.replace(self, way="time")

    def within_time(self) -> "Folds":
        """The folds for rows that lie among the known ones in time, and not after them."""
        return dataclasses.replace(self, way="rows") if self.way == "time" else self

    def take(self, rows: np.ndarray) -> "Folds":
        taken = (None if own is None else own[rows] for own in (self.subjects, self.tasks, self.time))
        return Folds(self.way, *taken)

    @functools.cached_property
    def keys(self) -> np.ndarray | None:
        """What rows must share to stay together. None for random folds, as with only one key."""
        keys = {"rows": None, "subjects": self.subjects, "tasks": self.tasks, "time": self.time}[self.way]
        return None if keys is None or pd.Series(keys).nunique() < 2 else keys

    @property
    def actual_way(self) -> Way:
        """The `way`, or `rows` if the keys are too few for it."""
        return "rows" if self.keys is None else self.way

    @property
    def are_forward(self) -> bool:
        """Whether a fold may be predicted only from those before it."""
        return self.way == "time" and self.keys is not None

    def deal(self, count: int, *strata: np.ndarray, seed: int = 0) -> np.ndarray:
        """Each row's fold, from 0 up to at most `count`. In time, the folds are periods, the earliest first.

        Only random folds are spread over the `strata`, of which there must be one at least.
        """
        if (keys := self.keys) is None:
            return stratified_folds(count, *strata, seed=seed)
        if self.are_forward:
            return pd.factorize((count * elapsed(keys) + 1e-9).astype(int), sort=True)[0].astype(np.int32)
        return group_folds(count, keys, seed)

    def splits(self, count: int, *strata: np.ndarray, seed: int = 0) -> list[Split]:
        """A split for each fold; in time, only for the later half of them, and the latest first."""
        fold = self.deal(count, *strata, seed=seed)
        last = int(fold.max())
        if self.are_forward:
            return [Split(fold < each, fold == each) for each in range(last, last // 2, -1)]
        return [Split(fold != each, fold == each) for each in range(last + 1)]

    def backtests(self, starts: Iterable[float], horizon: float) -> list[Split]:
        """Splits in time that train on about each share of the rows, and hold out the `horizon` after it."""
        assert self.time is not None
        moment = np.maximum(pd.factorize(self.time, sort=True)[0], 0)
        shares = np.cumsum(np.bincount(moment)) / len(moment)
        if len(shares) < 2:
            return []
        ends: dict[int, int] = {}
        for start in starts:
            origin = int(np.abs(shares[:-1] - start).argmin())
            ends.setdefault(origin, max(origin + 1, int(np.abs(shares - start - horizon).argmin())))
        return [Split(moment <= origin, (origin < moment) & (moment <= end)) for origin, end in ends.items()]
