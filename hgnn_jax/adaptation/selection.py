"""Choosing among adapted models without target labels. In neither paper.

A model that suits the target gives neighbouring target rows the same class. But pseudo-labelling
smooths over neighbours whether or not that is right, so it is first tried on the source, where the
labels are known, and whatever it loses there counts against it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.metrics.pairwise import euclidean_distances

from hgnn_jax.adaptation.pseudo_labels import neighbour_graph, pseudo_labels

_HANDICAP_WEIGHT = 1.5
_MARGIN = 1.0  # points by which a candidate must lead, beyond its standard error
_TRIAL_ROWS = 2000


class Choice(NamedTuple):
    method: str
    reason: str
    scores: dict[str, dict[str, float]]  # by candidate, in points


def pseudo_label_handicap(source: np.ndarray, labels: np.ndarray) -> float:
    """The points of accuracy that pseudo-labelling gives up to kernel ridge on half of the source."""
    old, new = np.array_split(np.random.default_rng(0).permutation(len(source))[:_TRIAL_ROWS], 2)
    if len(new) < 10 or len(set(labels[old])) < 2:
        return 0.0
    distances = euclidean_distances(source[np.r_[old, new]], source[old], squared=True)
    kernel = np.exp(-distances / (distances.mean() + 1e-12))
    targets = np.eye(labels.max() + 1)[labels[old]]
    weights = scipy.linalg.solve(kernel[: len(old)] + 0.3 * np.eye(len(old)), targets, assume_a="pos")
    flexible = (kernel[len(old) :] @ weights).argmax(1) == labels[new]
    smoothed = pseudo_labels(source[old], labels[old], source[new]) == labels[new]
    return max(0.0, 100 * float(flexible.mean() - smoothed.mean()))


def choose(predicted: Mapping[str, np.ndarray], target: np.ndarray, handicaps: Mapping[str, float]) -> Choice:
    """Picks from each candidate's `predicted` classes for the rows `target`. The first is the fallback."""
    graph, fallback = neighbour_graph(target).tocoo(), next(iter(predicted))
    agreement = {
        name: 100 * np.bincount(graph.row, graph.data * (y[graph.row] == y[graph.col]), len(target))
        for name, y in predicted.items()
    }
    scores = {}
    for name, values in agreement.items():
        gains, handicap = values - agreement[fallback], handicaps.get(name, 0.0)
        doubt = 0.0 if name == fallback else _MARGIN + gains.std() / np.sqrt(len(gains))
        # Calling nearly everything one class agrees perfectly, and must earn nothing.
        collapsed = _variety(predicted[name]) < 0.4 * _variety(predicted[fallback])
        lead = min(gains.mean(), 0) if collapsed else gains.mean()
        scores[name] = {
            "neighbours agree": float(values.mean()),
            "loss on held-out source": handicap,
            "lead": float(lead - _HANDICAP_WEIGHT * handicap - doubt),
        }
    best = max(scores, key=lambda name: scores[name]["lead"])
    reason = f"Chose {best}: no adapted model made neighbouring target rows agree by enough to trust it."
    if best != fallback:
        before, after = (scores[name]["neighbours agree"] for name in (fallback, best))
        reason = (
            f"Chose {best}: neighbouring target rows get the same class {after:.0f}% of the time, against "
            f"{before:.0f}% with {fallback}, which outweighs its doubt and any loss on held-out source rows."
        )
    return Choice(best, reason, scores)


def _variety(predicted: np.ndarray) -> float:
    """The chance that two rows get different classes."""
    return float(1 - np.sum((np.bincount(predicted) / len(predicted)) ** 2))
