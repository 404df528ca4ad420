"""Which rows to label next: the centres of k-means weighted by doubt, after CLUE (Prabhu et al., 2021).

CLUE clusters a network's features. The inputs' principal components did better, and every model has them.
"""

from typing import Self

import numpy as np
import scipy.spatial
import sklearn
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.core.parts import Part
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.methods.adaptation.shift.algebra import sample

_COMPONENTS = 32
_MOST_ROWS = 20_000  # that are clustered, unless more are asked for
_LEAST_DOUBT = 1e-6  # so that a model that is sure of every row still spreads its suggestions
_SKETCH_COLUMNS, _SAME_WITHIN = 8, 1e-3


def _sketches(x: np.ndarray) -> np.ndarray:
    directions = np.random.RandomState(0).standard_normal(
        (x.shape[1], _SKETCH_COLUMNS)
    )  # a stream that is frozen
    return x @ directions.astype(np.float32)


class KnownRows(Part, saved_as="known_rows"):
    """Recognises some rows by a few random projections, which unlike digests survive rounding."""

    sketches: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        return cls(_sketches(x))

    def among(self, x: np.ndarray) -> np.ndarray:
        """A mask of the known rows."""
        return scipy.spatial.KDTree(self.sketches).query(_sketches(x))[0] < _SAME_WITHIN


def candidates(x: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """The positions of the rows that are worth a label: the first of each distinct one that has none."""
    first = np.sort(np.unique(_sketches(x), axis=0, return_index=True)[1])
    return first[~is_labelled[first]]


def suggested_rows(
    x: np.ndarray, doubt: np.ndarray, is_labelled: np.ndarray, count: int, are_features: bool, seed: int
) -> np.ndarray:
    """The positions of so many `candidates`, the one that stands for the most `doubt` first."""
    rows = sample(candidates(x, is_labelled), max(_MOST_ROWS, count))
    if count >= len(rows):
        return rows[np.argsort(-doubt[rows], kind="stable")]
    centre, weights = x[rows].mean(0), doubt[rows] + _LEAST_DOUBT
    with limited_threads(1, "openmp"):  # or its sums, and so the rows, would depend on the threads
        axes = randomized_svd(x[rows] - centre, min(_COMPONENTS, len(rows), x.shape[1]), random_state=0)[2]
        places = (x - centre) @ axes.T
        places = normalize(places) if are_features else places
        if is_labelled.any():  # less is to be learnt beside a labelled row
            squares = scipy.spatial.KDTree(places[is_labelled]).query(places[rows])[0] ** 2 + _LEAST_DOUBT
            weights *= np.minimum(squares / np.median(squares), 1)
        clusters = sklearn.cluster.KMeans(count, n_init=1, random_state=seed).fit(
            places[rows], sample_weight=weights
        )
    chosen, is_free = [], np.ones(len(rows), bool)
    for k in np.argsort(-np.bincount(clusters.labels_, weights, count), kind="stable"):
        squares = ((places[rows] - clusters.cluster_centers_[k]) ** 2).sum(1)
        chosen.append(np.where(is_free, squares, np.inf).argmin())
        is_free[chosen[-1]] = False
    return rows[chosen]
