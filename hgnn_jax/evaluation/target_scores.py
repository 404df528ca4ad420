"""What an adapter's answers score against the target's labels."""

import numpy as np

from hgnn_jax.data import labels
from hgnn_jax.encoders.targets import Classes, Target
from hgnn_jax.methods.base import Estimates


def h_score(truth: np.ndarray, chosen: np.ndarray, unknown: int) -> float:
    """The harmonic mean of the known classes' mean accuracy and the `unknown` class's (Fu et al., 2020)."""
    known = np.mean([np.mean(chosen[truth == k] == k) for k in np.unique(truth[truth != unknown])])
    found = np.mean(chosen[truth == unknown] == unknown)
    return float(2 * known * found / (known + found or 1))


def target_scores(target: Target, answers: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """By metric; those for classes in percent."""
    if not isinstance(target, Classes):
        return {"rmse": float(np.sqrt(np.mean((answers - labels.as_values(y, len(y))) ** 2)))}
    found, truth = {"accuracy": 100 * target.score(answers, y)}, target.codes(y, len(y))
    if target.last_is_unknown and 0 < np.mean(truth == target.outputs - 1) < 1:
        found["h_score"] = 100 * h_score(truth, target.choose(answers), target.outputs - 1)
    return found


def estimate_errors(
    target: Classes, answers: np.ndarray, y: np.ndarray, estimates: Estimates | None
) -> dict[str, float]:
    """In points: how far the mean confidence is from the accuracy, and any `estimates` from the truth."""
    accuracy, truth = target.score(answers, y), target.codes(y, len(y))
    errors = {"confidence_gap": abs(answers.max(1).mean() - accuracy)}
    if estimates is not None:
        shares = np.bincount(truth + 1, minlength=target.outputs + 1) / len(truth)  # first, those of no class
        errors["accuracy_error"] = abs(estimates.accuracy - accuracy)
        errors["shares_error"] = np.abs(shares - np.append(0, estimates.class_shares)).sum() / 2
    return {name: 100 * float(error) for name, error in errors.items()}
