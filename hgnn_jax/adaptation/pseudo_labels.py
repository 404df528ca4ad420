"""Pseudo-labels for the target, and with them its class shares. In neither paper.

Each round fits a linear discriminant to the source and to the target rows labelled most confidently
so far, classifies the target by the source's class centres, and smooths the result over the target's
nearest neighbours. It is a few small factorisations, so it runs on the host in NumPy.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.special import softmax
from sklearn.utils.extmath import randomized_svd

_COMPONENTS = 384
_ROUNDS = 4
_TEMPERATURE = 0.1
_SMOOTHING = 0.7
_PRIOR = 0.7  # the power to which the estimated class shares enter


class _View(NamedTuple):
    components: int
    neighbours: int
    shrinkage: float  # of the within-class covariance, relative to its mean variance
    own_centres: float  # how far the class centres move to the target's own


# Their mean is steadier than any one of them.
_VIEWS = (_View(384, 5, 0.3, 0.4), _View(256, 3, 0.1, 0.25), _View(128, 10, 0.1, 0.25))


def unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def principal_components(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sides in their joint leading components, each then centred on its own mean."""
    x = np.concatenate([source - source.mean(0), target - target.mean(0)])
    x = x @ randomized_svd(x, min(_COMPONENTS, *x.shape), n_iter=2, random_state=0)[2].T
    return x[: len(source)], x[len(source) :]


def neighbour_graph(x: np.ndarray, neighbours: int = 5) -> scipy.sparse.csr_array:
    """A random walk over each row's nearest others, in which mutual neighbours count most."""
    count, squares = min(neighbours, len(x) - 1), (x * x).sum(1)
    if count < 1:
        return scipy.sparse.csr_array(np.ones((1, 1)))
    nearest = []
    for rows in np.array_split(np.arange(len(x)), 1 + len(x) // 1000):
        distances = squares[None] - 2 * x[rows] @ x.T
        distances[np.arange(len(rows)), rows] = np.inf
        nearest.append(np.argpartition(distances, count - 1, axis=1)[:, :count])
    columns = np.concatenate(nearest).ravel()
    edges = scipy.sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, np.arange(0, len(columns) + 1, count)), (len(x), len(x))
    )
    edges = edges.multiply(edges.T) + 0.05 * (edges + edges.T)
    return scipy.sparse.csr_array(edges.multiply(1 / edges.sum(1)[:, None]))


def _discriminant(x: np.ndarray, members: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the projection of a shrunk linear discriminant. `members` is one-hot or zero."""
    counts = members.sum(0)
    means = members.T @ x / counts[:, None]
    used = x[members.any(1)]
    within = (used.T @ used - (means * counts[:, None]).T @ means) / len(used)
    within += (shrinkage * np.trace(within) / len(within) + 1e-5) * np.eye(len(within), dtype=x.dtype)
    lower, centre = scipy.linalg.cholesky(within, lower=True), means.mean(0)
    between = scipy.linalg.solve_triangular(lower, (means - centre).T, lower=True)
    axes = np.linalg.svd(between, full_matrices=False)[0][:, : len(means) - 1]
    return centre, scipy.linalg.solve_triangular(lower.T, axes)


def _most_confident(probabilities: np.ndarray, share: float) -> np.ndarray:
    """One-hot rows for that `share` of each predicted class, and zero rows for the rest."""
    predicted, members = probabilities.argmax(1), np.zeros_like(probabilities)
    for k in np.unique(predicted):
        rows = np.flatnonzero(predicted == k)
        members[rows[np.argsort(-probabilities[rows, k], kind="stable")][: int(share * len(rows))], k] = 1
    return members


def _label(source: np.ndarray, known: np.ndarray, target: np.ndarray, view: _View) -> np.ndarray:
    source, target = unit(source[:, : view.components]), unit(target[:, : view.components])
    x, graph = np.concatenate([source, target]), neighbour_graph(target, view.neighbours)
    chosen, log_shares = np.zeros((len(target), known.shape[1]), x.dtype), np.zeros(known.shape[1], x.dtype)
    for turn in range(_ROUNDS + 1):
        centre, projection = _discriminant(x, np.concatenate([known, chosen]), view.shrinkage)
        z = unit((x - centre) @ projection)
        centres, z = unit(known.T @ z[: len(source)]), z[len(source) :]
        own = centres
        for _ in range(3):
            own = unit(softmax(z @ own.T / _TEMPERATURE, axis=1).T @ z + 2 * centres)
        centres += view.own_centres * (own - centres)
        probabilities = direct = softmax(z @ centres.T / _TEMPERATURE + _PRIOR * log_shares, axis=1)
        for _ in range(8):
            probabilities = _SMOOTHING * (graph @ probabilities) + (1 - _SMOOTHING) * direct
        # Classes that few rows choose lose ground, which empties those that the target lacks.
        log_shares[:] = np.log(np.bincount(probabilities.argmax(1), minlength=len(centres)) / len(z) + 1e-4)
        chosen = _most_confident(probabilities, (turn + 1) / _ROUNDS).astype(x.dtype)
    return probabilities


def pseudo_labels(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A class for each target row. Both sides come from `principal_components`."""
    classes, codes = np.unique(labels, return_inverse=True)
    known = np.eye(len(classes), dtype=source.dtype)[codes]
    return classes[np.mean([_label(source, known, target, view) for view in _VIEWS], axis=0).argmax(1)]
