"""A column that gives the label away."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.outcomes import Outcomes, Truth
from hgnn_jax.methods.folds import Split

_MOST_LEFT = 0.02  # of the squared error of each task's mean label
_DOMINANT = 3  # the model's reliance on one column, over that on the next
_FEWEST_ROWS, _FEWEST_LEAF_ROWS = 20, 3
# Bounds on the cost.
_MOST_ROWS, _MOST_COLUMNS, _MOST_LIKE_COLUMNS, _MOST_CLASSES = 5000, 300, 99, 100


def _columns(data: Dataset) -> dict[str, pd.Series]:
    """The columns that could leak. Many in a matrix are pixels or deep features."""
    if isinstance(data.x, np.ndarray) and data.x.ndim == 2 and data.x.shape[1] <= _MOST_LIKE_COLUMNS:
        return {str(i): pd.Series(column) for i, column in enumerate(data.x.T)}
    if not isinstance(data.x, pd.DataFrame):
        return {}
    names = [c.name for c in data.schema.features if c.is_used and c.role == "feature" and c.name in data.x]
    return {name: data.x[name] for name in names[:_MOST_COLUMNS]}


def _error_alone(column: pd.Series, y: np.ndarray, is_training: np.ndarray) -> float:
    """The squared error on the other rows of a tree on this column alone, or of a line if that is less."""
    rank = pd.factorize(column, sort=True)[0][:, None]  # -1 at a gap, which may itself be what leaks
    tree = DecisionTreeRegressor(min_samples_leaf=_FEWEST_LEAF_ROWS, random_state=0)
    found = [tree.fit(rank[is_training], y[is_training]).predict(rank[~is_training]).reshape(-1, y.shape[1])]
    if column.dtype.kind == "f" and column.notna().all() and column.std() > 0:
        x = np.column_stack([np.ones(len(y)), (column - column.mean()) / column.std()])
        found.append(x[~is_training] @ np.linalg.lstsq(x[is_training], y[is_training], rcond=None)[0])
    return min(float(np.mean((own - y[~is_training]) ** 2)) for own in found)


def suspected_leak(
    data: Dataset, truth: Truth, split: Split, ours: Outcomes, reliance: pd.Series
) -> str | None:
    """A column that alone predicts held-out rows almost exactly, or on which a model that does so rests.

    `ours` are that model's outcomes for this label.
    """
    rng, columns = np.random.default_rng(0), _columns(data)
    training, held = (
        rng.permutation(np.flatnonzero(own & ~np.isnan(truth.coded)))[:_MOST_ROWS] for own in split
    )
    if (
        min(len(training), len(held)) < _FEWEST_ROWS
        or not columns
        or (truth.classes is not None and len(truth.classes) > _MOST_CLASSES)
    ):
        return None
    rows = np.append(training, held)
    y, is_training = truth.as_answers(rows), np.arange(len(rows)) < len(training)
    task_means = pd.DataFrame(y[~is_training]).groupby(data.domain[held]).transform("mean").to_numpy()
    allowed = _MOST_LEFT * np.mean((y[~is_training] - task_means) ** 2)
    errors = {name: _error_alone(column.iloc[rows], y, is_training) for name, column in columns.items()}
    if errors[best := min(errors, key=errors.__getitem__)] < allowed:
        return best
    if truth.classes is None:
        left = np.mean((ours.predicted - ours.truth) ** 2)
    else:
        left = 2 * np.mean((1 - np.exp(-ours.loss)) ** 2) / len(truth.classes)
    is_dominant = len(reliance) > 1 and reliance.iloc[0] > _DOMINANT * reliance.iloc[1]
    return str(reliance.index[0]) if left < allowed and is_dominant and reliance.index[0] in columns else None
