"""What a user passes as `X`, as a checked matrix or a `Table`."""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.images import HEIC_SUFFIXES, SUFFIXES
from hgnn_jax.data.matrices import numbers
from hgnn_jax.schema.arrow import is_frame
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table

TEXT = "text"  # the name that a plain list of sentences gets


def is_list_of_text(X: object) -> bool:
    if isinstance(X, list | tuple):
        return any(isinstance(item, str) for item in X[:100])
    return not is_frame(X) and len(getattr(X, "shape", ())) == 1 and np.asarray(X).dtype.kind in "OUT"


def are_image_paths(X: object) -> bool:
    if is_frame(X) or not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
        return False
    first = list(itertools.islice(cast(Iterable[object], X), 100))
    is_path = (isinstance(each, str | os.PathLike) for each in first)
    return (
        bool(first)
        and all(is_path)
        and all(str(each).lower().endswith((*SUFFIXES, *HEIC_SUFFIXES)) for each in first)
    )


def _sentences(X: object, what: str, name: str) -> pd.DataFrame:
    column = pd.Series(np.asarray(X, object))
    filled = column.dropna()
    if are_image_paths(X):
        raise InputError(f"{what} has the paths of images, but this model does not take images")
    if not all(isinstance(cell, str) for cell in filled):
        raise InputError(f"{what} must have rows and columns, or be sentences or the paths of images")
    return column.to_frame(name)


def as_table(X: Any, what: str = "X", list_name: str = TEXT) -> np.ndarray | Table:
    """A matrix of floats if `X` is one of numbers, and else a table. Columns without names get positions."""
    if is_frame(X):
        return Table.of(X, what)
    if is_list_of_text(X):
        return Table.of(_sentences(X, what, list_name), what)
    try:
        array = X if hasattr(X, "toarray") else np.asarray(X)
    except ValueError as error:
        raise InputError(f"the rows of {what} differ in length") from error
    if array.ndim == 1 and array.dtype.kind == "O":
        raise InputError(f"{what} must have rows and columns, or be the paths of images")
    if array.dtype.kind not in "OU" or array.ndim != 2:
        return numbers(array, what)
    return Table.of(pd.DataFrame(np.array(X, object)).infer_objects(), what)


def as_matrix(table: np.ndarray | Table) -> np.ndarray:
    """The columns by position, all as numbers."""
    return (
        table
        if isinstance(table, np.ndarray)
        else Schema.of_numbers(table.names).apply(table).to_numpy(float)
    )


def fit_schema(
    X: object, table: Table, column_types: object, missing: Sequence[str] = (), tasks: Sequence[str] = ()
) -> Schema:
    """The schema of `table`, which was made from `X`. A plain list of sentences is text, however short.

    `tasks` are its columns that name the tasks together.
    """
    schema = Schema.of_features(table.names).updated(
        with_role(name, "task", label_index=i) for i, name in enumerate(tasks)
    )
    return schema.fit(table, column_types or ({TEXT: "text"} if is_list_of_text(X) else None), missing)
