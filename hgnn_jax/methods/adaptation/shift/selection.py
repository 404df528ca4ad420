"""Choosing among adapted models, with few target labels or none. In neither paper.

A model that suits the target gives neighbouring target rows the same class. But pseudo-labelling
smooths over neighbours whether or not that is right, so it is first tried on the source, where the
labels are known, and is trusted only as far as it deserves there.
"""

import functools
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import sklearn

from hgnn_jax.methods.adaptation.shift.algebra import sample
from hgnn_jax.methods.adaptation.shift.calibration import accuracy_offset, apparent_accuracy
from hgnn_jax.methods.adaptation.shift.neighbours import Graph, agreement, neighbour_graph, sure_gain
from hgnn_jax.methods.adaptation.shift.projection import Projection
from hgnn_jax.methods.adaptation.shift.pseudo_labels import TargetRows, pseudo_labels
from hgnn_jax.methods.adaptation.target_labels import cross_validated, target_label_weight

_AGREEMENT, _ACCURACY = "neighbours agree beyond chance", "cross-validated accuracy"
# Chosen on the development sets of docs/adaptation.md.
_MARGIN = 0.5  # points by which a candidate must lead
_LEAST_CLUSTERED = 0.1  # below this, classes hardly follow neighbours, and agreement says nothing
_TRIAL_ROWS = 2000  # of the source, for the trial
_FEWEST_HELD_OUT = 10  # with fewer rows to score on, there is no trial
_VOTERS = 5
_LEAD_ROWS = 100  # a lead without labels counts as so many labelled target rows


class Trust(NamedTuple):
    weight: float = 1.0  # of a gain in agreement
    loss: float = 0.0  # in points of accuracy
    accuracy_offset: float = 0.0  # as in `calibration.accuracy_offset`


class Choice(NamedTuple):
    method: str
    reason: str
    scores: dict[str, dict[str, float]]  # by candidate


def _logistic(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> "sklearn.linear_model.LogisticRegression":
    with warnings.catch_warnings(action="ignore"):  # of slow convergence, and of few rows per class
        return sklearn.linear_model.LogisticRegression().fit(x, labels, weights)


def pseudo_label_trust(projection: Projection) -> Trust:
    """How far the source's classes are clusters, and what pseudo-labelling loses on half of its rows."""
    source, labels = projection.source, projection.source_labels
    rows = np.random.default_rng(0).permutation(len(source))[:_TRIAL_ROWS]
    labelled, held = np.array_split(rows, 2)
    if len(held) < _FEWEST_HELD_OUT or len(set(labels[labelled])) < 2:
        return Trust()
    x, y = source[labelled], labels[labelled]
    voters = sklearn.neighbors.KNeighborsClassifier(_VOTERS, weights="distance")
    with warnings.catch_warnings(action="ignore"):  # of few rows per class
        plain = [model.predict(source[held]) for model in (_logistic(x, y), voters.fit(x, y))]
    target = TargetRows(source[held])
    guess = pseudo_labels(x, y, target)
    right = guess.classes == labels[held]
    loss = max(np.mean(each == labels[held]) for each in plain) - right.mean()
    apparent = apparent_accuracy(guess.agreement_rate, target.graph, guess.classes)
    clustered = agreement(neighbour_graph(source[rows]), labels[rows]).mean() / 100
    weight = float(clustered) if clustered > _LEAST_CLUSTERED else 0.0
    return Trust(weight, max(0.0, 100 * float(loss)), accuracy_offset(apparent, right))


def held_out_right(projection: Projection) -> dict[str, np.ndarray]:
    """Which labelled target rows each candidate gets right without their labels.

    Training every network in every fold would cost too much, so the pseudo-labels stand in for
    `rada_pseudo`, and logistic regression for the others.
    """
    labels, target = projection.target_labels, projection.target.rows
    if not len(labels):
        return dict.fromkeys(("source_only", "rada_pseudo", "centred"), np.zeros(0, bool))
    # A row of each class, and a sample of the rest.
    firsts = np.unique(projection.source_labels, return_index=True)[1]
    rows = np.union1d(firsts, sample(np.arange(len(projection.source)), _TRIAL_ROWS))

    def predict(labelled: np.ndarray, kept: np.ndarray) -> np.ndarray:
        weights = np.repeat(
            [1, target_label_weight(len(rows), kept.sum(), len(firsts))], [len(rows), kept.sum()]
        )
        x = np.concatenate([projection.source[rows], labelled[kept]])
        y = np.concatenate([projection.source_labels[rows], labels[kept]])
        return _logistic(x, y, weights).predict(labelled)

    labelled = target[projection.labelled_target_rows]
    offset = projection.source.mean(0) - target.mean(0)
    return {
        "source_only": cross_validated(labels, functools.partial(predict, labelled)) == labels,
        "rada_pseudo": projection.held_out_guesses == labels,
        "centred": cross_validated(labels, functools.partial(predict, labelled + offset)) == labels,
    }


def choose(
    predicted: Mapping[str, np.ndarray],
    graph: Graph,
    trusts: Mapping[str, Trust],
    right: Mapping[str, np.ndarray] | None = None,
) -> Choice:
    """Picks from each candidate's `predicted` classes for the graph's rows. The first is the fallback.

    `right` is from `held_out_right`. The more rows it has, the more it counts.
    """
    fallback, scores = next(iter(predicted)), {}
    label_count = len(right[fallback]) if right else 0
    for name, classes in predicted.items():
        trust = trusts.get(name, Trust())
        lead = trust.weight * sure_gain(graph, predicted[fallback], classes) - trust.loss - _MARGIN
        scores[name] = {
            _AGREEMENT: float(agreement(graph, classes).mean()),
            "weight of its gain": trust.weight,
            "loss on held-out source": trust.loss,
        }
        if right and label_count:
            scores[name][_ACCURACY] = 100 * float(right[name].mean())
            gain = scores[name][_ACCURACY] - scores[fallback][_ACCURACY]
            lead += (gain - lead) * label_count / (label_count + _LEAD_ROWS)
        scores[name]["lead"] = 0.0 if name == fallback else lead
    best = max(scores, key=lambda name: scores[name]["lead"])
    return Choice(best, _reason(best, fallback, scores, label_count), scores)


def _reason(best: str, fallback: str, scores: Mapping[str, Mapping[str, float]], label_count: int) -> str:
    own, other = scores[best], scores[fallback]
    reason = "no adapted model made neighbouring target rows agree by enough to trust it"
    if best != fallback:
        reason = (
            f"neighbouring target rows agree on their class by {own[_AGREEMENT]:.0f} (0 is chance, 100 "
            f"always), against {other[_AGREEMENT]:.0f} with {fallback}"
        )
        reason += "" if label_count else ", which outweighs its doubt and any loss on held-out source rows"
    if label_count:
        accuracies = ", ".join(f"{name} {each[_ACCURACY]:.0f}%" for name, each in scores.items())
        reason += f"; and on {label_count:,} target labels, quick stand-ins cross-validate at {accuracies}"
    return f"Chose {best}: {reason}."
