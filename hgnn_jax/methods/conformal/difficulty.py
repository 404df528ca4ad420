"""How large a row's error is likely to be: its task's usual size, times what trees make of the row.

The constants were chosen on the development tables of docs/uncertainty.md.
"""

import itertools
from typing import NamedTuple

import numpy as np
import sklearn

from hgnn_jax.core.parts import Part
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.multitask.table.forest import Forest, build_forest
from hgnn_jax.methods.multitask.table.trees import converted_trees

_FOLDS, _TREES = 5, 10  # in each fold
_FEWEST_LEAF_ROWS, _MOST_LEAVES, _SPLIT_SHARE = 10, 300, 0.33
_FLOOR = 0.3  # of the median error, under the logarithm: how tiny a tiny error is says nothing
_MOST_BORROWED_ROWS = 200
_TASK_POWERS, _ROW_POWERS = (0, 0.5, 1, 1.25), (0, 0.5, 0.75, 1, 1.25, 1.5)
_TUNED_COVERAGE = 0.9
_FEWEST_ROWS = 40  # with fewer, all rows get one width
_MOST_ROWS, _MOST_SPLIT_COLUMNS = 5000, 20  # bound the cost
_TINY = 1e-30


class Difficulty(Part, saved_as="difficulty"):
    effects: np.ndarray  # [tasks + 1]: on the logarithm of the error
    forest: Forest  # what is left of that logarithm
    powers: np.ndarray  # of the two parts, as held-out rows bore them out

    def of_rows(self, inputs: np.ndarray, group: np.ndarray) -> np.ndarray:
        parts = np.column_stack([self.effects[group], outputs_of(self.forest, inputs, group)])
        return np.exp(parts @ self.powers)


class Errors(NamedTuple):
    """Held-out rows: what the trees may know of each, its task, and the size of its error."""

    inputs: np.ndarray
    group: np.ndarray
    size: np.ndarray
    folds: Folds


def task_effects(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Each task's mean less the common one, shrunk the more, the fewer its rows and the closer tasks are."""
    rows, sums = np.bincount(group, None, count), np.bincount(group, values - values.mean(), count)
    left = values - values.mean() - (sums / np.maximum(rows, 1))[group]
    if not (freedom := len(values) - np.count_nonzero(rows)):
        return np.zeros(count)
    within = left @ left / freedom + _TINY
    return sums / (rows + within / max(values.var() - within, within / _MOST_BORROWED_ROWS))


def _interval_score(sizes: np.ndarray, difficulty: np.ndarray) -> float:
    """Half the mean Winkler score of intervals that are in proportion to the `difficulty`."""
    reach = difficulty * np.quantile(sizes / difficulty, _TUNED_COVERAGE)
    return float(np.mean(reach + np.maximum(sizes - reach, 0) / (1 - _TUNED_COVERAGE)))


def fit_difficulty(
    errors: Errors, task_rows: np.ndarray, spread: np.ndarray
) -> tuple[Difficulty | None, np.ndarray]:
    """The model, and each row's difficulty by a model that has not seen its error.

    `task_rows` are each task's training rows, and `spread` the deviation of its labels.
    """
    inputs, group, size, folds = errors
    if len(size) < _FEWEST_ROWS or not size.any():
        return None, np.ones(len(size))
    relative = size / spread[group]
    logs = np.log((relative + _FLOOR * (np.median(relative) or relative.mean())) * spread[group])
    fold, parts, trees = folds.deal(_FOLDS, group), np.zeros((len(size), 2)), []

    def codes_of(effects: np.ndarray) -> np.ndarray:
        return np.column_stack([effects, np.log1p(task_rows)])

    for each in np.unique(fold):
        held, kept = fold == each, np.flatnonzero(fold != each)
        effects = task_effects(logs[kept], group[kept], len(task_rows))
        x, kept = np.hstack([inputs, codes_of(effects)[group]]), kept[:: 1 + len(kept) // _MOST_ROWS]
        model = sklearn.ensemble.ExtraTreesRegressor(
            _TREES,
            min_samples_leaf=max(_FEWEST_LEAF_ROWS, len(kept) // _MOST_LEAVES),
            max_features=min(round(_SPLIT_SHARE * x.shape[1]), _MOST_SPLIT_COLUMNS),
            random_state=int(each),
        ).fit(x[kept], logs[kept] - logs[kept].mean() - effects[group[kept]])
        parts[held] = np.column_stack([effects[group[held]], model.predict(x[held])])
        trees += converted_trees(model, _TREES * (fold.max() + 1))
    choices = np.array(list(itertools.product(_TASK_POWERS, _ROW_POWERS)), float)
    powers = choices[np.argmin([_interval_score(size, np.exp(parts @ each)) for each in choices])]
    effects = task_effects(logs, group, len(task_rows))
    return Difficulty(effects, build_forest([trees], codes_of(effects)), powers), np.exp(parts @ powers)
