"""A column of categories: which it has, and which one each cell names."""

import dataclasses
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


def codes(column: pd.Series, known: Sequence[str], had_gaps: bool = True) -> np.ndarray:
    """Each row's index among the `known`, or `UNSEEN` or `GAP`.

    pandas reads the category `None` as a gap; so unless training `had_gaps`, a gap is such a word.
    """
    distinct = Distinct.of(column)
    words = list(map(cells.plain_text, distinct.cells.to_pylist()))
    found, like_gaps = cells.find(words, known), [i for i, word in enumerate(known) if word in cells.MISSING]
    gap = like_gaps[0] if len(like_gaps) == 1 and not had_gaps else GAP
    return distinct.by_row(found, gap)


def unseen_share(found: np.ndarray) -> float:
    return float((found == UNSEEN).sum() / max((found != GAP).sum(), 1))


class Scores(ColumnEncoder, saved_as="category_scores"):
    """Target encoding, for too many categories for indicators: each one's count and shrunk mean label."""

    known: Sequence[str] = static(default=())
    counts: np.ndarray | None = None
    condenser: Condenser | None = None

    def _indicators(self, found: np.ndarray) -> Sparse:
        rows = np.flatnonzero(found >= 0)
        return Sparse((np.ones(len(rows), np.float32), (rows, found[rows])), (len(found), len(self.known)))

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        counts = counted(column)
        fitted = dataclasses.replace(self, known=list(counts.index), counts=counts.to_numpy(np.float32))
        indicators = fitted._indicators(codes(column, fitted.known))
        condenser, scores = Condenser.fit(indicators, training_labels, axes=0)
        others = np.maximum(indicators @ fitted.counts - 1, 0)  # a new row is not among those counted either
        return dataclasses.replace(fitted, condenser=condenser), np.column_stack([np.log1p(others), scores])

    def transform(self, column: pd.Series) -> np.ndarray:
        assert self.condenser is not None
        indicators = self._indicators(codes(column, self.known))
        return np.column_stack([np.log1p(indicators @ self.counts), self.condenser.apply(indicators)])

    def unseen(self, column: pd.Series) -> tuple[float, float]:
        assert self.counts is not None
        return unseen_share(codes(column, self.known)), float((self.counts == 1).sum() / self.counts.sum())

    def features(self) -> list[str]:
        assert self.condenser is not None
        return ["log of its category's count", *self.condenser.features()]


def indicated(counts: pd.Series) -> tuple[list[str], bool]:
    """The values that get an indicator each, and whether there are so many that `Scores` are needed too."""
    repeated = counts[counts > 1]
    is_scored = len(repeated) > _MOST_INDICATORS
    return sorted(repeated.index[: _COMMONEST if is_scored else None]), is_scored
