"""Each row's scores from 0 to 1, such as its rank in a column, whose means the test compares."""

from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from hgnn_jax.core.parts import Part, static
from hgnn_jax.data.matrices import Sparse
from hgnn_jax.encoders.table.categories import GAP, UNSEEN
from hgnn_jax.encoders.table.text import WORD
from hgnn_jax.estimators.drift.observing import Observed

# `value` is the number itself, which is not tested, but tells what has changed.
Kind: TypeAlias = Literal["rank", "low", "high", "outside", "value", "category", "new", "new words", "gap"]
OF_NUMBERS: tuple[Kind, ...] = ("rank", "low", "high", "outside", "value")

# Saved models depend on these.
_LEVELS = np.array([0, *np.arange(0.05, 1, 0.1), 1])  # of the edges; the tails end at the third from each end
_ROUNDING = 1e-5  # relative: a file may keep only six digits
_WORDS = HashingVectorizer(n_features=2**20, token_pattern=WORD, binary=True, alternate_sign=False, norm=None)
_MOST_CATEGORIES = 30  # of a column, the commonest, whose shares are tested


class Statistic(NamedTuple):
    column: str
    kind: Kind
    detail: str | None = None  # the unit of a number, or a category's name if the model has it
    rivals: int = 1  # the tests that it counts as: the commonest categories are a choice among all


def _edges(numbers: np.ndarray) -> np.ndarray:
    """Each measure's order statistics at `_LEVELS`, or NaN."""
    ordered, counts = (
        np.sort(np.vstack([numbers, np.full(numbers.shape[1], np.nan)]), axis=0),
        np.isfinite(numbers).sum(0),
    )
    places = np.round(_LEVELS[:, None] * (counts - 1)).astype(int)
    return np.take_along_axis(ordered, places.clip(0), axis=0).T


def _is_outside(numbers: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return ~((numbers >= low - _ROUNDING * abs(low)) & (numbers <= high + _ROUNDING * abs(high)))


def _unknown_share(words: Sparse, known: np.ndarray) -> np.ndarray:
    is_unknown = np.ones(words.shape[1], np.float32)
    is_unknown[known] = 0
    with np.errstate(invalid="ignore"):
        return words @ is_unknown / np.diff(words.indptr)


class Scorer(Part, saved_as="drift_scorer"):
    """Scores rows by the training rows of their stratum: a large task, or several small ones."""

    edges: np.ndarray  # [strata, measures, levels]
    commonest: dict[str, list[int]] = static()  # by column: codes
    distinct: dict[str, int] = static()
    words: dict[str, np.ndarray]  # by column: hashes

    @classmethod
    def fit(cls, seen: Observed, stratum: np.ndarray, strata: int) -> Self:
        counts = {
            name: pd.Series(own.codes[own.codes >= 0]).value_counts() for name, own in seen.categories.items()
        }
        return cls(
            np.stack([_edges(seen.numbers[stratum == each]) for each in range(strata)]),
            {name: own.index[:_MOST_CATEGORIES].tolist() for name, own in counts.items()},
            {name: len(own) for name, own in counts.items()},
            {name: np.unique(_WORDS.transform(own).indices) for name, own in seen.texts.items()},
        )

    def statistics(self, seen: Observed) -> list[Statistic]:
        """What each of the `scores` is."""
        found = [Statistic(name, kind, unit) for name, unit in seen.measures for kind in OF_NUMBERS]
        for name, own in seen.categories.items():
            rivals = -(-self.distinct[name] // _MOST_CATEGORIES)
            found += [
                Statistic(name, "category", own.names[code] if own.names else None, rivals)
                for code in self.commonest[name]
            ]
            found.append(Statistic(name, "new"))
        found += [Statistic(name, "new words") for name in seen.texts]
        return found + [Statistic(name, "gap") for name in seen.gaps]

    def _of_numbers(self, x: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        margin = _ROUNDING * abs(self.edges)
        lower, upper = self.edges - margin, self.edges + margin
        above, not_below = np.zeros(x.shape, np.int8), np.zeros(x.shape, np.int8)
        for level in range(1, len(_LEVELS) - 1):
            above += x > upper[stratum, :, level]
            not_below += x >= lower[stratum, :, level]
        inner, least, most = len(_LEVELS) - 2, self.edges[stratum, :, 0], self.edges[stratum, :, -1]
        scores = [
            (above + not_below) / (2 * inner),
            above < 2,
            not_below > inner - 2,
            _is_outside(x, least, most),
            x,
        ]
        return np.where(np.isnan(x + least)[..., None], np.nan, np.stack(scores, axis=2)).reshape(len(x), -1)

    def scores(self, seen: Observed, stratum: np.ndarray) -> np.ndarray:
        """`[rows, statistics]`, with NaN where a row has none."""
        found = [self._of_numbers(seen.numbers, stratum)]
        for name, own in seen.categories.items():
            codes = own.codes[:, None]
            found.append(np.where(codes == GAP, np.nan, codes == [*self.commonest[name], UNSEEN]))
        found += [_unknown_share(_WORDS.transform(own), self.words[name]) for name, own in seen.texts.items()]
        return np.column_stack([*found, *seen.gaps.values()])

    def training_scores(self, seen: Observed, stratum: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """The `scores` of the rows that this was fitted on. The other folds say what is new in a row."""
        scores, statistics = self.scores(seen, stratum), self.statistics(seen)
        words = [_WORDS.transform(own) for own in seen.texts.values()]
        is_novelty = np.array([each.kind in ("outside", "new", "new words") for each in statistics], bool)
        for held in (fold == each for each in np.unique(fold)):
            others = pd.DataFrame(seen.numbers[~held]).groupby(stratum[~held])
            low, high = (own.reindex(stratum[held]).to_numpy() for own in (others.min(), others.max()))
            found = [_is_outside(seen.numbers[held], low, high)]
            for own in seen.categories.values():
                rows = np.bincount(own.codes.clip(0), ~held & (own.codes >= 0))
                found.append((own.codes[held] < 0) | (rows[own.codes[held].clip(0)] < own.fewest_rows))
            found += [_unknown_share(own[held], own[~held].indices) for own in words]
            place = np.ix_(held, is_novelty)
            scores[place] = np.where(np.isnan(scores[place]), np.nan, np.column_stack(found))
        return scores
