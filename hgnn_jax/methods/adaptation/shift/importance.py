"""Importance weighting (Shimodaira, 2000): source rows count more where the target's are denser."""

import numpy as np
import scipy.special

from hgnn_jax.methods.adaptation.shift.algebra import kernel_ridge, sample
from hgnn_jax.methods.problem import Problem

_MOST_ROWS = 1500  # from each side: the solve is cubic
_PENALTY = 3.0
_SUREST = 0.95  # of a row's side
_LEAST_EFFECTIVE_SHARE = 0.5  # of the source's rows; the weights are flattened until it is kept
_POWERS = np.linspace(1, 0, 11)


def importance_weights(problem: Problem) -> np.ndarray:
    """The odds that a source row's inputs are the target's, by kernel ridge, scaled to a mean of 1.

    The target's own rows get the largest of those weights.
    """
    source, target = problem.x[~problem.in_target], problem.x[problem.in_target]
    count = min(_MOST_ROWS, len(source), len(target))
    rows, side = np.concatenate([sample(source, count), sample(target, count)]), np.repeat([0.0, 1.0], count)
    chance = kernel_ridge(rows, side[:, None], np.full(len(rows), _PENALTY), source)[:, 0]
    logits = scipy.special.logit(chance.clip(1 - _SUREST, _SUREST))
    flattened = (len(source) * scipy.special.softmax(power * logits) for power in _POWERS)
    own = next(w for w in flattened if 1 / np.mean(w**2) >= _LEAST_EFFECTIVE_SHARE)
    weights = np.full(len(problem.x), own.max(), np.float32)
    weights[~problem.in_target] = own
    return weights
