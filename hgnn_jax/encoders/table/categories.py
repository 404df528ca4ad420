"""A column of categories: which it has, and which one each cell names."""

import dataclasses
import hashlib
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from hgnn_jax.core.parts import static
from hgnn_jax.data.matrices import Sparse
from hgnn_jax.encoders.base import TrainingLabels
from hgnn_jax.encoders.condensing import Condenser
from hgnn_jax.encoders.table.columns import ColumnEncoder
from hgnn_jax.schema import cells
from hgnn_jax.schema.cells import Distinct

UNSEEN, GAP = -1, -2

_MOST_INDICATORS = 200  # a column with more values that repeat is scored instead
_COMMONEST = 30  # values keep their indicators in a column that is scored


def counted(column: pd.Series) -> pd.Series:
    """Each category's rows, the commonest first and ties by the alphabet. Case and spelling do not count."""
    distinct = Distinct.of(column)
    counts = pd.Series(distinct.counts).groupby(list(map(cells.plain_text, distinct.cells.to_pylist()))).sum()
    counts = counts.groupby(cells.unified(list(counts.index), counts)).sum()
    return counts.sort_values(ascending=False, kind="stable")


def new_salt() -> str:
    return secrets.token_hex(8)


def _digest(word: str, salt: str) -> str:
    """The word's salted digest; without a salt, or for a word such as `none`, the word itself."""
    if not salt or word in cells.MISSING:
        return word
    return hashlib.sha256(f"{salt}{word}".encode(errors="replace")).hexdigest()[:24]


def concealed(known: Sequence[str], salt: str) -> list[str]:
    """The categories as a model keeps them: with a salt, as digests that `codes` can find them by."""
    if not salt:
        return list(known)
    short = list(map(cells.without_zeros, known))
    counts = Counter(short)
    return [
        _digest(own if counts[own] == 1 else cells.spelling(word), salt)
        for word, own in zip(known, short, strict=True)
    ]


def _find(words: Sequence[str], known: Sequence[str], salt: str) -> np.ndarray:
    if not salt:
        return cells.find(words, known)
    index = {digest: i for i, digest in enumerate(known)}

    def place(word: str) -> int:
        found = index.get(_digest(cells.spelling(word), salt))
        return index.get(_digest(cells.without_zeros(word), salt), UNSEEN) if found is None else found

    return np.array(list(map(place, words)), np.int32)


def _gap(known: Sequence[str], had_gaps: bool) -> int:
    """pandas reads the category `None` as a gap; so unless training `had_gaps`, a gap is such a word."""
    like_gaps = [i for i, word in enumerate(known) if word in cells.MISSING]
    return like_gaps[0] if len(like_gaps) == 1 and not had_gaps else GAP


def codes(
    column: pd.Series | np.ndarray, known: Sequence[str], had_gaps: bool = True, salt: str = ""
) -> np.ndarray:
    """Each row's index among the `known`, or `UNSEEN` or `GAP`. An array is a single row's cell."""
    if isinstance(column, np.ndarray):
        words = [] if column[0] is None else [cells.plain_text(column[0])]
        return _find(words, known, salt) if words else np.array([_gap(known, had_gaps)], np.int32)
    distinct = Distinct.of(column)
    found = _find(list(map(cells.plain_text, distinct.cells.to_pylist())), known, salt)
    return distinct.by_row(found, _gap(known, had_gaps))


def _as_indicators(found: np.ndarray, width: int) -> Sparse:
    rows = np.flatnonzero(found >= 0)
    return Sparse((np.ones(len(rows), np.float32), (rows, found[rows])), (len(found), width))


class Scores(ColumnEncoder, saved_as="category_scores"):
    """Target encoding, for too many categories for indicators: each one's count and shrunk mean label."""

    known: Sequence[str] = static(default=())
    counts: np.ndarray | None = None
    condenser: Condenser | None = None
    salt: str = static(default="")  # with one, the `known` are digests

    def _indicators(self, found: np.ndarray) -> Sparse:
        return _as_indicators(found, len(self.known))

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        counts = counted(column)
        fitted = dataclasses.replace(
            self, known=concealed(list(counts.index), self.salt), counts=counts.to_numpy(np.float32)
        )
        indicators = fitted._indicators(codes(column, fitted.known, salt=self.salt))
        condenser, scores = Condenser.fit(indicators, training_labels, axes=0)
        others = np.maximum(indicators @ fitted.counts - 1, 0)  # a new row is not among those counted either
        return dataclasses.replace(fitted, condenser=condenser), np.column_stack([np.log1p(others), scores])

    def transform(self, column: pd.Series) -> np.ndarray:
        assert self.condenser is not None
        indicators = self._indicators(codes(column, self.known, salt=self.salt))
        return np.column_stack([np.log1p(indicators @ self.counts), self.condenser.apply(indicators)])

    def features(self) -> list[str]:
        assert self.condenser is not None
        return ["log of its category's count", *self.condenser.features()]


def other_spellings(column: pd.Series) -> list[str]:
    """The spellings that repeat beside a commoner one of their category, as `Aa` may beside `AA`."""
    distinct = Distinct.of(column)
    counts = pd.Series(distinct.counts, distinct.cells.to_pylist()).sort_index()
    counts = counts[counts > 1].sort_values(ascending=False, kind="stable")
    keys = pd.Index(cells.keys(map(cells.plain_text, counts.index)))
    return sorted(counts.index[keys.duplicated()])


class Spellings(ColumnEncoder, saved_as="spellings"):
    """Indicators or scores for a column's `other_spellings`, so that the labels decide whether they matter.

    `Aa` is the category `aa` and has its own indicator too, while a new spelling is only that category.
    """

    known: Sequence[str] = static(default=())
    salt: str = static(default="")
    condenser: Condenser | None = None

    def _indicators(self, column: pd.Series) -> Sparse:
        distinct, index = Distinct.of(column), {word: i for i, word in enumerate(self.known)}
        found = [index.get(_digest(word, self.salt), UNSEEN) for word in distinct.cells.to_pylist()]
        return _as_indicators(distinct.by_row(np.array(found, int), GAP), len(index))

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        fitted = dataclasses.replace(
            self, known=[_digest(word, self.salt) for word in other_spellings(column)]
        )
        if len(fitted.known) <= _MOST_INDICATORS:
            return fitted, fitted.transform(column)
        condenser, scores = Condenser.fit(fitted._indicators(column), training_labels, axes=0)
        return dataclasses.replace(fitted, condenser=condenser), scores

    def transform(self, column: pd.Series) -> np.ndarray:
        indicators = self._indicators(column)
        return indicators.toarray() if self.condenser is None else self.condenser.apply(indicators)

    def features(self) -> list[str]:
        if self.condenser is not None:
            return [f"{score} of its spelling" for score in self.condenser.features()]
        return [f"is spelt {word!r}" for word in self.known]


def indicated(counts: pd.Series) -> tuple[list[str], bool]:
    """The values that get an indicator each, and whether there are so many that `Scores` are needed too."""
    repeated = counts[counts > 1]
    is_scored = len(repeated) > _MOST_INDICATORS
    return sorted(repeated.index[: _COMMONEST if is_scored else None]), is_scored
