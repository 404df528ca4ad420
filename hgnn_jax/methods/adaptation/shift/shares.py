"""Each member's share of a mixture. The first is the model without adaptation.

The constants were chosen on the development tables of docs/adaptation.md.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import scipy.optimize

from hgnn_jax.methods.adaptation.shift.neighbours import Graph, sure_gain
from hgnn_jax.methods.adaptation.shift.selection import Trust

Shares: TypeAlias = dict[str, float]  # by member, summing to 1

LEAST = 0.03  # below it, a member is not worth its size and its time
_MOST_FOR_PSEUDO_LABELS = 0.6
_PSEUDO_LOSSES = (1, 5)  # points lost on held-out source rows, between which that share falls to none
_LEADS, _MOST_YIELDED = (5, 12), 0.85  # in points of agreement; of the first member's share
_DEVIATION = 0.2  # of a share, before the target labels correct it
_UNSEEN_ERROR = 0.25  # squared; or a member that gets a few target labels right would count as flawless


def with_member(shares: Shares, name: str, share: float) -> Shares:
    """The shares with one more member at this `share`, and the others scaled down in proportion."""
    return {other: own * (1 - share) for other, own in shares.items()} | {name: share}


def of_pseudo_labels(trust: Trust) -> float:
    return float(_MOST_FOR_PSEUDO_LABELS * trust.weight**2 * np.interp(trust.loss, _PSEUDO_LOSSES, [1, 0]))


def by_neighbours(shares: Shares, predicted: Mapping[str, np.ndarray], graph: Graph, trust: Trust) -> Shares:
    """The shares, with some of the first member's moved to one that fits the target's clusters better."""
    first, *others = shares
    leads = {name: trust.weight**2 * sure_gain(graph, predicted[first], predicted[name]) for name in others}
    best = max(leads, key=leads.__getitem__)
    yielded = shares[first] * float(np.interp(leads[best] - trust.loss, _LEADS, [0, _MOST_YIELDED]))
    return shares | {first: shares[first] - yielded, best: shares[best] + yielded}


def by_target_labels(shares: Shares, held_out: np.ndarray, truth: np.ndarray) -> Shares:
    """The shares that suit the out-of-fold answers `[members, rows, width]`, drawn towards `shares`."""
    errors, prior = (held_out - truth).reshape(len(shares), -1).T, np.array(list(shares.values()))
    noise = np.sqrt(((errors**2).sum(0).min() + _UNSEEN_ERROR) / len(truth))
    to_prior = (np.eye(len(prior)) - prior[:, None]) / _DEVIATION
    # Both terms are homogeneous in the shares, so the last row only sets their sum.
    system = np.vstack([errors / noise, to_prior, np.ones(len(prior))])
    found = scipy.optimize.nnls(system, np.append(np.zeros(len(system) - 1), 1))[0]
    return dict(zip(shares, (found / found.sum()).tolist(), strict=True))


def pruned(shares: Shares) -> Shares:
    kept = sum(share for share in shares.values() if share >= LEAST)
    return {name: share / kept if share >= LEAST else 0.0 for name, share in shares.items()}
