"""Thousands of features into a few columns: ridge regression's scores for the labels, and the main axes."""

import itertools
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.core.parts import Part, static
from hgnn_jax.data.matrices import Sparse
from hgnn_jax.encoders.base import TrainingLabels

Features: TypeAlias = np.ndarray | Sparse  # [rows, features], each row of length 1 at most

FOLDS = 10
_PENALTIES = (10.0, 2.0, 0.5)
_PRIOR_ROWS = 2  # of no association, added to each feature's
_MOST_SCORES = 100  # columns
_FEWEST_TASK_ROWS = 100  # for a task to get scores of its own
_MOST_ITERATIONS, _TOLERANCE = 100, 1e-3
_AXIS_ROWS = 20_000  # that the axes are found from
_TINY = 1e-30


def _conjugate_gradients(apply: Callable[[np.ndarray], np.ndarray], b: np.ndarray) -> np.ndarray:
    """Solves for all columns of `b` at once, which SciPy's would take one by one."""
    a, residual, direction, size = np.zeros_like(b), b.copy(), b.copy(), (b**2).sum(0)
    goal = _TOLERANCE**2 * size
    for _ in range(_MOST_ITERATIONS):
        if (size <= goal).all():
            break
        image = apply(direction)
        step = size / ((direction * image).sum(0) + _TINY)
        a += step * direction
        residual -= step * image
        size, before = (residual**2).sum(0), size
        direction = residual + size / (before + _TINY) * direction
    return a


def ridge(
    x: Features, y: np.ndarray, known: np.ndarray, penalty: float, prior: np.ndarray | float = 1.0
) -> np.ndarray:
    """The weights for each column of `y`, learnt where `known` holds. `prior` is each weight's variance."""
    dual = _conjugate_gradients(lambda a: known * (x @ (prior * (x.T @ a))) + penalty * a, known * y)
    return prior * (x.T @ dual)


def _naive_bayes_prior(x: Sparse, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A prior that favours features tied to one label, as Wang and Manning's NBSVM (2012) does."""
    present, mask = (x != 0).astype(np.float32).T, known.astype(np.float32)
    association = np.abs(present @ (mask * y)) / (present @ mask + _PRIOR_ROWS)
    return association * mask.sum(0) / ((mask * (x.power(2) @ association)).sum(0) + _TINY)


def _regression_targets(training_labels: TrainingLabels) -> tuple[np.ndarray, np.ndarray]:
    """Centred columns to regress on, and where each is known: for all rows, then for each large task."""
    known = ~np.isnan(training_labels.y)
    y = np.where(known, training_labels.y - np.nanmean(training_labels.y, 0), 0)
    if y.shape[1] > _MOST_SCORES:  # random directions keep the classes apart
        y = y @ np.random.default_rng(0).normal(0, _MOST_SCORES**-0.5, (y.shape[1], _MOST_SCORES))
        known = known.any(1, keepdims=True).repeat(_MOST_SCORES, 1)
    tasks, sizes = np.unique(training_labels.task[known.any(1)], return_counts=True)
    large = tasks[sizes >= _FEWEST_TASK_ROWS]
    if len(tasks) == 1 or (1 + len(large)) * y.shape[1] > _MOST_SCORES:
        large = tasks[:0]
    masks = [known, *(known & (training_labels.task == task)[:, None] for task in large)]
    return np.tile(y, len(masks)).astype(np.float32), np.concatenate(masks, 1)


def _explained(scores: np.ndarray, y: np.ndarray, known: np.ndarray) -> float:
    """The variance of the labels that the best multiple of each score explains."""
    scores = known * scores
    return float((np.maximum((scores * y).sum(0), 0) ** 2 / ((scores**2).sum(0) + _TINY)).sum())


def _scores(x: Features, training_labels: TrainingLabels) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each row's scores from weights that did not see its label."""
    y, known = _regression_targets(training_labels)
    fold = training_labels.fold
    if fold is None:
        fold = np.random.default_rng(0).permutation(len(y)) % FOLDS

    def weights(known: np.ndarray, penalty: float, uses_prior: bool) -> np.ndarray:
        return ridge(x, y, known, penalty, _naive_bayes_prior(x, y, known) if uses_prior else 1.0)

    def merit(way: tuple[float, bool]) -> float:
        held = (fold < max(1, (fold.max() + 1) // 3))[:, None]
        return _explained(x @ weights(known & ~held, *way), y, known & held)

    is_count_data = not isinstance(x, np.ndarray) and x.nnz > x.shape[0]
    way = max(itertools.product(_PENALTIES, [False, True][: 1 + is_count_data]), key=merit)
    scores = np.zeros_like(y)
    for held in (fold == i for i in np.unique(fold)):
        scores[held] = x[held] @ weights(known & ~held[:, None], *way)
    return weights(known, *way), scores


def _axes(x: Features, count: int) -> np.ndarray:
    sample = x[:: 1 + x.shape[0] // _AXIS_ROWS]
    if not (count := min(count, min(sample.shape) - 1)) > 0:
        return np.zeros((x.shape[1], 0), np.float32)
    return randomized_svd(sample, count, random_state=0)[2].T


class Condenser(Part, saved_as="condenser"):
    weights: np.ndarray  # [features, columns]
    axes: int = static()  # the last columns

    @classmethod
    def fit(cls, x: Features, training_labels: TrainingLabels | None, axes: int) -> tuple[Self, np.ndarray]:
        """The fitted condenser and the columns to train on, in which the scores are out of fold."""
        weights = _axes(x, axes)
        columns, axes = x @ weights, weights.shape[1]
        if training_labels is not None:
            learnt, scores = _scores(x, training_labels)
            weights, columns = np.concatenate([learnt, weights], 1), np.concatenate([scores, columns], 1)
        return cls(weights.astype(np.float32), axes), columns

    def apply(self, x: Features) -> np.ndarray:
        return x @ self.weights

    def features(self) -> list[str]:
        scores = self.weights.shape[1] - self.axes
        return [*(f"score {i}" for i in range(scores)), *(f"axis {i}" for i in range(self.axes))]
