"""Moving every domain's numbers onto common means and deviations, and whether that is called for.

The constants were chosen on the development tables of docs/adaptation.md.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import sklearn

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.adaptation.shift.algebra import nearest, sample
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.multitask.ridge import blend_weight
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.whitening import fit_whitening

# The sources' moments count as so many of a domain's own rows.
_MEAN_PRIOR_ROWS, _VARIANCE_PRIOR_ROWS = 5, 10
MOST_GAIN = 5  # either way, so that a column that hardly varies on one side is not blown up
_TINY = 1e-12

# The distance ratio.
_REFERENCE_ROWS, _QUERY_ROWS, _HELD_OUT_PART = 3000, 1000, 6
_AXES, _DAMPED_ABOVE = 128, 0.1
_FLOOR = 0.1  # of the rows' typical length; duplicates would make any target infinitely remote

# The trial on the sources.
_TRIAL_ROWS, _TRIAL_FOLDS, _TRIAL_TREES, _TRIAL_COLUMNS = 4000, 5, 30, 30

# From the evidence to a share: each rises from none at its first value to all at its second.
_CLOSER_WITH_ONE_SOURCE = (1.15, 4.0)  # the factor by which standardising lowers the distance ratio
_CLOSER_WITH_SEVERAL = (2.5, 4.0)
_FAR = (1.3, 2.3)  # the distance ratio from which the sources' verdict applies to the target
_MOST_BY_TRIAL = 0.8


class Moments(Part, saved_as="moments"):
    """Each domain's rows become `gain * x + offset`."""

    gain: np.ndarray  # [domains, columns]
    offset: np.ndarray

    @classmethod
    def unchanged(cls, problem: Problem) -> Self:
        shape = problem.groups, problem.columns
        return cls(np.ones(shape, np.float32), np.zeros(shape, np.float32))

    @classmethod
    def standardising(cls, problem: Problem) -> Self:
        """The map of each domain onto all the sources' moments. Indicators, the time and one source stay."""
        x, source = problem.x, problem.x[~problem.in_target]
        mean, variance = source.mean(0, float), source.var(0, float) + _TINY
        is_number = ((x != x.min(0)) & (x != x.max(0))).any(0)
        is_number &= np.arange(problem.columns) != problem.time_column
        moments = cls.unchanged(problem)
        for domain, rows in enumerate(problem.members()):
            count, own = len(rows), x[rows]
            own_mean = mean + (own.mean(0, float) - mean) * count / (count + _MEAN_PRIOR_ROWS)
            own_variance = variance + (own.var(0, float) - variance) * count / (count + _VARIANCE_PRIOR_ROWS)
            gain = np.sqrt(variance / own_variance).clip(1 / MOST_GAIN, MOST_GAIN)
            gain = np.ones_like(gain) if problem.scaled_by_row else gain
            moments.gain[domain, is_number] = gain[is_number]
            moments.offset[domain, is_number] = (mean - gain * own_mean)[is_number]
        return moments

    def apply(self, x: AnyArray, group: AnyArray) -> AnyArray:
        xp = x.__array_namespace__()
        return xp.asarray(self.gain)[group] * x + xp.asarray(self.offset)[group]

    def moved(self, problem: Problem) -> Problem:
        return dataclasses.replace(problem, x=self.apply(problem.x, problem.group))


def distance_ratio(problem: Problem) -> float:
    """How many times further the target's rows are from their nearest source rows than held-out ones are."""
    source = np.random.default_rng(0).permutation(np.flatnonzero(~problem.in_target))[:_REFERENCE_ROWS]
    held, reference = np.split(problem.x[source], [len(source) // _HELD_OUT_PART])
    if not len(held):
        return 1.0
    whitening = fit_whitening(reference - reference.mean(0), _AXES, _DAMPED_ABOVE)
    reference = whitening.apply(reference)
    floor = _FLOOR * np.sqrt(reference.var(0).sum()) + _TINY

    def distance(rows: np.ndarray) -> float:
        rows = whitening.apply(rows)
        return floor + np.linalg.norm(rows - reference[nearest(rows, reference, 1)[:, 0]], axis=1).mean()

    target = problem.x[sample(np.flatnonzero(problem.in_target), _QUERY_ROWS)]
    return max(1.0, float(distance(target) / distance(held)))


def _by_trial(problem: Problem, moved: Problem) -> float:
    """The share for standardised rows that is best when quick trees predict each source from the others."""
    rows = sample(np.flatnonzero(~problem.in_target), _TRIAL_ROWS)
    y, outputs = problem.y[rows], problem.target.outputs
    truth = np.eye(outputs)[y] if isinstance(problem.target, Classes) else y
    if not np.ptp(problem.group[rows]):
        return 0.0
    splits = Folds("tasks", tasks=problem.group[rows]).splits(_TRIAL_FOLDS)
    trees = sklearn.ensemble.ExtraTreesRegressor(
        _TRIAL_TREES,
        min_samples_leaf=max(3, outputs // 4),  # each leaf holds a number for every class
        max_features=int(np.clip(problem.columns // 3, 1, _TRIAL_COLUMNS)),
        random_state=0,
    )
    answers = np.zeros((2, *truth.shape))
    for own, x in zip(answers, (moved.x[rows], problem.x[rows]), strict=True):
        for kept, held in splits:
            own[held] = trees.fit(x[kept], truth[kept]).predict(x[held])
    return blend_weight(answers[0].ravel(), answers[1].ravel(), truth.ravel())


class Evidence(NamedTuple):
    """Evidence on whether a target's numbers differ because it measures differently, or is different."""

    before: float  # its distance ratio
    after: float  # the same once standardised
    trial: float | None  # None with one source

    @classmethod
    def of(cls, problem: Problem, moved: Problem) -> Self:
        trial = _by_trial(problem, moved) if problem.groups > 2 else None
        return cls(distance_ratio(problem), distance_ratio(moved), trial)

    def share(self) -> float:
        """The standardised model's share of the mixture."""
        closer = _CLOSER_WITH_ONE_SOURCE if self.trial is None else _CLOSER_WITH_SEVERAL
        by_distance = np.interp(np.log(self.before / self.after), np.log(closer), [0, 1])
        by_trial = _MOST_BY_TRIAL * (self.trial or 0) * np.interp(self.before, _FAR, [0, 1])
        return float(max(by_distance, by_trial))
