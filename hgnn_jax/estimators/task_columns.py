"""Tasks that travel inside `X`, so that scikit-learn's tools split and pass them with the rows."""

import dataclasses
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.schema.arrow import from_frame, is_frame
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema


def _matrix(X: object) -> np.ndarray:
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X)
    return np.asarray(X, object if isinstance(X, list | tuple) else None)


def _names(X: Any) -> list[str]:
    """The columns' names, or without any their positions."""
    if isinstance(X, pd.DataFrame):
        return [str(name) for name in X.columns]
    if is_frame(X):
        return from_frame(X).column_names
    shape = _matrix(X).shape
    return [str(i) for i in range(shape[1])] if len(shape) == 2 else []


def is_column(name: object, X: object) -> bool:
    return isinstance(name, str) and is_frame(X) and name in _names(X)


def schema_of(X: object, column: object) -> Schema:
    """The roles of the columns of `X`, given the name or the position of the tasks' column."""
    names = _names(X)
    if not isinstance(column, str | Integral):
        raise InputError("the setting task is a column's name or position; give each row's task to fit")
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        column = names[int(column)]
    elif not is_frame(X) or column not in names:
        found = listing(names) if is_frame(X) else "no names; in a Pipeline, see set_output"
        raise InputError(f"X has no column {column!r} for the tasks; its columns have {found}")
    return Schema.of_features(names).updated([with_role(str(column), "task")])


def _split_frame(frame: pd.DataFrame | pa.Table, schema: Schema) -> tuple[object, np.ndarray | None]:
    names = _names(frame) if isinstance(frame, pd.DataFrame) else frame.column_names
    is_task = np.array(schema.spelled(names)) == schema.task
    if not is_task.any():
        return frame, None
    place = int(is_task.argmax())
    if isinstance(frame, pd.DataFrame):
        return frame.loc[:, ~is_task], frame.iloc[:, place].to_numpy()
    return frame.remove_column(place), frame.column(place).to_pandas().to_numpy()


def split_off(X: object, schema: Schema) -> tuple[object, np.ndarray | None]:
    """`X` without the tasks' column, and that column. The column is None if `X` has none."""
    if schema.task is None:
        return X, None
    if is_frame(X):
        return _split_frame(X if isinstance(X, pd.DataFrame) else from_frame(X), schema)
    x = _matrix(X)
    if x.shape[1:] != (len(schema.columns),):
        return X, None
    is_task = np.array(schema.names) == schema.task
    tasks = x[:, np.flatnonzero(is_task)]
    return x[:, np.flatnonzero(~is_task)], (tasks.toarray() if hasattr(tasks, "toarray") else tasks)[:, 0]


def separated(X: object, task: ArrayLike | None, setting: object) -> tuple[object, ArrayLike | None, Schema]:
    """The features, the tasks, and if those were in a column the roles of all columns.

    `task` is what `fit` was given, and `setting` the estimator's setting of that name.
    """
    if task is not None and setting is not None:
        raise InputError(f"the tasks are in column {setting!r} already, so fit takes no task")
    if (column := task if is_column(task, X) else setting) is None:
        return X, task, Schema()
    schema = schema_of(X, column)
    return *split_off(X, schema), schema


def types_by_feature(column_types: object, roles: Schema, features: object) -> dict[str, str]:
    """`column_types`, which count the tasks' column among the positions, for the `features` without it."""
    own = dict(zip(roles.with_role("feature"), _names(features), strict=True))
    return {own[name]: type_name for name, type_name in roles.declared_types(column_types, "X").items()}


def with_types(roles: Schema, features: Schema) -> Schema:
    """The `roles` of all columns, with what was decided about the `features` among them."""
    pairs = zip(roles.features, features.features, strict=False)
    return roles.updated(dataclasses.replace(typed, name=column.name) for column, typed in pairs)
