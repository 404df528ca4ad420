"""A problem's labels as the members learn them."""

from typing import NamedTuple

import numpy as np

from hgnn_jax.encoders.labels.targets import Values
from hgnn_jax.methods.multitask.table.data import FOLDS, FoldedData
from hgnn_jax.methods.multitask.table.many_tasks import has_many_tasks
from hgnn_jax.methods.problem import Problem

_FEWEST_ROWS = 10  # of the typical task, for its own mean and deviation to be reliable
_MOST_BETWEEN_TASKS = 0.8  # of the variance. With more, what happens within a task would be drowned
_MOST_UNLIKE_SPREADS = 8  # the ninth decile of the tasks' deviations over the first: then the units differ


class Recoding(NamedTuple):
    """The map from the members' standard scores to those of `Values`, by `[tasks + 1, labels]`."""

    shift: np.ndarray
    scale: np.ndarray


def _common_units(
    target: Values, coded: np.ndarray, group: np.ndarray, may_differ: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The shift and scale of one label: one mean and deviation for all tasks, unless those are far apart.

    A small task's own mean is mostly noise, and a large one's is partly explained by the columns. A new
    task has none.
    """
    values, counts = target.uncode(coded, group), np.bincount(group, minlength=len(target.centre))
    centre, spread = (np.append(each, each.mean()) for each in (target.centre, target.spread))
    common_centre, common_spread = values.mean(), values.std() or 1.0
    if may_differ and np.median(counts[counts > 0]) >= _FEWEST_ROWS:
        low, high = np.quantile(target.spread[counts >= _FEWEST_ROWS], [0.1, 0.9], method="nearest")
        if high > _MOST_UNLIKE_SPREADS * low:
            return np.zeros_like(centre), np.ones_like(centre)
        within = (values - centre[group]).std()
        if 0 < within**2 < (1 - _MOST_BETWEEN_TASKS) * values.var():
            return np.zeros_like(centre), within / spread
    return (common_centre - centre) / spread, common_spread / spread


def folded(problem: Problem, seed: int) -> tuple[FoldedData, Recoding]:
    parts, (coded, weight) = problem.target.columns(), problem.label_columns()
    shape = (problem.groups + 1, len(parts) if isinstance(parts[0], Values) else 1)
    shift, scale = np.zeros(shape), np.ones(shape)
    truth = np.zeros((*coded.shape, problem.target.outputs // len(parts)), np.float32)
    # Around a task's own mean, the statistics of its other rows would give a row's label away.
    may_differ = problem.folds.way != "tasks" and not has_many_tasks(problem.group)
    for i, part in enumerate(parts):
        known = np.flatnonzero(weight[:, i])
        labels, group = coded[known, i], problem.group[known]
        if isinstance(part, Values):
            shift[:, i], scale[:, i] = _common_units(part, labels, group, may_differ)
            truth[known, i, 0] = (labels - shift[group, i]) / scale[group, i]
        else:
            truth[known, i, labels.astype(int)] = 1
    fold = problem.folds.deal(FOLDS, weight[:, 0] > 0, truth[:, 0].argmax(1), problem.group, seed=seed)
    data = FoldedData(problem.x, problem.group, truth, weight, fold, seed, problem.folds)
    return data, Recoding(shift.astype(np.float32), scale.astype(np.float32))
