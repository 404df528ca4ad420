"""Which rows are held out: some of every task, whole tasks, or the latest."""

import dataclasses
import itertools
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.outcomes import truths
from hgnn_jax.evaluation.splits import check_fraction, strata_of, training_rows
from hgnn_jax.methods.folds import group_folds
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table

_CLUSTERS = 30  # enough for an interval, and few enough to leave each out in turn
_TASK_FOLDS, _PERIODS = 5, 10


class Holdout(NamedTuple):
    way: Literal["rows", "tasks", "time"]
    training: list[np.ndarray]  # a mask for each split
    cluster: np.ndarray  # of each row: rows that may err together share one
    description: str


def clusters_of(keys: np.ndarray) -> np.ndarray:
    """A random cluster for each row, the same for equal keys."""
    codes, distinct = pd.factorize(keys)
    return np.random.default_rng(0).permutation(len(distinct))[codes] % _CLUSTERS


def _with_every_task(train: np.ndarray, data: Dataset, keys: np.ndarray) -> np.ndarray:
    tasks = pd.Series(data.domain)
    train = train | np.isin(keys, keys[(~tasks.duplicated() & ~tasks.isin(tasks[train].unique())).to_numpy()])
    if train.all():
        raise InputError("every task has too few rows to hold any out; is --task the right column?")
    return train


def of_rows(data: Dataset, fraction: float, seeds: int) -> Holdout:
    if not (isinstance(seeds, int) and seeds >= 1):
        raise InputError(f"seeds must be a whole number, 1 or more, not {seeds!r}")
    keys, strata = data.row_keys(), strata_of(data)
    if data.kind != "regression":
        # Not task by task: held-out rows would then repeat each task's chance mix of classes in training,
        # and knowing the tasks would seem to help where it does not.
        strata = strata[1:]
    masks = [
        _with_every_task(training_rows(keys, strata, fraction, seed), data, keys) for seed in range(seeds)
    ]
    times = f", drawn anew for each of {seeds} splits" if seeds > 1 else ""
    share = f"a random {1 - fraction:.0%} of the rows"
    return Holdout("rows", masks, clusters_of(keys), share + times)


def of_tasks(data: Dataset) -> Holdout:
    """A holdout in which every task is held out once."""
    sizes = pd.Series(data.domain).value_counts()
    if len(sizes) < 2:
        raise InputError(f"--holdout tasks needs two tasks or more, and {data.origin} has one; see --task")
    fold, cluster = group_folds(_TASK_FOLDS, data.domain), sizes.index.get_indexer(data.domain) % _CLUSTERS
    description = "each task in turn" if len(sizes) <= _TASK_FOLDS else "a fifth of the tasks at a time"
    return Holdout("tasks", [fold != each for each in np.unique(fold)], cluster, description)


def _moments(column: pd.Series, origin: str) -> np.ndarray:
    """Each row's time, as a number."""
    name, moments = str(column.name), column
    if column.dtype.kind not in "Mf":  # a task, or codes
        table = dataclasses.replace(Table.of(column.to_frame(), origin), is_text=True)
        moments = pd.to_numeric(column, errors="coerce")
        if moments.isna().any() and (schema := Schema.of_features([name]).fit(table))[name].type == "date":
            moments = schema.apply(table)[name]
        elif not moments.notna().equals(column.notna()):
            raise InputError(
                f"{origin}, column {name!r} holds neither dates nor numbers, so it cannot order the rows"
            )
    if (gaps := moments.isna().to_numpy()).any():
        raise InputError(
            f"{origin}, row {gaps.argmax() + 1}, column {name!r}: --holdout time needs every row's time"
        )
    return moments.to_numpy()


def of_time(data: Dataset, name: str, fraction: float) -> Holdout:
    """A holdout of the latest rows. Rows of one moment stay together."""
    check_fraction(fraction)
    columns = dict(data.x.items()) if isinstance(data.x, pd.DataFrame) else {}
    columns |= {data.schema.task: pd.Series(data.domain, name=name)} if data.schema.task else {}
    if name not in columns:
        raise InputError(
            f"{data.origin} has no column {name!r} (--holdout); it has {listing(columns, 30) or 'none'}"
        )
    _, moment, counts = np.unique(
        _moments(columns[name], data.origin), return_inverse=True, return_counts=True
    )
    if len(counts) < 2:
        raise InputError(f"{data.origin}, column {name!r} has one value, so no rows are the latest")
    is_early = moment <= np.abs(np.cumsum(counts)[:-1] - fraction * len(data)).argmin()
    period = np.zeros(len(data), int)
    order = np.argsort(np.argsort(moment[~is_early], kind="stable"))
    period[~is_early] = order * _PERIODS // len(order)
    return Holdout(
        "time", [is_early], period, f"the latest {1 - is_early.mean():.0%} of the rows by {name!r}"
    )


def time_column(holdout: str | None) -> str | None:
    """The column that the setting `holdout` names, if any, once it is checked."""
    if holdout in (None, "rows", "tasks"):
        return None
    if not (isinstance(holdout, str) and holdout.startswith("time:") and holdout != "time:"):
        raise InputError(f"holdout must be rows, tasks or time:COLUMN, not {holdout!r}")
    return holdout.removeprefix("time:")


def holdout_of(data: Dataset, holdout: str | None, fraction: float, seeds: int) -> Holdout:
    if name := time_column(holdout):
        found = of_time(data, name, fraction)
    else:
        found = of_tasks(data) if holdout == "tasks" else of_rows(data, fraction, seeds)
    for truth, train in itertools.product(truths(data), found.training):
        if pd.Series(truth.coded[train]).nunique() < (1 if truth.classes is None else 2):
            raise InputError(
                f"{data.origin}: without {found.description}, the rest have too few values of "
                f"{truth.name!r} to learn from"
            )
    return found
