"""The graph of nearest rows: smoothing over it, and how well classes follow it."""

from typing import TypeAlias

import numpy as np
import scipy.sparse

from hgnn_jax.methods.adaptation.shift.algebra import nearest_others

Graph: TypeAlias = scipy.sparse.csr_array

# Chosen on the development sets of docs/adaptation.md.
_NEIGHBOURS = 5
_ONE_WAY_WEIGHT = 0.05  # of an edge that only one of its ends has, beside a mutual one's 1
_SMOOTHING_TURNS = 8
_LEAST_VARIETY_KEPT = 0.4  # below this share of the variety, the classes have collapsed
_SEARCHED = 10  # neighbours, however few are used: all graphs then share a compilation


def edges_to(nearest: np.ndarray, weights: np.ndarray | None = None) -> Graph:
    """An edge from each row to those in its row of `nearest`, with these `weights` or else 1."""
    rows, count = nearest.shape
    weights = np.ones(nearest.shape, np.float32) if weights is None else weights
    return Graph((weights.flatten(), nearest.flatten(), count * np.arange(rows + 1)), (rows, rows))


def neighbour_graph(x: np.ndarray, neighbours: int = _NEIGHBOURS) -> Graph:
    """A random walk over each row's nearest others, in which mutual neighbours count most."""
    if len(x) < 2:
        return Graph(np.ones((1, 1)))
    edges = edges_to(nearest_others(x, max(neighbours, _SEARCHED))[:, :neighbours])
    edges = edges.multiply(edges.T) + _ONE_WAY_WEIGHT * (edges + edges.T)
    return Graph(edges.multiply(1 / edges.sum(1)[:, None]))


def smoothed(graph: Graph, direct: np.ndarray, share: float) -> np.ndarray:
    """The probabilities after label propagation, in which each row takes `share` from its neighbours."""
    probabilities = direct
    for _ in range(_SMOOTHING_TURNS):
        probabilities = share * (graph @ probabilities) + (1 - share) * direct
    return probabilities


def variety(classes: np.ndarray) -> float:
    """The chance that two rows have different classes."""
    return float(1 - np.sum((np.bincount(classes) / len(classes)) ** 2))


def alike_share(graph: Graph, classes: np.ndarray) -> np.ndarray:
    """The share of each row's neighbours that have its class."""
    edges = graph.tocoo()
    return np.bincount(edges.row, edges.data * (classes[edges.row] == classes[edges.col]), len(classes))


def agreement(graph: Graph, classes: np.ndarray) -> np.ndarray:
    """How far each row's neighbours share its class: 0 is chance and 100 always, as in Cohen's kappa.

    Without that correction, predicting one class more often would pass for agreement.
    """
    differ = variety(classes)
    return 100 * (alike_share(graph, classes) - (1 - differ)) / (differ or np.inf)


def sure_gain(graph: Graph, before: np.ndarray, after: np.ndarray, errors: float = 1.0) -> float:
    """The rise in agreement, less that many standard `errors`. Merging most classes earns nothing."""
    gains = agreement(graph, after) - agreement(graph, before)
    collapsed = variety(after) < _LEAST_VARIETY_KEPT * variety(before)
    gain = min(gains.mean(), 0) if collapsed else gains.mean()
    return float(gain - errors * gains.std() / np.sqrt(len(gains)))
