"""The graph of nearest rows: smoothing over it, and how well classes follow it. In neither paper."""

from typing import TypeAlias

import numpy as np
import scipy.sparse

Graph: TypeAlias = scipy.sparse.csr_array


def neighbour_graph(x: np.ndarray, neighbours: int = 5) -> Graph:
    """A random walk over each row's nearest others, in which mutual neighbours count most."""
    x = x - x.mean(0)
    count, squares = min(neighbours, len(x) - 1), (x * x).sum(1)
    if count < 1:
        return Graph(np.ones((1, 1)))
    nearest = []
    for rows in np.array_split(np.arange(len(x)), 1 + len(x) // 1000):
        distances = squares[None] - 2 * x[rows] @ x.T
        distances[np.arange(len(rows)), rows] = np.inf
        nearest.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    columns = np.concatenate(nearest).ravel()
    edges = Graph(
        (np.ones(len(columns), np.float32), columns, np.arange(0, len(columns) + 1, count)), (len(x), len(x))
    )
    edges = edges.multiply(edges.T) + 0.05 * (edges + edges.T)
    return Graph(edges.multiply(1 / edges.sum(1)[:, None]))


def smoothed(graph: Graph, direct: np.ndarray, share: float) -> np.ndarray:
    """Each row takes that `share` of its probabilities from its neighbours, and they from theirs."""
    probabilities = direct
    for _ in range(8):
        probabilities = share * (graph @ probabilities) + (1 - share) * direct
    return probabilities


def variety(classes: np.ndarray) -> float:
    """The chance that two rows have different classes."""
    return float(1 - np.sum((np.bincount(classes) / len(classes)) ** 2))


def agreement(graph: Graph, classes: np.ndarray) -> np.ndarray:
    """How far each row's neighbours share its class: 0 is chance and 100 always, as in Cohen's kappa.

    Without that correction, predicting one class more often would pass for agreement.
    """
    edges, differ = graph.tocoo(), variety(classes)
    same = np.bincount(edges.row, edges.data * (classes[edges.row] == classes[edges.col]), len(classes))
    return 100 * (same - (1 - differ)) / (differ or np.inf)


def sure_gain(graph: Graph, before: np.ndarray, after: np.ndarray, errors: float = 1.0) -> float:
    """The rise in agreement, less that many standard `errors`. Merging most classes earns nothing."""
    gains = agreement(graph, after) - agreement(graph, before)
    gain = min(gains.mean(), 0) if variety(after) < 0.4 * variety(before) else gains.mean()
    return float(gain - errors * gains.std() / np.sqrt(len(gains)))
