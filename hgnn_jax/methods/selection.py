"""Choosing among adapted models without target labels. In neither paper.

A model that suits the target gives neighbouring target rows the same class. But pseudo-labelling
smooths over neighbours whether or not that is right, so it is first tried on the source, where the
labels are known, and is trusted only as far as it deserves there.
"""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from hgnn_jax.methods.neighbours import agreement, neighbour_graph, sure_gain
from hgnn_jax.methods.pseudo_labels import pseudo_labels

_AGREEMENT = "neighbours agree beyond chance"
# Chosen on the development sets of docs/defaults.md.
_MARGIN = 0.5  # points by which a candidate must lead
_LEAST_CLUSTERED = 0.1  # below this, classes hardly follow neighbours, and agreement says nothing
_TRIAL_ROWS = 2000  # of the source, for the trial
_FEWEST_HELD_OUT = 10  # with fewer rows to score on, there is no trial


class Trust(NamedTuple):
    weight: float = 1.0  # of a gain in agreement
    loss: float = 0.0  # in points of accuracy


class Choice(NamedTuple):
    method: str
    reason: str
    scores: dict[str, dict[str, float]]  # by candidate


def pseudo_label_trust(source: np.ndarray, labels: np.ndarray) -> Trust:
    """How far the source's classes are clusters, and what pseudo-labelling loses on half of its rows."""
    rows = np.random.default_rng(0).permutation(len(source))[:_TRIAL_ROWS]
    labelled, held = np.array_split(rows, 2)
    if len(held) < _FEWEST_HELD_OUT or len(set(labels[labelled])) < 2:
        return Trust()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of slow convergence, and of few rows per class
        plain = max(
            model.fit(source[labelled], labels[labelled]).score(source[held], labels[held])
            for model in (LogisticRegression(), KNeighborsClassifier(weights="distance"))
        )
    own = (pseudo_labels(source[labelled], labels[labelled], source[held]) == labels[held]).mean()
    clustered = agreement(neighbour_graph(source[rows]), labels[rows]).mean() / 100
    weight = float(clustered) if clustered > _LEAST_CLUSTERED else 0.0
    return Trust(weight, loss=max(0.0, 100 * float(plain - own)))


def choose(predicted: Mapping[str, np.ndarray], target: np.ndarray, trusts: Mapping[str, Trust]) -> Choice:
    """Picks from each candidate's `predicted` classes for the rows `target`. The first is the fallback."""
    graph, fallback, scores = neighbour_graph(target), next(iter(predicted)), {}
    for name, classes in predicted.items():
        trust = trusts.get(name, Trust())
        lead = trust.weight * sure_gain(graph, predicted[fallback], classes) - trust.loss - _MARGIN
        scores[name] = {
            _AGREEMENT: float(agreement(graph, classes).mean()),
            "weight of its gain": trust.weight,
            "loss on held-out source": trust.loss,
            "lead": 0.0 if name == fallback else lead,
        }
    best = max(scores, key=lambda name: scores[name]["lead"])
    reason = f"Chose {best}: no adapted model made neighbouring target rows agree by enough to trust it."
    if best != fallback:
        before, after = (scores[name][_AGREEMENT] for name in (fallback, best))
        reason = (
            f"Chose {best}: neighbouring target rows agree on their class by {after:.0f} (0 is chance, 100 "
            f"always), against {before:.0f} with {fallback}, which outweighs its doubt and any loss on "
            "held-out source rows."
        )
    return Choice(best, reason, scores)
