"""Which column is the id of a subject that comes back in several rows, by its name or by the labels."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hgnn_jax.schema.column import FEW, Column
from hgnn_jax.schema.guessing import PEOPLE, name_words

_PERSON = re.compile(
    rf"(.* )?({PEOPLE}|subj|individual|speaker|child|household)( ?(name|id|key|code|idx|no|nr|num|number))?"
    r"|id( (no|nr|num|number))?|nr|pid|uid|mrn|(.* )?e ?mail"
)
_THING = re.compile(r".* (id|uuid|guid|serial)|id .*")
_CODE = r"[^\d\s]*\d+\S*"


class _Repeats(NamedTuple):
    """The fewest distinct values, and the least share of rows whose value has come before."""

    values: int
    share: float

    def hold_for(self, column: pd.Series) -> bool:
        distinct = column.nunique()
        return bool(distinct >= self.values and column.count() - distinct >= self.share * len(column))


_OF_PEOPLE, _OF_OTHERS = _Repeats(5, 0.1), _Repeats(20, 0.3)
# Two labels of one subject differ by at most this share of what any two do: under a code, and under a word.
_MOST_WITHIN_CODES, _MOST_WITHIN_WORDS = 0.5, 0.1
_FEWEST_DIFFERING_PAIRS = 10  # that chance would give
_STANDARD_ERRORS = 2.5
_MANY_TASKS = 200
_MOST_ROWS, _HEAD_ROWS = 100_000, 1000


class _Labelled(NamedTuple):
    """A sample of the rows that have a label."""

    frame: pd.DataFrame
    ranks: np.ndarray
    are_numbers: bool  # then near ranks count as alike

    @classmethod
    def of(cls, frame: pd.DataFrame, labels: np.ndarray) -> Self:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(pd.notna(labels)))[:_MOST_ROWS]
        numbers = pd.to_numeric(pd.Series(labels[rows]), errors="coerce")
        if are_numbers := bool(numbers.notna().all() and numbers.nunique() > FEW):
            return cls(frame.iloc[rows], numbers.rank().to_numpy(), are_numbers)
        return cls(
            frame.iloc[rows], pd.factorize(labels[rows].astype(str), sort=True)[0].astype(float), False
        )

    def share_within(self, name: str, rows: np.ndarray, by_distance: bool) -> float:
        """How much two labels under one value of the column differ, as a share of how much others do.

        It is 1 if that says nothing: if the pairs are few, or if neighbouring numbers have like labels too,
        as those of a measurement do.
        """
        values, ranks, rng = self.frame[name][rows], self.ranks[rows], np.random.default_rng(0)

        def differences(ordered: np.ndarray) -> np.ndarray:
            return (
                np.diff(ordered) ** 2 if self.are_numbers and by_distance else 1.0 * (np.diff(ordered) != 0)
            )

        codes = pd.factorize(values, sort=True)[0]
        by_rank = np.lexsort([ranks, codes])  # so that the order of the rows does not matter
        order = by_rank[np.lexsort([rng.random(len(codes)), codes[by_rank]])]
        following, is_same = differences(ranks[order]), np.diff(codes[order]) == 0
        at_random = differences(rng.permutation(ranks[order]))
        if (at_random > 0).sum() * min(is_same.sum(), 2 * (~is_same).sum()) <= _FEWEST_DIFFERING_PAIRS * len(
            at_random
        ):
            return 1.0
        usual, margin = at_random.mean(), _STANDARD_ERRORS * at_random.std() / np.sqrt((~is_same).sum())
        between = min(following[~is_same].mean(), usual) if values.dtype.kind == "f" else usual
        return (
            float(following[is_same].mean() / between) if between >= max(usual - margin, usual / 3) else 1.0
        )

    def evidence(self, name: str, has_time: bool) -> float | None:
        """The column's `share_within`, if that is low enough for a subject's."""
        values = self.frame[name]
        is_code = values.dtype.kind == "f" or values.dropna()[:_HEAD_ROWS].str.fullmatch(_CODE).mean() > 0.9
        by_distance = bool(is_code) and not has_time  # in time, like numbers only mark a series
        most, rows = _MOST_WITHIN_CODES if by_distance else _MOST_WITHIN_WORDS, values.notna().to_numpy()
        if self.share_within(name, rows, by_distance) > most:
            return None
        rows = rows & ~self.frame.duplicated().to_numpy()  # copies of a row agree in every column
        share = self.share_within(name, rows, by_distance)
        return share if share <= most else None


def _may_be_an_id(column: Column, values: pd.Series, tasks: np.ndarray, is_named: bool) -> bool:
    """Whether it has whole numbers or words that repeat, and tells rows of one task apart."""
    if column.type in ("date", "empty") or (column.type == "text" and not is_named):
        return False
    if values.dtype.kind == "f" and any((own % 1 > 0).any() for own in (values[:_HEAD_ROWS], values)):
        return False
    repeats = (_OF_PEOPLE if is_named else _OF_OTHERS).hold_for(values)
    return repeats and bool(values.groupby(tasks).nunique().max() > 1)


def find_subject(
    free: list[Column], frame: pd.DataFrame, tasks: np.ndarray, labels: np.ndarray | None, has_time: bool
) -> tuple[str, str] | None:
    """The subject and the reason: by a person's name, or else by the labels, or else as the only id."""
    named = {column.name for column in free if _PERSON.fullmatch(name_words(column.name))}
    ids = sorted(c.name for c in free if _may_be_an_id(c, frame[c.name], tasks, c.name in named))
    if people := [name for name in ids if name in named]:
        return max(people, key=lambda name: frame[name].nunique()), "it is named as an id is, and repeats"
    things = [name for name in ids if _THING.fullmatch(name_words(name))]
    if ids and labels is not None:
        labelled = _Labelled.of(frame, labels)
        if alike := {name: share for name in ids if (share := labelled.evidence(name, has_time)) is not None}:
            best = min(alike, key=lambda name: (name not in things, alike[name], -frame[name].nunique()))
            return best, "it repeats, and rows that share a value have much the same label"
    # In time, a thing is a series to follow; and beside many tasks, one more grouping that crosses them.
    is_the_unit = len(things) == 1 and not has_time and tasks.max() < _MANY_TASKS
    return (things[0], "it is the only id that repeats") if is_the_unit else None
