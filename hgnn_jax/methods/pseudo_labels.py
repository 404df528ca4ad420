"""Pseudo-labels for the target, and with them its class shares. In neither paper.

Two opinions are added, each smoothed over the target's nearest neighbours. One centres each domain, and
in rounds fits a linear discriminant to the source and the most confident target rows. The other is kernel
ridge, as a rule uncentred: it holds where classes are not single clusters, or where the domains' means
differ because their class shares do. Both run on the host in NumPy.

The constants were chosen on the development sets of docs/defaults.md.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from hgnn_jax.methods.neighbours import neighbour_graph, smoothed, sure_gain

# The discriminant's opinion.
_ROUNDS = 8  # each trusts another eighth of the target
_TEMPERATURE = 0.1  # of the cosines to the class centres
_SHARE_POWER = 0.5  # to which the estimated class shares enter
_LEAST_SHARE = 1e-4
_CENTRE_TURNS = 3  # of soft k-means, from the source's class centres to the target's own
_CENTRE_ANCHOR_ROWS = 2  # the weight, in rows, that holds each near the source's
_DISCRIMINANT_SMOOTHING = 0.7  # the share of a row's probabilities that its neighbours give

# The kernel's opinion.
_KERNEL_ROWS = 3000  # the most source rows: the solve is cubic
_KERNEL_PENALTY = 0.3
_KERNEL_SHARPNESS = 8.0  # turns its scores into logits
_KERNEL_SMOOTHING = 0.6
_KERNEL_WEIGHT = 2.0  # beside the discriminant's 1
_ERRORS_TO_CENTRE = 2  # standard errors by which centring must raise the neighbours' agreement
_BLOCK_ROWS = 1000


class _View(NamedTuple):
    """One setting of the discriminant."""

    components: int
    neighbours: int
    shrinkage: float  # of the within-class covariance, relative to its mean variance
    own_centres: float  # how far the class centres move to the target's own


# Their mean is steadier than any one of them.
_VIEWS = (
    _View(components=384, neighbours=5, shrinkage=0.3, own_centres=0.4),
    _View(components=256, neighbours=3, shrinkage=0.1, own_centres=0.25),
    _View(components=128, neighbours=10, shrinkage=0.1, own_centres=0.25),
)
COMPONENTS = max(view.components for view in _VIEWS)


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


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


def _target_centres(target: np.ndarray, source_centres: np.ndarray) -> np.ndarray:
    centres = source_centres
    for _ in range(_CENTRE_TURNS):
        members = softmax(target @ centres.T / _TEMPERATURE, axis=1)
        centres = _unit(members.T @ target + _CENTRE_ANCHOR_ROWS * source_centres)
    return centres


def _log_shares(probabilities: np.ndarray) -> np.ndarray:
    """Classes that few rows choose lose ground, which empties those that the target lacks.

    Those above the typical share gain none, or they would swallow their neighbours.
    """
    shares = np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1]) / len(probabilities)
    typical = shares @ shares
    return np.log(np.minimum(shares, typical) + _LEAST_SHARE)


def _most_confident(probabilities: np.ndarray, share: float) -> np.ndarray:
    """One-hot rows for that `share` of each predicted class, and zero rows for the rest."""
    predicted, members = probabilities.argmax(1), np.zeros_like(probabilities)
    for k in np.unique(predicted):
        rows = np.flatnonzero(predicted == k)
        members[rows[np.argsort(-probabilities[rows, k], kind="stable")][: int(share * len(rows))], k] = 1
    return members


def _discriminant_opinion(
    source: np.ndarray, one_hot: np.ndarray, target: np.ndarray, view: _View
) -> np.ndarray:
    source, target = (_unit((side - side.mean(0))[:, : view.components]) for side in (source, target))
    x, graph = np.concatenate([source, target]), neighbour_graph(target, view.neighbours)
    classes = one_hot.shape[1]
    trusted, log_shares = np.zeros((len(target), classes), x.dtype), np.zeros(classes, x.dtype)
    for turn in range(_ROUNDS + 1):
        origin, projection = _discriminant(x, np.concatenate([one_hot, trusted]), view.shrinkage)
        source_points, target_points = np.split(_unit((x - origin) @ projection), [len(source)])
        centres = _unit(one_hot.T @ source_points)
        centres += view.own_centres * (_target_centres(target_points, centres) - centres)
        direct = softmax(target_points @ centres.T / _TEMPERATURE + _SHARE_POWER * log_shares, axis=1)
        probabilities = smoothed(graph, direct, _DISCRIMINANT_SMOOTHING)
        log_shares = _log_shares(probabilities).astype(x.dtype)
        trusted = _most_confident(probabilities, (turn + 1) / _ROUNDS).astype(x.dtype)
    return probabilities


def _kernel_scores(source: np.ndarray, one_hot: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Ridge regression on the `one_hot` labels with a Gaussian kernel, for the `target` rows."""
    rows = np.random.default_rng(0).permutation(len(source))[:_KERNEL_ROWS]
    source, one_hot = source[rows], one_hot[rows]
    distances = euclidean_distances(source, squared=True)
    width, shares = distances.mean() + 1e-12, one_hot.mean(0)
    kernel = np.exp(-distances / width) + _KERNEL_PENALTY * np.eye(len(rows), dtype=source.dtype)
    weights = scipy.linalg.solve(kernel, one_hot - shares, assume_a="pos")
    blocks = np.array_split(target, 1 + len(target) // _BLOCK_ROWS)
    return shares + np.concatenate(
        [np.exp(-euclidean_distances(block, source, squared=True) / width) @ weights for block in blocks]
    )


def _kernel_opinion(source: np.ndarray, one_hot: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Moves the target onto the source's mean only if its neighbours then clearly agree better."""
    both = np.concatenate([target, target - target.mean(0) + source.mean(0)])
    still, moved = np.split(_kernel_scores(source, one_hot, both), 2)
    graph = neighbour_graph(target)
    centring_helps = sure_gain(graph, still.argmax(1), moved.argmax(1), errors=_ERRORS_TO_CENTRE) > 0
    scores = moved if centring_helps else still
    return smoothed(graph, softmax(_KERNEL_SHARPNESS * scores, axis=1), _KERNEL_SMOOTHING)


def pseudo_labels(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A class for each target row. Both sides come from `projection.principal_components`."""
    classes, codes = np.unique(labels, return_inverse=True)
    one_hot = np.eye(len(classes), dtype=source.dtype)[codes]
    by_discriminant = np.mean(
        [_discriminant_opinion(source, one_hot, target, view) for view in _VIEWS], axis=0
    )
    return classes[(by_discriminant + _KERNEL_WEIGHT * _kernel_opinion(source, one_hot, target)).argmax(1)]
