"""Pseudo-labels for the target, and with them its class shares. In neither paper.

Two opinions are added, each smoothed over the target's nearest neighbours. The bold one centres each
domain, and in rounds fits a linear discriminant to the source and the most confident target rows. The
cautious one is kernel ridge, as a rule uncentred: it holds where classes are not single clusters,
or where the domains' means differ because their class shares do. Both run on the host in NumPy.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.adaptation.neighbours import neighbour_graph, smoothed, sure_gain

_COMPONENTS = 384
_ROUNDS = 8
_TEMPERATURE = 0.1
_PRIOR = 0.5  # the power to which the estimated class shares enter
_KERNEL_ROWS, _KERNEL_SHARPNESS, _KERNEL_WEIGHT = 3000, 8.0, 2.0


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
    """Both sides, less the source's mean, on the leading axes of their variation within each side."""
    x = np.concatenate([source - source.mean(0), target - target.mean(0)])
    axes = randomized_svd(x, min(_COMPONENTS, *x.shape), n_iter=2, random_state=0)[2].T
    x = x @ axes
    return x[: len(source)], x[len(source) :] + (target.mean(0) - source.mean(0)) @ axes


def _kernel_scores(source: np.ndarray, known: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Ridge regression on the one-hot labels `known` with a Gaussian kernel, for the `target` rows."""
    rows = np.random.default_rng(0).permutation(len(source))[:_KERNEL_ROWS]
    source, known = source[rows], known[rows]
    distances = euclidean_distances(source, squared=True)
    width, shares = distances.mean() + 1e-12, known.mean(0)
    kernel = np.exp(-distances / width) + 0.3 * np.eye(len(rows), dtype=source.dtype)
    weights = scipy.linalg.solve(kernel, known - shares, assume_a="pos")
    blocks = np.array_split(target, 1 + len(target) // 1000)
    return shares + np.concatenate(
        [np.exp(-euclidean_distances(block, source, squared=True) / width) @ weights for block in blocks]
    )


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


def _bold(source: np.ndarray, known: np.ndarray, target: np.ndarray, view: _View) -> np.ndarray:
    source, target = (unit((side - side.mean(0))[:, : view.components]) for side in (source, target))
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
        direct = softmax(z @ centres.T / _TEMPERATURE + _PRIOR * log_shares, axis=1)
        probabilities = smoothed(graph, direct, 0.7)
        # Classes that few rows choose lose ground, which empties those that the target lacks.
        # Those above the typical share gain none, or they would swallow their neighbours.
        shares = np.bincount(probabilities.argmax(1), minlength=len(centres)) / len(z)
        log_shares[:] = np.log(np.minimum(shares, shares @ shares) + 1e-4)
        chosen = _most_confident(probabilities, (turn + 1) / _ROUNDS).astype(x.dtype)
    return probabilities


def _cautious(source: np.ndarray, known: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Moves the target onto the source's mean only if its neighbours then clearly agree better."""
    both = np.concatenate([target, target - target.mean(0) + source.mean(0)])
    graph, (still, moved) = neighbour_graph(target), np.split(_kernel_scores(source, known, both), 2)
    scores = moved if sure_gain(graph, still.argmax(1), moved.argmax(1), errors=2) > 0 else still
    return smoothed(graph, softmax(_KERNEL_SHARPNESS * scores, axis=1), 0.6)


def pseudo_labels(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A class for each target row. Both sides come from `principal_components`."""
    classes, codes = np.unique(labels, return_inverse=True)
    known = np.eye(len(classes), dtype=source.dtype)[codes]
    bold = np.mean([_bold(source, known, target, view) for view in _VIEWS], axis=0)
    return classes[(bold + _KERNEL_WEIGHT * _cautious(source, known, target)).argmax(1)]
