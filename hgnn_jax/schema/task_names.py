"""The names of tasks that several columns make together, such as `north / 12`."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hgnn_jax.schema.labels import positions
from hgnn_jax.schema.roles import read_names
from hgnn_jax.schema.table import Table

_SEPARATOR = " / "


def _joined(parts: Sequence[pd.Series]) -> np.ndarray:
    return functools.reduce(lambda first, second: first + _SEPARATOR + second, parts).to_numpy(object)


def read_tasks(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Each row's task, from one column or several."""
    names = [read_names(table.columns[name], "task", required=True) for name in columns]
    if len(names) == 1:
        return names[0]
    return _joined([pd.Series(own, dtype=str).str.replace(_SEPARATOR, "/") for own in names])


def find_tasks(names: np.ndarray, known: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each name's index among the `known` tasks, or -1; and whether each of its parts at least is known.

    `columns` is the number of parts. Each part is matched as the name of a single column's task would be.
    """
    if columns < 2:
        found = positions(names, known)
        return found, found >= 0
    codes, distinct = pd.factorize(names)
    given, own = (
        pd.Series(each, dtype=str)
        .str.split(_SEPARATOR, n=columns - 1, expand=True)
        .reindex(columns=range(columns))
        for each in (distinct, known)
    )
    spelt = []
    for i in range(columns):
        values = own[i].unique().to_numpy(object)
        spelt.append(
            pd.Series(
                np.array([*values, None], object)[positions(given[i].to_numpy(object), values)], dtype=str
            )
        )
    joined = _joined(spelt)
    return pd.Index(known).get_indexer(joined).astype(np.int32)[codes], pd.notna(joined)[codes]
