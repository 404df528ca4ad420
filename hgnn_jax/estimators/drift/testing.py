"""The test: two samples' mean scores, within each stratum and over all, with Bonferroni's correction."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, rel_entr

from hgnn_jax.estimators.drift.summaries import Summaries, Tally

FALSE_ALARMS = 0.03  # the chance of any, among all columns, that the test allows itself
_LEAST_DISTANCE = 0.01  # or enough rows would make drift of a trifle
_RANK_DISPERSION = 1 / 3  # a rank's variance, over that of a coin with the same mean
_ONE_SIDED = ("outside", "new", "new words")
_UNUSABLE = ("gap", *_ONE_SIDED)
_TINY = 1e-12


class Comparison(NamedTuple):
    """Each array is `[strata + 1, statistics]`. The last row is for the new rows' mix of known tasks."""

    before: np.ndarray  # mean scores, or NaN
    after: np.ndarray
    distance: np.ndarray
    chance: np.ndarray  # of so large a difference in any statistic of any column, if nothing has changed

    @property
    def is_drift(self) -> np.ndarray:
        return (self.chance < FALSE_ALARMS) & (self.distance >= _LEAST_DISTANCE)


def p_values(before: np.ndarray, after: np.ndarray, old_rows: np.ndarray, new_rows: np.ndarray) -> np.ndarray:
    """One-sided, of the G test for two shares of so many independent rows, with Yates's correction."""
    common = (old_rows * before + new_rows * after) / (old_rows + new_rows)
    kept = (1 - (0.5 / old_rows + 0.5 / new_rows) / (abs(after - before) + _TINY)).clip(0)

    def divergence(share: np.ndarray) -> np.ndarray:
        share = (common + kept * (share - common)).clip(0, 1)
        return rel_entr(share, common.clip(_TINY)) + rel_entr(1 - share, (1 - common).clip(_TINY))

    return ndtr(-np.sqrt(2 * (old_rows * divergence(before) + new_rows * divergence(after)).clip(0)))


def _independent_rows(
    summaries: Summaries, tally: Tally, count: np.ndarray, mix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What training's rows and the new ones are worth, as rows of one cluster partly repeat each other."""
    rows, companions = np.append(tally.rows, tally.rows[:-1].sum()), tally.companions()
    old, new = np.zeros((2, len(rows), count.shape[1]))  # design effects (Kish, 1965), less 1
    for name, correlations in summaries.correlations.items():
        usual = summaries.companions[name]
        old += np.outer(usual, correlations)
        new += np.outer(companions.get(name, np.minimum(usual[-1], rows - 1).clip(0)), correlations)
    by_stratum = (1 + old[:-1]) / np.maximum(summaries.counts, 1)
    between = (1 - (mix**2).sum(0)) * old[-1] / np.maximum(summaries.counts[:-1].sum(0), 1)
    variances = np.vstack([by_stratum, (mix**2 * by_stratum).sum(0) + between])
    return 1 / (variances + _TINY), np.maximum(count, 1) / (1 + new)


def compare(summaries: Summaries, tally: Tally) -> Comparison:
    count = tally.counts * (summaries.counts > 0)
    after, of_known = (
        tally.total / np.maximum(count, 1),
        count * (np.arange(len(count)) < len(count) - 1)[:, None],
    )
    mix, count = of_known / np.maximum(of_known.sum(0), 1), np.vstack([count, of_known.sum(0)])
    before, after = (
        np.where(count > 0, np.vstack([own, (mix * own).sum(0)]), np.nan) for own in (summaries.mean, after)
    )

    columns, kinds, _, rivals = map(np.array, zip(*tally.statistics, strict=True))
    is_tested, is_one_sided = kinds != "value", np.isin(kinds, _ONE_SIDED)
    change = np.nan_to_num(after - before) * is_tested
    distance = (np.where(is_one_sided, change, abs(change)) * np.where(kinds == "rank", 2, 1)).clip(0, 1)
    dispersion, places = np.where(kinds == "rank", _RANK_DISPERSION, 1), np.nonzero(distance)
    old_rows, new_rows = (own / dispersion for own in _independent_rows(summaries, tally, count, mix))
    chance = np.ones_like(distance)
    chance[places] = p_values(*(own[places] for own in (before, after, old_rows, new_rows)))
    chance[-2, ~np.isin(kinds, _UNUSABLE)] = 1  # new tasks may well have means and shares of their own

    # Each column gets an equal part of the chance. If there are several strata, they share half of it.
    column, names = pd.factorize(columns)
    tests = len(names) * np.bincount(column, is_tested * rivals * (2 - is_one_sided))[column]
    strata = np.count_nonzero(tally.rows)
    shares = np.append(np.full(len(count) - 1, 2 * strata), 2) if strata > 1 else np.ones(len(count))
    return Comparison(before, after, distance, chance * np.outer(shares, tests))
