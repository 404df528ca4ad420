"""95% intervals for a difference between two models, and for one model's score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from hgnn_jax.evaluation.metrics import RMSE, Metric
from hgnn_jax.evaluation.outcomes import Outcomes, Truth

_QUANTILE = 0.975
_SKEW = 2  # losses are skewed, which a few clusters hide. Chosen on the tables of `experiments.verdicts`


class Gain(NamedTuple):
    """A difference in a metric with its 95% margin; positive if the first model is the better."""

    value: float
    margin: float  # infinite if nothing can be said

    @property
    def is_better(self) -> bool:
        return self.value > self.margin

    @property
    def is_worse(self) -> bool:
        return self.value < -self.margin


class Comparison(NamedTuple):
    metric: Metric
    truths: Sequence[Truth]
    cluster: np.ndarray  # of each row of the data: rows that may err together share one
    overlapping: bool = False  # the splits are repeats on the same rows

    def score(self, outcomes: Outcomes) -> float:
        return self.metric(outcomes, self.truths)

    def best(self, outcomes: dict[str, Outcomes]) -> str:
        sign = 1 if self.metric.higher_is_better else -1
        return max(outcomes, key=lambda name: sign * self.score(outcomes[name]))

    def gain(self, ours: Outcomes, theirs: Outcomes) -> Gain:
        """The gain of `ours` over `theirs`, which are outcomes for the same rows in the same order.

        Which rows were drawn matters, and a jackknife over the clusters measures that: a row that several
        splits held out counts once. How training went matters too, and the splits' spread measures that.
        """
        sign = 1 if self.metric.higher_is_better else -1

        def on(chosen: np.ndarray) -> float:
            return sign * (self.score(ours.take(chosen)) - self.score(theirs.take(chosen)))

        value = on(np.ones(len(ours.row), bool))
        cluster, splits = self.cluster[ours.row], np.unique(ours.split)
        if (clusters := len(np.unique(cluster))) < 2:
            return Gain(value, np.inf)
        # Six rows on which two models agree do not prove them equal: allow for one more on which they differ.
        one_row = 100 / ours.distinct_rows() if self.metric.is_percent else 0
        variances, freedoms = [_jackknife(on, cluster) * (1 + _SKEW / clusters) + one_row**2], [clusters - 1]
        if self.overlapping and len(splits) > 1:
            variances.append(
                float(np.var([on(ours.split == split) for split in splits], ddof=1)) / len(splits)
            )
            freedoms.append(len(splits) - 1)
        if not (variance := sum(variances)):
            return Gain(value, 0.0)
        freedom = 1 / np.sum((np.array(variances) / variance) ** 2 / freedoms)  # Satterthwaite's
        return Gain(value, float(scipy.stats.t.ppf(_QUANTILE, freedom) * variance**0.5))


def _jackknife(statistic: Callable[[np.ndarray], float], cluster: np.ndarray) -> float:
    """The variance of a statistic, which takes a mask of the entries."""
    without = [statistic(cluster != each) for each in np.unique(cluster)]
    return float((len(without) - 1) * np.var(without))


def accuracy_range(outcomes: Outcomes) -> tuple[float, float]:
    """Wilson's interval, in percent, which holds for a handful of rows too."""
    test = scipy.stats.binomtest(int((outcomes.truth == outcomes.predicted).sum()), len(outcomes.row))
    low, high = test.proportion_ci(method="wilson")
    return 100 * low, 100 * high


def rmse_range(outcomes: Outcomes, truth: Truth) -> tuple[float, float]:
    """The RMSE's 95% interval, by the chi-squared law, with fewer degrees of freedom for heavy tails."""
    squares, rmse = (outcomes.predicted - outcomes.truth) ** 2, RMSE(outcomes, [truth])
    freedom = (
        len(squares) * min(1, 2 * squares.mean() ** 2 / squares.var()) if squares.var() else len(squares)
    )
    low, high = rmse * np.sqrt(freedom / scipy.stats.chi2.ppf([_QUANTILE, 1 - _QUANTILE], freedom))
    return float(low), float(high)
