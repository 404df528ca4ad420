"""Shared linear weights plus an offset for each task, to blend with a network. In neither paper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_PENALTIES = np.logspace(-4, 6, 21)


class Linear(NamedTuple):
    kernel: np.ndarray  # [tasks, columns]
    bias: np.ndarray  # [tasks]

    def predict(self, x: np.ndarray, task: np.ndarray) -> np.ndarray:
        return np.einsum("ni,ni->n", x, self.kernel[task]) + self.bias[task]


def _ridge_path(x: np.ndarray, y: np.ndarray, leverage: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """For every penalty, the weights and the summed leave-one-out error. `leverage` is the intercept's."""
    if len(x) > x.shape[1]:
        squares, axes = np.linalg.eigh((x.T @ x).astype(float))
    else:
        _, values, rows = np.linalg.svd(x.astype(float), full_matrices=False)
        squares, axes = values**2, rows.T
    z, gain = x @ axes.astype(x.dtype), 1 / (np.maximum(squares, 0)[:, None] + _PENALTIES)
    weights = gain * (z.T @ y)[:, None]
    kept = 1 - np.reshape(leverage, (-1, 1)) - (z * z) @ gain.astype(x.dtype)
    errors = (y[:, None] - z @ weights.astype(x.dtype)) / np.maximum(kept, 1e-4)
    return (axes @ weights).T, (errors**2).sum(0)


def fit_linear(x: np.ndarray, y: np.ndarray, members: Sequence[np.ndarray]) -> Linear:
    """Ridge on all rows, then ridge on each task's residuals; `members` holds each task's row indices.

    Leave-one-out error picks one penalty for the shared weights and one for all the offsets.
    """
    x_means, y_means = (np.stack([values[rows].mean(0) for rows in members]) for values in (x, y))
    xs = [x[rows] - mean for rows, mean in zip(members, x_means, strict=True)]
    ys = [y[rows] - mean for rows, mean in zip(members, y_means, strict=True)]
    leverage = np.concatenate([np.full(len(rows), 1 / len(rows)) for rows in members])
    weights, errors = _ridge_path(np.concatenate(xs), np.concatenate(ys), leverage)
    shared = weights[errors.argmin()]
    paths = [_ridge_path(a, b - a @ shared.astype(a.dtype), 1 / len(a)) for a, b in zip(xs, ys, strict=True)]
    best = np.sum([errors for _, errors in paths], axis=0).argmin()
    kernel = shared + np.stack([weights[best] for weights, _ in paths])
    return Linear(kernel.astype(np.float32), (y_means - (kernel * x_means).sum(1)).astype(np.float32))


def blend_weight(network: np.ndarray, linear: np.ndarray, y: np.ndarray) -> float:
    """The network's share, from 0 to 1, in the mixture with the least squared error on these rows."""
    gap = network - linear
    return float(np.clip(gap @ (y - linear) / max(gap @ gap, 1e-12), 0, 1))
