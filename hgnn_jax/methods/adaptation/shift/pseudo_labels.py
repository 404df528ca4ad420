"""Pseudo-labels for the target, and with them its class shares.

Two opinions are added, each smoothed over the target's nearest neighbours. One centres each domain, and
in rounds fits a linear discriminant to the source and the most confident target rows. The other is kernel
ridge, as a rule uncentred: it holds where classes are not single clusters, or where the domains' means
differ because their class shares do. Labelled target rows train both,
and keep their classes.

The constants were chosen on the development sets of docs/adaptation.md.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from hgnn_jax.methods.adaptation.shift import discriminant
from hgnn_jax.methods.adaptation.shift.algebra import kernel_ridge, on_device
from hgnn_jax.methods.adaptation.shift.discriminant import View
from hgnn_jax.methods.adaptation.shift.neighbours import Graph, neighbour_graph, smoothed, sure_gain
from hgnn_jax.methods.adaptation.target_labels import target_label_weight
from hgnn_jax.methods.class_names import with_prior

# The discriminant's opinion.
_ROUNDS = 8  # each trusts another eighth of the target
_SHARE_POWER = 0.5  # to which the estimated class shares enter
_LEAST_SHARE = 1e-4
_DISCRIMINANT_SMOOTHING = 0.7  # the share of a row's probabilities that its neighbours give
# Their mean is steadier than any one of them.
_VIEWS = (
    View(components=384, neighbours=5, shrinkage=0.3, own_centres=0.4),
    View(components=256, neighbours=3, shrinkage=0.1, own_centres=0.25),
    View(components=128, neighbours=10, shrinkage=0.1, own_centres=0.25),
)
COMPONENTS = max(view.components for view in _VIEWS)

# The kernel's opinion.
_KERNEL_ROWS = 3000  # the most labelled rows: the solve is cubic
_KERNEL_PENALTY = 0.3
_KERNEL_SHARPNESS = 8.0  # turns its scores into logits
_KERNEL_SMOOTHING = 0.6
_KERNEL_WEIGHT = 2.0  # beside the discriminant's 1
_ERRORS_TO_CENTRE = 2  # standard errors by which centring must raise the neighbours' agreement

# The target labels.
_OWN_CENTRES_WITH_LABELS = 0.7  # in every view: with target labels, the target's own centres are safer
_LABEL_PULL = 2.0  # on its neighbours, beside a certain row's 1
_LABEL_PENALTY = 0.1


class Guess(NamedTuple):
    classes: np.ndarray
    agreement_rate: float  # the share of rows on which the two opinions agree
    margins: np.ndarray  # by which each row's class leads the next


class Prior(NamedTuple):
    """What the classes' names say of the target's rows, as in `class_names.with_prior`."""

    logits: np.ndarray
    is_trusted: np.ndarray


class LabelledRows(NamedTuple):
    """The source and the labelled target rows. Classes are numbered from 0 without gaps."""

    source: np.ndarray
    source_classes: np.ndarray  # one-hot
    labelled_target_rows: np.ndarray  # indices among the target's rows
    target_classes: np.ndarray
    prior: Prior | None = None

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The softmax of the target's `logits` and any prior, with the labelled rows at their classes."""
        if self.prior is not None and self.prior.is_trusted.any():
            logits = with_prior(logits, *self.prior)
        probabilities = softmax(logits, axis=1)
        probabilities[self.labelled_target_rows] = _LABEL_PULL * self.target_classes
        return probabilities


def _in_view(side: np.ndarray, view: View) -> np.ndarray:
    """The rows centred and of length 1, with the other components zero so that all views have one shape."""
    return normalize((side - side.mean(0)) * (np.arange(side.shape[1]) < view.components))


class TargetRows:
    """The target's rows on their principal components, and their graphs, each built once."""

    def __init__(self, rows: np.ndarray):
        self.rows = rows

    @functools.cached_property
    def graph(self) -> Graph:
        return neighbour_graph(self.rows)

    @functools.cached_property
    def view_graphs(self) -> dict[View, Graph]:
        return {view: neighbour_graph(_in_view(self.rows, view), view.neighbours) for view in _VIEWS}


def _log_shares(probabilities: np.ndarray, has_target_label: np.ndarray) -> np.ndarray:
    """The log of each class's estimated share, which drives out the classes that the target lacks.

    Those above the typical share gain none, or they would swallow their neighbours. A class with a target
    label is known to be there, and counts as typical.
    """
    shares = np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1]) / len(probabilities)
    typical = shares @ shares
    return np.log(np.where(has_target_label, typical, np.minimum(shares, typical)) + _LEAST_SHARE)


def _most_confident(probabilities: np.ndarray, share: float) -> np.ndarray:
    """One-hot rows for that `share` of each predicted class, and zero rows for the rest."""
    predicted, members = probabilities.argmax(1), np.zeros_like(probabilities)
    for k in np.unique(predicted):
        rows = np.flatnonzero(predicted == k)
        members[rows[np.argsort(-probabilities[rows, k], kind="stable")][: int(share * len(rows))], k] = 1
    return members


def _discriminant_opinion(labelled: LabelledRows, target: TargetRows, view: View) -> np.ndarray:
    rows, classes = _in_view(target.rows, view), labelled.source_classes.shape[1]
    weight = target_label_weight(len(labelled.source), len(labelled.labelled_target_rows), classes)
    inputs = discriminant.inputs_of(
        np.concatenate([_in_view(labelled.source, view), rows[labelled.labelled_target_rows]]),
        np.concatenate([labelled.source_classes, weight * labelled.target_classes]),
        rows,
    )
    graph, view = target.view_graphs[view], view._replace(components=min(view.components, rows.shape[1]))
    has_target_label = labelled.target_classes.sum(0) > 0
    if has_target_label.all():
        view = view._replace(own_centres=_OWN_CENTRES_WITH_LABELS)
    trusted, log_shares = np.zeros((len(rows), classes)), np.zeros(classes)
    for turn in range(_ROUNDS + 1):
        cosines = np.asarray(discriminant.cosines(inputs, on_device(trusted), view))[: len(rows)]
        direct = labelled.probabilities(cosines / discriminant.TEMPERATURE + _SHARE_POWER * log_shares)
        probabilities = smoothed(graph, direct, _DISCRIMINANT_SMOOTHING)
        log_shares = _log_shares(probabilities, has_target_label)
        trusted = _most_confident(probabilities, (turn + 1) / _ROUNDS)
    return probabilities


def _kernel_scores(labelled: LabelledRows, target: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Kernel ridge's scores for the `queries`. Labelled rows of `target` take up to half of its rows."""
    rng = np.random.default_rng(0)
    from_target = rng.permutation(len(labelled.labelled_target_rows))[: _KERNEL_ROWS // 2]
    from_source = rng.permutation(len(labelled.source))[: _KERNEL_ROWS - len(from_target)]
    return kernel_ridge(
        np.concatenate([labelled.source[from_source], target[labelled.labelled_target_rows[from_target]]]),
        np.concatenate([labelled.source_classes[from_source], labelled.target_classes[from_target]]),
        np.repeat([_KERNEL_PENALTY, _LABEL_PENALTY], [len(from_source), len(from_target)]),
        queries,
    )


def _kernel_opinion(labelled: LabelledRows, target: TargetRows) -> np.ndarray:
    """Moves the target onto the source's mean only if its neighbours then clearly agree better."""
    sides = target.rows, target.rows - target.rows.mean(0) + labelled.source.mean(0)
    if len(labelled.labelled_target_rows):
        still, moved = (_kernel_scores(labelled, rows, rows) for rows in sides)
    else:  # one solve serves both
        still, moved = np.split(_kernel_scores(labelled, target.rows, np.concatenate(sides)), 2)
    centring_helps = sure_gain(target.graph, still.argmax(1), moved.argmax(1), errors=_ERRORS_TO_CENTRE) > 0
    direct = labelled.probabilities(_KERNEL_SHARPNESS * (moved if centring_helps else still))
    return smoothed(target.graph, direct, _KERNEL_SMOOTHING)


def pseudo_labels(
    source: np.ndarray,
    labels: np.ndarray,
    target: TargetRows,
    given: np.ndarray | None = None,
    prior: Prior | None = None,
) -> Guess:
    """A class for each target row. `given` has the known classes, and -1 for the other rows.

    Both sides come from `projection.principal_components`.
    """
    given = np.full(len(target.rows), -1) if given is None else given
    labelled_target_rows = np.flatnonzero(given >= 0)
    classes, codes = np.unique(np.concatenate([labels, given[labelled_target_rows]]), return_inverse=True)
    one_hot = np.eye(len(classes), dtype=np.float32)[codes]
    prior = prior and Prior(prior.logits[:, classes], prior.is_trusted[classes])
    labelled = LabelledRows(
        source, one_hot[: len(source)], labelled_target_rows, one_hot[len(source) :], prior
    )
    by_discriminant = np.mean([_discriminant_opinion(labelled, target, view) for view in _VIEWS], axis=0)
    by_kernel = _kernel_opinion(labelled, target)
    votes = by_discriminant + _KERNEL_WEIGHT * by_kernel
    guessed, margins = classes[votes.argmax(1)], np.ptp(np.sort(votes, axis=1)[:, -2:], axis=1)
    agreement_rate = float(np.mean(by_discriminant.argmax(1) == by_kernel.argmax(1)))
    return Guess(np.where(given >= 0, given, guessed), agreement_rate, margins)
