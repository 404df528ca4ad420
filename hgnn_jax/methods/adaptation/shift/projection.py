"""A sample of both sides on their principal components, which pseudo-labelling and `auto`'s choice share."""

import functools

import numpy as np
import scipy.stats
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.methods.adaptation.shift.pseudo_labels import (
    COMPONENTS,
    Guess,
    Prior,
    TargetRows,
    pseudo_labels,
)
from hgnn_jax.methods.adaptation.target_labels import cross_validated
from hgnn_jax.methods.class_names import NamePrior
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.problem import Problem

MAX_ROWS = 20_000  # from each side: the neighbour search is quadratic


def principal_components(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The source and the target, less the source's mean, on the leading axes of variation within them."""
    x = np.concatenate([source - source.mean(0), target - target.mean(0)])
    axes = randomized_svd(x, min(COMPONENTS, *x.shape), n_iter=2, random_state=0)[2].T
    x = x @ axes
    return x[: len(source)], x[len(source) :] + (target.mean(0) - source.mean(0)) @ axes


def _sample(first: np.ndarray) -> np.ndarray:
    """Indices of rows, as far as possible with all those in the mask `first`."""
    order = np.random.default_rng(0).permutation(len(first))
    return np.sort(order[np.argsort(~first[order], kind="stable")][:MAX_ROWS])


class Projection:
    """A sample of the source and the target, on their principal components.

    With `each_source_centred`, several sources are first moved onto their common mean.
    """

    def __init__(self, problem: Problem, each_source_centred: bool):
        source_rows, target_rows = np.flatnonzero(~problem.in_target), np.flatnonzero(problem.in_target)
        source_rows = source_rows[_sample(problem.labelled[source_rows])]
        self._given = np.where(problem.labelled, problem.y, -1)[target_rows]
        self.target_sample = _sample(self._given >= 0)  # indices among the target's rows
        self.labelled_target_rows = np.flatnonzero(
            self._given[self.target_sample] >= 0
        )  # indices in that sample
        self.target_labels = self._given[self.target_sample[self.labelled_target_rows]]
        self.source_labels = problem.y[source_rows]
        source, domains = problem.x[source_rows], problem.group[source_rows]
        if each_source_centred:
            centre = source.mean(0)
            for domain in np.unique(domains):
                source[domains == domain] += centre - source[domains == domain].mean(0)
        self.source, target = principal_components(source, problem.x[target_rows[self.target_sample]])
        self.target, self._prior = TargetRows(target), None
        if prior := NamePrior.fit(problem, problem.labelled):
            rows = problem.take(target_rows[self.target_sample])
            self._prior = Prior(outputs_of(prior, rows.x, rows.group), prior.is_trusted)

    def _guess_with(self, labelled_target_rows: np.ndarray | slice) -> Guess:
        given = np.full(len(self.target_sample), -1)
        given[self.labelled_target_rows[labelled_target_rows]] = self.target_labels[labelled_target_rows]
        return pseudo_labels(self.source, self.source_labels, self.target, given, self._prior)

    @functools.cached_property
    def guess(self) -> Guess:
        """The pseudo-labels of the sample."""
        return self._guess_with(slice(None))

    @functools.cached_property
    def _held_out(self) -> np.ndarray:
        def class_and_rank(kept: np.ndarray) -> np.ndarray:
            guess = self._guess_with(kept)
            ranks = (scipy.stats.rankdata(guess.margins) - 0.5) / len(guess.margins)
            return np.column_stack([guess.classes, ranks])[self.labelled_target_rows]

        return cross_validated(self.target_labels, class_and_rank).reshape(-1, 2)

    @property
    def held_out_guesses(self) -> np.ndarray:
        """Each labelled target row's pseudo-label when its own label is withheld."""
        return self._held_out[:, 0].astype(int)

    @property
    def held_out_ranks(self) -> np.ndarray:
        """For each of those, the share of the target whose pseudo-labels were less sure."""
        return self._held_out[:, 1]

    def pseudo_labels(self) -> np.ndarray:
        """A class for each of the target's rows, or -1 for an unlabelled one outside the sample."""
        guessed = self._given.copy()
        guessed[self.target_sample] = self.guess.classes
        return guessed
