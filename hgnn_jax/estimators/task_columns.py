"""Tasks that travel inside `X`, so that scikit-learn's tools split and pass them with the rows."""

from numbers import Integral

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.estimators.state import FileLayout


def is_column(name: object, X: object) -> bool:
    return isinstance(name, str) and isinstance(X, pd.DataFrame) and name in X.columns


def _matrix(X: object) -> np.ndarray:
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X)
    return np.asarray(X, object if isinstance(X, list | tuple) else None)


def _names(X: object) -> tuple[str, ...]:
    """Without names, the positions."""
    if isinstance(X, pd.DataFrame):
        return tuple(map(str, X.columns))
    shape = _matrix(X).shape
    return tuple(map(str, range(shape[1]))) if len(shape) == 2 else ()


def layout_of(X: object, column: object) -> FileLayout:
    """`column` is the tasks', by name or position."""
    names = _names(X)
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        return FileLayout(None, names[int(column)], (), names)
    if not isinstance(column, str | Integral):
        raise InputError("the setting task is a column's name or position; give each row's task to fit")
    if not is_column(column, X):
        found = listing(names) if isinstance(X, pd.DataFrame) else "no names; in a Pipeline, see set_output"
        raise InputError(f"X has no column {column!r} for the tasks; its columns have {found}")
    return FileLayout(None, str(column), (), names)


def taken_apart(X: object, layout: FileLayout | None) -> tuple[object, np.ndarray | None]:
    """`X` without the tasks' column, and that column. If `X` has none, it stays as it is."""
    if layout is None or layout.task is None:
        return X, None
    if isinstance(X, pd.DataFrame):
        is_task = X.columns.map(str) == layout.task
        return (X.loc[:, ~is_task], X.iloc[:, is_task.argmax()].to_numpy()) if is_task.any() else (X, None)
    x = _matrix(X)
    if x.shape[1:] != (len(layout.columns),):
        return X, None
    is_task = np.array(layout.columns) == layout.task
    tasks = x[:, np.flatnonzero(is_task)]
    return x[:, np.flatnonzero(~is_task)], (tasks.toarray() if hasattr(tasks, "toarray") else tasks)[:, 0]


def separated(
    X: object, task: ArrayLike | None, setting: object
) -> tuple[object, ArrayLike | None, FileLayout | None]:
    """From what `fit` was given and the setting `task`: the features, the tasks, and any column's place."""
    if task is not None and setting is not None:
        raise InputError(f"the tasks are in column {setting!r} already, so fit takes no task")
    if (column := task if is_column(task, X) else setting) is None:
        return X, task, None
    layout = layout_of(X, column)
    return *taken_apart(X, layout), layout
