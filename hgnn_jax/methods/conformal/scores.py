"""The conformity scores of held-out rows, and the threshold that they give each task."""

import math
from typing import Self

import numpy as np

from hgnn_jax.core.parts import Part, static

_BORROWED = 100  # a task's own scores are joined by everyone's, which count as so many rows or subjects
_ROUNDING = 1e-9


def units_needed(coverage: float) -> int:
    """The fewest independent scores of which the largest is passed by no more than `1 - coverage`."""
    return math.ceil(coverage / (1 - coverage) - _ROUNDING)


class Scores(Part, saved_as="conformity_scores"):
    values: np.ndarray  # in rising order
    group: np.ndarray
    weight: np.ndarray  # sums to 1
    units: int = static()  # that are independent: the rows, or the subjects or tasks that they are of

    @classmethod
    def of(cls, values: np.ndarray, group: np.ndarray, weight: np.ndarray, units: int) -> Self:
        order = np.argsort(values, kind="stable")
        return cls(
            values[order], group[order].astype(np.int32), weight[order] / weight.sum(dtype=float), units
        )

    def thresholds(self, group: np.ndarray, coverage: float) -> np.ndarray:
        """The score that a new row of each of these tasks stays within; infinite if the units are too few.

        It is a quantile of the task's own scores mixed with those of all tasks. The new row counts as one
        more unit, with an infinite score (Vovk et al., 2005; for subjects, Lee, Barber and Willett, 2023).
        """
        if self.units < units_needed(coverage):
            return np.full(len(group), np.inf)
        level, count = coverage * (1 + 1 / self.units) - _ROUNDING, len(self.values)
        tasks, place = np.unique(group, return_inverse=True)
        by_task = np.argsort(self.group, kind="stable")
        keys, first = self.group[by_task] * np.int64(count) + by_task, tasks * np.int64(count)
        summed, of_all = np.append(0, np.cumsum(self.weight[by_task])), np.cumsum(self.weight)

        def mass_up_to(rank: np.ndarray) -> np.ndarray:
            own = summed[keys.searchsorted(first + rank, "right")] - summed[keys.searchsorted(first)]
            return self.units * own + _BORROWED * of_all[rank]

        low, high = np.zeros(len(tasks), int), np.full(len(tasks), count - 1)
        wanted = level * mass_up_to(high)
        while (low < high).any():  # a bisection for all tasks at once
            middle = (low + high) // 2
            is_enough = mass_up_to(middle) >= wanted
            low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
        return self.values[high][place]
