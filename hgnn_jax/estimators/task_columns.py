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
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.schema.arrow import from_frame, is_frame
from hgnn_jax.schema.dependence import named_column
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.task_names import read_tasks


def _matrix(X: object) -> np.ndarray:
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X)
    return np.asarray(X, object if isinstance(X, list | tuple) else None)


def _names(X: Any) -> list[str]:
    """The columns' names, or without any their positions."""
    if isinstance(X, pd.DataFrame):
        return [str(name) for name in X.columns.tolist()]
    if is_frame(X):
        return from_frame(X).column_names
    shape = _matrix(X).shape
    return [str(i) for i in range(shape[1])] if len(shape) == 2 else []


def is_column(name: object, X: object) -> bool:
    return isinstance(name, str) and is_frame(X) and name in _names(X)


def names_columns(task: object, X: object) -> bool:
    """Whether this `task` is one column's name or a list of several, and not each row's task."""
    if isinstance(task, list | tuple):
        return 0 < len(task) == len(set(map(str, task))) and all(is_column(name, X) for name in task)
    return is_column(task, X)


def schema_of(X: object, setting: object) -> Schema:
    """The roles of the columns of `X`, given the name or the position of each of the tasks' columns."""
    names, columns = _names(X), list(setting) if isinstance(setting, list | tuple) else [setting]
    is_plain = all(isinstance(column, str | Integral) for column in columns)
    if not (is_plain and 0 < len(columns) == len(set(columns))):
        raise InputError(
            "the setting task is a column's name or position, or a list of those; give each row's task to fit"
        )
    for i, column in enumerate(columns):
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            columns[i] = names[int(column)]
        elif not is_frame(X) or column not in names:
            found = listing(names) if is_frame(X) else "no names; in a Pipeline, see set_output"
            raise InputError(f"X has no column {column!r} for the tasks; its columns have {found}")
    return Schema.of_features(names).updated(
        with_role(str(name), "task", label_index=i) for i, name in enumerate(columns)
    )


def _with_several(X: object, schema: Schema) -> tuple[object, np.ndarray | None]:
    """`X` as a frame, which keeps the tasks' columns as features; and the tasks that they name together."""
    if not is_frame(X):
        if (x := _matrix(X)).shape[1:] != (len(schema.columns),) or scipy.sparse.issparse(x):
            raise InputError(
                f"for tasks in several columns, X must be a table of {len(schema.columns)} columns"
            )
        X = pd.DataFrame(x, columns=schema.names).infer_objects()
    table, columns = Table.of(X, "X"), schema.tasks
    table = table.renamed(schema.spelled(table.names))
    return X, read_tasks(table, columns) if set(columns) <= set(table.names) else None


def _split_frame(frame: pd.DataFrame | pa.Table, schema: Schema) -> tuple[object, np.ndarray | None]:
    names = _names(frame) if isinstance(frame, pd.DataFrame) else frame.column_names
    is_task = np.array(schema.spelled(names)) == schema.task
    if not is_task.any():
        return frame, None
    place = int(is_task.argmax())
    if isinstance(frame, pd.DataFrame):
        return frame.take(np.flatnonzero(~is_task), axis=1), frame.iloc[:, place].to_numpy()
    return frame.remove_column(place), frame.column(place).to_pandas().to_numpy()


def split_off(X: object, schema: Schema) -> tuple[object, np.ndarray | None]:
    """`X` without the tasks' column, and that column. The column is None if `X` has none."""
    if schema.task is None:
        return X, None
    if len(schema.tasks) > 1:
        return _with_several(X, schema)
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
    if (column := task if names_columns(task, X) else setting) is None:
        return X, task, Schema()
    schema = schema_of(X, column)
    return *split_off(X, schema), schema


def shared_columns(roles: Schema) -> list[str]:
    """The tasks' columns that stay among the features: all of several, and none of one."""
    return roles.tasks if len(roles.tasks) > 1 else []


def for_features(settings: EncoderSettings, roles: Schema, features: object) -> EncoderSettings:
    """The settings, which count the tasks' column among the positions, for the `features` without it."""
    if not roles.columns:
        return settings
    own, changes = dict(zip(roles.feature_names, _names(features), strict=True)), dict[str, Any]()
    if settings.column_types is not None:
        declared = roles.declared_types(settings.column_types, "X")
        changes["column_types"] = {own[name]: type_name for name, type_name in declared.items()}
    for role in ("time", "subject"):
        if (name := named_column(role, getattr(settings, role), roles, "X")) is not None:
            changes[role] = own[name]
    return dataclasses.replace(settings, **changes)


def with_types(roles: Schema, features: Schema) -> Schema:
    """The `roles` of all columns, with what was decided about the `features` among them."""
    pairs = zip(roles.features, features.features, strict=False)
    return roles.updated(dataclasses.replace(typed, name=column.name) for column, typed in pairs)
