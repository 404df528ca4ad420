"""Scaling that suits both deep features and columns in unrelated units."""

from typing import Any

import jax
import numpy as np
import scipy.linalg
from jax import Array

from hgnn_jax.data.errors import InputError
from hgnn_jax.training.collectives import AXIS, masked_mean

SCALINGS = ("auto", "rows", "columns", "none")
LENGTH = 10.0  # of a scaled row; the learning rates assume it
Scaling = dict[str, Any]  # `mean` and `scale` by column; `by_row` and `root` are present if they apply


def _unit(x: Any) -> Any:
    return x / ((x * x).sum(1, keepdims=True) + 1e-30) ** 0.5


def _prepared(scaling: Scaling, x: Any) -> Any:
    if "root" in scaling:
        x = x / (abs(x) + 1e-30) ** 0.5
    return _unit(x) if "by_row" in scaling else x


def scale(scaling: Scaling, x: Any) -> Any:
    """Applies a scaling to NumPy or JAX rows."""
    x = (_prepared(scaling, x) - scaling["mean"][None]) / scaling["scale"][None]
    return LENGTH * _unit(x) if "by_row" in scaling else x


def scale_moving(scaling: Scaling, x: Array, mask: Array) -> tuple[Scaling, Array]:
    """`scale` for features that drift as their backbone trains: the centre follows the batches."""
    centre = masked_mean(_prepared(scaling, jax.lax.stop_gradient(x)), mask[:, None], AXIS, 0)
    scaling = scaling | {"mean": scaling["mean"] + 0.1 * (centre - scaling["mean"])}
    return scaling, scale(scaling, x)


def _blocks(x: np.ndarray) -> list[np.ndarray]:
    return np.array_split(x, 1 + x.size // 200_000) if len(x) > 1 + x.size // 200_000 else [x]


def scale_rows(scaling: Scaling, x: np.ndarray) -> np.ndarray:
    """`scale` in blocks of float64, so that large offsets lose nothing; the result is float32."""
    with np.errstate(all="ignore"):
        scaled = np.concatenate(
            [scale(scaling, block.astype(float)).astype(np.float32) for block in _blocks(x)]
        )
    if not (np.abs(scaled) < 1e15).all():
        row, column = np.argwhere(~(np.abs(scaled) < 1e15))[0]
        raise InputError(f"the value in row {row + 1}, feature {column + 1} is too large to compute with")
    return scaled


def _by_rows(x: np.ndarray) -> Scaling:
    """Unit length, centred, then length 10. Counts take a square root first (Hellinger's map)."""
    counts = all((block >= 0).all() and (block == np.round(block)).all() for block in _blocks(x))
    scaling: Scaling = {"by_row": np.ones(1)} | ({"root": np.ones(1)} if counts else {})
    mean = sum(_prepared(scaling, block.astype(float)).sum(0) for block in _blocks(x)) / len(x)
    return scaling | {"mean": mean, "scale": np.ones(x.shape[1])}


def _by_columns(x: np.ndarray) -> Scaling:
    """Standard scores, shrunk together if a row would be longer than 10."""
    mean, low, high = x.mean(0, dtype=float), x.min(0), x.max(0)
    with np.errstate(over="ignore"):
        deviation = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in _blocks(x)) / len(x))
    binary = np.all([((block == 0) | (block == 1)).all(0) for block in _blocks(x)], axis=0)
    # A rare indicator would otherwise become the loudest column.
    deviation = np.where(low == high, np.maximum(np.abs(mean), 1), np.where(binary, 0.5, deviation))
    return {"mean": mean, "scale": deviation * max(1, np.sqrt((low < high).sum()) / LENGTH)}


def _shares_a_unit(x: np.ndarray) -> bool:
    spans = np.ptp(x, axis=0)
    spans = spans[spans > 0]
    if len(spans) < 32:
        return False
    low, middle = np.quantile(spans, [0.1, 0.5])
    return bool(spans.max() < 100 * middle and middle < 30 * low and np.abs(x.mean(0)).max() < 100 * middle)


def _left_out_errors(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which rows ridge regression on the others gets wrong, in closed form."""
    gram, targets = x @ x.T, np.eye(labels.max() + 1, dtype=x.dtype)[labels]
    gram = gram + 1 + (np.trace(gram) / len(x) + 1e-6) * np.eye(len(x), dtype=x.dtype)
    inverse = scipy.linalg.solve(gram, np.eye(len(x), dtype=x.dtype), assume_a="pos")
    return (targets - inverse @ targets / np.diag(inverse)[:, None]).argmax(1) != labels


def fit_scaling(x: np.ndarray, kind: str, labels: np.ndarray | None = None) -> Scaling:
    """Learns a scaling from `x`, whose first rows have the class `labels`; None in regression.

    `auto` scales by rows if there are many columns of like range, unless the labelled rows show that
    this clearly loses information, as it does where a row's length is the signal.
    """
    if kind == "none":
        return {"mean": np.zeros(x.shape[1]), "scale": np.ones(x.shape[1])}
    if kind != "auto":
        return _by_rows(x) if kind == "rows" else _by_columns(x)
    if labels is None or not _shares_a_unit(x):
        return _by_columns(x)
    rows, columns = _by_rows(x), _by_columns(x)
    sample = np.random.default_rng(0).permutation(len(labels))[:600]
    by_rows, by_columns = (
        _left_out_errors(scale_rows(s, x[sample]), labels[sample]) for s in (rows, columns)
    )
    worse, better = (by_rows & ~by_columns).sum(), (by_columns & ~by_rows).sum()
    return columns if worse - better > 2.5 * np.sqrt(worse + better) else rows


def target_scales(targets: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's mean and deviation. A task too small to tell borrows the typical deviation."""
    counts = np.bincount(task)
    centre = np.bincount(task, targets) / counts
    variance = np.bincount(task, (targets - centre[task]) ** 2) / counts
    typical = np.median(variance[variance > 0]) if variance.any() else 1.0
    return centre, np.sqrt(np.where((counts >= 10) & (variance > 0), variance, np.maximum(variance, typical)))
