"""Labels that only stand for a missing one: the user's marks, sentinels such as -999, and -1 in a target."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.schema import labels
from hgnn_jax.schema.cells import plain_text, spelling
from hgnn_jax.schema.time_labels import TimeUnit

_UNLABELLED = ("unlabelled", "unlabeled", "unsorted")
# Nines, as in 99, -999.9 and 998; other repeated digits; and the ends of the integer types.
_CODE = re.compile(r"-?(9+[6-9](\.9+)?|([178])\3{2,}|3276[78]|6553[56]|214748364[78]|4294967295)|-9")
_NINES = [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(3, 9)]
_FILL_VALUE = re.compile(
    r"-?(1e\+(20|3\d)|9\.96921e\+36|3\.402823e\+38|1\.797693e\+308)"
)  # NumPy's, NetCDF's
_MOST_SENTINELS = 4  # at one end, as surveys have for refused, unknown and so on
_NEIGHBOURS = 10  # distinct values
_WIDE_GAP = 2  # in spans of the nearest quarter of the other values
_MOST_DOUBTFUL_ROWS = 1 / 3  # their share; with more, it is too much to lose on weak evidence
_FEWEST_TASK_ROWS = 30


def _is_code(value: float) -> bool:
    rounded = f"{value:.7g}"  # to as many digits as float32 keeps
    return bool(_FILL_VALUE.fullmatch(rounded) or _CODE.fullmatch(rounded if value % 1 else f"{value:.0f}"))


def _at_one_end(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """The sentinels among the first of these distinct values, which run from an end inwards."""
    found: list[float] = []
    for size in range(1, min(_MOST_SENTINELS, len(values) - 2) + 1):
        last, rest = values[size - 1], values[size:]
        gap, nearest = abs(rest[0] - last), rest[: max(_NEIGHBOURS, len(rest) // 4)]
        is_repeated_negative = last < min(0, rest[0]) and last % 1 == 0 and counts[size - 1] > 1
        can_tell = len(rest) >= _NEIGHBOURS or gap > _NEIGHBOURS * np.ptp(rest)
        if not (_is_code(last) or (is_repeated_negative and can_tell)):
            break
        is_apart = gap > np.ptp(rest[:_NEIGHBOURS]) or counts[size - 1] > counts[size:][:_NEIGHBOURS].sum()
        is_only_negative = last < 0 <= rest.min() and is_apart and len(rest) > 2 * _NEIGHBOURS
        if gap > _WIDE_GAP * np.ptp(nearest) or is_only_negative:
            found = values[:size].tolist()
    return found


def _sentinels(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values, return_counts=True)
    low = _at_one_end(distinct, counts)
    return low + _at_one_end(distinct[len(low) :][::-1], counts[len(low) :][::-1])


def find_sentinels(values: np.ndarray, task: np.ndarray | None = None) -> list[float]:
    """The values that stand for a missing label. They lie at an end, well apart from the others.

    Each is a code such as 9999, or a negative whole number that repeats. So zero is never one, nor a cap.
    """
    known = ~np.isnan(values)
    found = _sentinels(values[known])
    others = values[known & ~np.isin(values, found)]
    for value in found:
        is_doubtful = not _is_code(value) and others.min() - value < np.ptp(others)
        if is_doubtful and (share := np.mean(values[known] == value)) > _MOST_DOUBTFUL_ROWS:
            raise InputError(
                f"{share:.0%} of the labels are {value:g}, apart from the others. If that marks a missing "
                f"label, say so with --missing={value:g}; if it is real, with --sentinels none"
            )
    if task is not None:  # another task's real values may lie around a code
        codes = np.intersect1d(others, _NINES)
        for name in pd.unique(task[np.isin(values, codes)]):
            if len(own := values[known & (task == name)]) >= _FEWEST_TASK_ROWS:
                found += [value for value in _sentinels(own) if value in codes and value not in found]
    return found


def _is_among(y: np.ndarray, marks: Iterable[object]) -> np.ndarray:
    wanted = {spelling(plain_text(mark)) for mark in marks}
    if y.dtype.kind in "iuf":
        numbers = pd.to_numeric(pd.Series(list(wanted)), errors="coerce")
        return np.isin(y, numbers.to_numpy(y.dtype if y.dtype.kind == "f" else float))
    codes, distinct = pd.factorize(y)
    return np.array([*(spelling(plain_text(value)) in wanted for value in distinct), False])[codes]


class MissingLabels(NamedTuple):
    """How missing labels are told from real ones."""

    marks: tuple[str, ...] = ()  # the user's
    finds_sentinels: bool = True

    def mask(self, y: np.ndarray, are_numbers: bool, task: np.ndarray | None = None) -> np.ndarray:
        """A mask of the labels that stand for a missing one. Gaps are not among them."""
        is_missing = _is_among(y, self.marks) if self.marks else np.zeros(len(y), bool)
        if not self.finds_sentinels or y.dtype.kind == "b" or TimeUnit.of(y):
            return is_missing
        if are_numbers:
            rest = labels.with_gaps(y, is_missing) if is_missing.any() else y
            values = labels.as_values(rest, len(y), gaps=True)
            is_sentinel = np.isin(values, find_sentinels(values, task))
        else:  # -1 and 99 are often classes
            is_sentinel = _is_among(y, (-99, -999, -9999, -99999))
        for value in pd.unique(y[is_sentinel]):
            log.warning("taking the label %s to mark a missing one; --sentinels none keeps it", value)
        return is_missing | is_sentinel

    def in_target(
        self, y_target: np.ndarray, y: np.ndarray, are_numbers: bool, unknown: object
    ) -> np.ndarray:
        """The target's labels, with None in the rows that have none. `y` has the source's real labels.

        As in scikit-learn, -1 marks such a row, unless it is a class or a likely value. So does the name of a
        folder for the photos that have no label yet.
        """
        if TimeUnit.of(y_target) or TimeUnit.of(y):
            return y_target
        if are_numbers:
            known = labels.as_values(y, len(y))
            is_most = _is_among(y_target, [-1]).sum() > max(1, pd.notna(y_target).sum() / 2)
            marks = ["", "nan", *([-1] if known.min() >= 0 or (is_most and -1 not in known) else [])]
        else:
            classes = np.array([*pd.unique(y), unknown], object)
            marks = [mark for mark in ("", "nan", -1, *_UNLABELLED) if not _is_among(classes, [mark]).any()]
        y_target = labels.with_gaps(y_target, _is_among(y_target, [*marks, *self.marks]))
        if are_numbers:
            labels.as_values(y_target, len(y_target), "the target's label", gaps=True)
        is_missing = self.mask(np.concatenate([y_target, y.astype(object)]), are_numbers)[: len(y_target)]
        return labels.with_gaps(y_target, is_missing)
