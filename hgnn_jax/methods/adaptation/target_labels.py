"""Labelled target rows: their weight, and their cross-validation."""

import dataclasses
from collections.abc import Callable

import numpy as np

from hgnn_jax.methods.folds import stratified_folds
from hgnn_jax.methods.problem import Problem

FOLDS = 3  # so that with three labels a class, every fold has every class
# So many target labels weigh half as much as the source; very many weigh as much.
_FOR_HALF_BY_CLASS, _FEWEST_FOR_HALF = 3, 30


def target_label_weight(source_rows: int, label_count: int, classes: int) -> float:
    """A labelled target row's weight, in source rows."""
    return max(1, source_rows / (label_count + max(_FOR_HALF_BY_CLASS * classes, _FEWEST_FOR_HALF)))


def joined(problem: Problem) -> Problem:
    """The problem with the labelled target rows copied into the first source, repeated by their weight."""
    if problem.anchored is None:
        return problem
    source, target, labelled_target_rows = map(
        np.flatnonzero, (~problem.in_target, problem.in_target, problem.anchored)
    )
    copies = np.tile(
        labelled_target_rows,
        round(target_label_weight(len(source), len(labelled_target_rows), problem.target.outputs)),
    )
    group = np.concatenate([problem.group[source], np.zeros(len(copies), np.int32), problem.group[target]])
    rows = problem.take(np.concatenate([source, copies, target]))
    return dataclasses.replace(rows, group=group, anchored=None)


def cross_validated(labels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The out-of-fold answer of `predict` for each labelled target row.

    `predict` takes a mask of the target labels that it may learn from, and answers for them all.
    """
    if not len(labels):
        return labels
    fold = stratified_folds(FOLDS, labels)
    by_fold = np.stack([predict(fold != held) for held in range(fold.max() + 1)])
    return by_fold[fold, np.arange(len(labels))]
