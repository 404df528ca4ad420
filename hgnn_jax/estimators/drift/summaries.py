"""Sums over rows, by stratum: those of training, which a model keeps, and those of new rows."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hgnn_jax.core.parts import Part, static
from hgnn_jax.data.matrices import Sparse
from hgnn_jax.estimators.drift.observing import Cluster, Observed
from hgnn_jax.estimators.drift.scoring import Scorer, Statistic
from hgnn_jax.methods.effects import sums_by
from hgnn_jax.methods.folds import Folds

_FEWEST_ROWS = 20  # of a task with a stratum of its own
_FEWEST_SMALL_ROWS = 10  # of all other tasks together; a summary of fewer would be those rows
_FOLDS = 5
_LEAST_DEVIATIONS = 3  # by which a correlation must pass 0, or noise in it would blunt the test
_BUCKETS = 4096  # in which clusters are counted, so that memory does not grow with them
# Bounds on the cost, and on a saved model's size.
_MOST_CELLS, _MOST_ROWS, _MOST_ROWS_FOR_NEW_TASKS = 600_000, 50_000, 2000
_MOST_STRATA, _MOST_STRATUM_COLUMNS = 500, 20_000
_FEWEST_SAMPLED, _BLOCK_CELLS = 1000, 200_000


def _companions(counts: Sparse) -> np.ndarray:
    """For each row of these counts by bucket, how many others an average row shares its cluster with."""
    rows = counts.sum(1)
    pairs = (counts * counts).sum(1) - rows - rows * (rows - 1) / _BUCKETS
    return np.maximum(pairs, 0) / np.maximum(rows, 1)


class Tally(NamedTuple):
    """Sums over some rows. The parts of a file add up."""

    statistics: list[Statistic]
    rows: np.ndarray  # [strata]
    counts: np.ndarray  # [strata, statistics]: the rows that have a score
    total: np.ndarray
    clusters: dict[Cluster, Sparse]  # [strata, buckets]: rows

    @classmethod
    def of(
        cls, statistics: list[Statistic], scores: np.ndarray, seen: Observed, stratum: np.ndarray, strata: int
    ) -> Self:
        is_known = ~np.isnan(scores)
        count, total = (sums_by(stratum, own, strata) for own in (is_known, np.where(is_known, scores, 0)))
        clusters = {
            name: Sparse((np.ones(len(own)), (stratum, (own % _BUCKETS).astype(int))), (strata, _BUCKETS))
            for name, own in seen.clusters.items()
        }
        return cls(statistics, np.bincount(stratum, minlength=strata), count, total, clusters)

    def plus(self, other: "Tally") -> "Tally":
        clusters = {
            name: own + other.clusters[name] for name, own in self.clusters.items() if name in other.clusters
        }
        return Tally(
            self.statistics,
            self.rows + other.rows,
            self.counts + other.counts,
            self.total + other.total,
            clusters,
        )

    def companions(self) -> dict[Cluster, np.ndarray]:
        """Of an average row, in each stratum, and then in all of known tasks together.

        A task is a cluster only in the last two strata, which mix tasks.
        """
        found, mixes_tasks = {}, np.arange(len(self.rows)) >= len(self.rows) - 2
        for name, counts in self.clusters.items():
            counts = Sparse(counts * (mixes_tasks | (name != "task"))[:, None])
            together = Sparse(counts[:-1].sum(0)[None])
            share = together.sum() / max(self.rows[:-1].sum(), 1)
            found[name] = np.append(_companions(counts), share * _companions(together))
        return found


def _correlations(residuals: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each statistic, the correlation between two rows with one key; 0 unless it is clearly more."""
    codes, distinct = pd.factorize(keys)
    is_known, residuals = ~np.isnan(residuals), np.nan_to_num(residuals)
    sizes, sums = (sums_by(codes, own, len(distinct)) for own in (is_known, residuals))
    pairs, squares = np.maximum((sizes * (sizes - 1)).sum(0), 1), (residuals**2).sum(0)
    found = ((sums**2).sum(0) - squares) / pairs / (squares / np.maximum(sizes.sum(0), 1) + 1e-12)
    return np.where(found > _LEAST_DEVIATIONS * np.sqrt(2 / pairs), found.clip(max=1), 0)


def _at_least_the_columns(correlations: np.ndarray, statistics: list[Statistic]) -> np.ndarray:
    """Each one, or that of its column's first statistic if larger: rare values show too little of it."""
    keys = [(each.column, each.kind == "gap") for each in statistics]
    return np.maximum(
        correlations, pd.Series(correlations).groupby(pd.factorize(pd.Series(keys))[0]).transform("first")
    )


def _with_tasks(seen: Observed, tasks: np.ndarray) -> Observed:
    return seen._replace(clusters={**seen.clusters, "task": pd.util.hash_array(tasks)})


def _width(seen: Observed) -> int:
    return 1 + max(len(seen.measures), len(seen.gaps)) + 4 * len(seen.categories)


class Summaries(Part, saved_as="drift_summaries"):
    """The training rows, by stratum: each large task; then the small tasks; then all rows, for new tasks."""

    scorer: Scorer
    stratum: np.ndarray  # [tasks + 1]
    counts: np.ndarray  # [strata, statistics]
    mean: np.ndarray
    companions: dict[Cluster, np.ndarray]  # as from `Tally.companions`
    correlations: dict[Cluster, np.ndarray]  # [statistics]
    by_column: bool = static(default=True)  # or the rows were observed as features

    @classmethod
    def fit(cls, seen: Observed, group: np.ndarray, folds: Folds) -> Self:
        most = np.clip(_MOST_CELLS // _width(seen), _FEWEST_SAMPLED, _MOST_ROWS)
        sample = np.random.default_rng(0).permutation(len(group))[:most]
        sizes = np.bincount(group[sample], minlength=group.max() + 1)
        large = np.argsort(-sizes, kind="stable")[: min(_MOST_STRATA, _MOST_STRATUM_COLUMNS // _width(seen))]
        large = large[sizes[large] >= _FEWEST_ROWS]
        small, strata = len(large), len(large) + 2
        of_task = np.append(np.full(len(sizes), small), small + 1).astype(np.int32)
        of_task[large] = np.arange(len(large))
        # A new row of a known task is like one of training whose task has another row.
        own, for_new_tasks = sample[np.bincount(group)[group[sample]] > 1], sample[:_MOST_ROWS_FOR_NEW_TASKS]
        if (is_small := of_task[group[own]] == small).sum() < _FEWEST_SMALL_ROWS:
            own = own[~is_small]
        rows, is_copy = np.append(own, for_new_tasks), np.arange(len(own) + len(for_new_tasks)) >= len(own)
        stratum = np.where(is_copy, small + 1, of_task[group[rows]])
        seen = _with_tasks(seen, group).take(rows)
        scorer = Scorer.fit(seen, stratum, strata)
        statistics = scorer.statistics(seen)
        scores = np.vstack(
            [
                scorer.training_scores(seen.take(part), stratum[part], way.deal(_FOLDS, group)[rows[part]])
                for part, way in ((~is_copy, folds), (is_copy, folds.for_new_task(group)))
                if part.any()
            ]
        )
        tally = Tally.of(statistics, scores, seen, stratum, strata)
        mean = tally.total / np.maximum(tally.counts, 1)
        residuals, correlations = scores - mean[stratum], {}
        for name, keys in seen.clusters.items():
            used = is_copy if name == "task" or not len(own) else ~is_copy
            correlations[name] = np.asarray(
                _at_least_the_columns(_correlations(residuals[used], keys[used]), statistics)
            )
        return cls(scorer, of_task, tally.counts.astype(np.int32), mean, tally.companions(), correlations)

    def tally(self, seen: Observed, group: np.ndarray, names: np.ndarray | None = None) -> Tally:
        """The sums over these new rows. Their tasks' `names` tell the new tasks apart."""
        keys, is_new = group.astype(np.uint64), group == len(self.stratum) - 1
        if names is not None:
            keys[is_new] = pd.util.hash_array(names[is_new].astype(str).astype(object))
        seen = _with_tasks(seen, keys)
        statistics, found = self.scorer.statistics(seen), None
        step = 1 + _BLOCK_CELLS // _width(seen)
        for first in range(0, len(group), step):
            block, stratum = seen.take(slice(first, first + step)), self.stratum[group[first : first + step]]
            own = Tally.of(statistics, self.scorer.scores(block, stratum), block, stratum, len(self.counts))
            found = own if found is None else found.plus(own)
        assert found is not None
        return found
