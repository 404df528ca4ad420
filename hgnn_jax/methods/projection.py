"""A sample of both sides on their principal components, which pseudo-labelling and `auto`'s choice share."""

import functools

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.pseudo_labels import COMPONENTS, pseudo_labels

MAX_ROWS = 20_000  # from each side: the neighbour search is quadratic


def principal_components(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sides, less the source's mean, on the leading axes of their variation within each side."""
    x = np.concatenate([source - source.mean(0), target - target.mean(0)])
    axes = randomized_svd(x, min(COMPONENTS, *x.shape), n_iter=2, random_state=0)[2].T
    x = x @ axes
    return x[: len(source)], x[len(source) :] + (target.mean(0) - source.mean(0)) @ axes


def _sample(rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:MAX_ROWS])


class Projection:
    """With `each_source_centred`, several sources are first moved onto their common mean."""

    def __init__(self, problem: Problem, each_source_centred: bool):
        source_rows, target_rows = np.flatnonzero(~problem.in_target), np.flatnonzero(problem.in_target)
        source_rows = source_rows[_sample(len(source_rows))]
        self._target_size = len(target_rows)
        self.target_sample = _sample(len(target_rows))  # indices among the target's rows
        self.source_labels = problem.y[source_rows]
        source, domains = problem.x[source_rows], problem.group[source_rows]
        if each_source_centred:
            centre = source.mean(0)
            for domain in np.unique(domains):
                source[domains == domain] += centre - source[domains == domain].mean(0)
        self.source, self.target = principal_components(source, problem.x[target_rows[self.target_sample]])

    @functools.cached_property
    def pseudo_labels(self) -> np.ndarray:
        """A class for each of the target's rows, or -1 for one outside the sample."""
        guessed = np.full(self._target_size, -1)
        guessed[self.target_sample] = pseudo_labels(self.source, self.source_labels, self.target)
        return guessed
