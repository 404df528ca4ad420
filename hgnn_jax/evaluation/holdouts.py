"""Which rows a report holds out: some of every task, whole tasks, whole subjects, or the latest."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import MAX_PAIRED_TASKS
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.dependence import folds_of
from hgnn_jax.evaluation.outcomes import truths
from hgnn_jax.evaluation.splits import check_fraction, strata_of, training_rows
from hgnn_jax.evaluation.timeline import Timeline
from hgnn_jax.methods.folds import Folds, Split, Way
from hgnn_jax.schema.roles import AUTO

_CLUSTERS = 30  # enough for an interval, and few enough to leave each out in turn
_TASK_FOLDS, _MOST_SUBJECT_FOLDS, _PERIODS = 5, 10, 10
_ORIGINS_IN_A_HORIZON = 3


class Holdout(NamedTuple):
    way: Way
    splits: list[Split]
    cluster: np.ndarray  # of each row: rows that may err together share one
    description: str
    timeline: Timeline | None = None  # if the held-out rows come after those of training

    @property
    def overlaps(self) -> bool:
        """Whether the splits are repeats, which hold out many of the same rows."""
        return self.way in ("rows", "time")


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
    keys, strata = data.row_keys(), strata_of(data)
    # Of so many tasks, most are too small to divide, and new ones turn up in later rows too.
    are_many = len(data.names) > MAX_PAIRED_TASKS or len(data.schema.tasks) > 1
    if data.kind != "regression" or are_many:
        # Classes not task by task: held-out rows would then repeat each task's chance mix of classes in
        # training, and knowing the tasks would seem to help where it does not.
        strata = strata[1:] or [np.zeros(len(data))]
    masks = [training_rows(keys, strata, fraction, seed) for seed in range(seeds)]
    masks = masks if are_many else [_with_every_task(mask, data, keys) for mask in masks]
    times = f", drawn anew for each of {seeds} splits" if seeds > 1 else ""
    share = f"a random {1 - fraction:.0%} of the rows"
    return Holdout("rows", [Split(mask, ~mask) for mask in masks], clusters_of(keys), share + times)


def of_tasks(data: Dataset) -> Holdout:
    """A holdout in which every task is held out once."""
    sizes = pd.Series(data.domain).value_counts()
    if len(sizes) < 2:
        raise InputError(f"--holdout tasks needs two tasks or more, and {data.origin} has one; see --task")
    rank = sizes.index.get_indexer(data.domain)
    description = "each task in turn" if len(sizes) <= _TASK_FOLDS else "a fifth of the tasks at a time"
    return Holdout("tasks", Folds("tasks", tasks=rank).splits(_TASK_FOLDS), rank % _CLUSTERS, description)


def of_subjects(data: Dataset, fraction: float) -> Holdout:
    """A holdout in which every subject is held out once."""
    folds = folds_of(data.schema, data.x)
    if folds.way != "subjects" or folds.keys is None:
        raise InputError(
            f"--holdout subjects needs a column of several subjects in {data.origin}; see --subject"
        )
    splits = folds.splits(int(np.clip(round(1 / (1 - fraction)), 2, _MOST_SUBJECT_FOLDS)))
    description = (
        f"those of each {data.schema.subject!r} together, a share of them in each of {len(splits)} splits"
    )
    return Holdout("subjects", splits, clusters_of(folds.keys), description)


def of_time(data: Dataset, name: str, fraction: float, seeds: int) -> Holdout:
    """Rolling backtests that all look equally far ahead. The first holds out the latest rows."""
    timeline = Timeline.of(data, name)
    step = min((1 - fraction) / _ORIGINS_IN_A_HORIZON, fraction / 2 / seeds)
    starts = fraction - step * np.arange(seeds)
    splits = Folds("time", time=timeline.time).backtests(starts, 1 - fraction)
    if not splits:
        raise InputError(f"{data.origin}, column {name!r} has one value, so no rows are the latest")
    is_held, period = np.any([split.held_out for split in splits], axis=0), np.zeros(len(data), int)
    order = np.argsort(np.argsort(timeline.time[is_held], kind="stable"))
    period[is_held] = order * _PERIODS // len(order)
    description = f"the latest {splits[0].held_out.mean():.0%} of the rows by {name!r}"
    if earlier := len(splits) - 1:
        description += (
            f", and {earlier} earlier stretch{'es' * (earlier > 1)} as long, each from the rows before it"
        )
    return Holdout("time", splits, period, description, timeline)


def _of_later_subjects(data: Dataset, name: str, fraction: float) -> Holdout:
    """The latest rows, each predicted from the earlier rows of other subjects."""
    subjects, later = of_subjects(data, fraction), of_time(data, name, fraction, 1)
    before, after = later.splits[0]
    splits = [Split(kept & before, held & after) for kept, held in subjects.splits]
    return subjects._replace(
        splits=[split for split in splits if split.held_out.any()],
        description=f"{later.description}, each from earlier rows with another {data.schema.subject!r}",
        timeline=later.timeline,
    )


def time_column(holdout: str | None) -> str | None:
    """The column that the setting `holdout` names, if any, once it is checked."""
    if holdout in (None, AUTO, "rows", "tasks", "subjects"):
        return None
    if not (isinstance(holdout, str) and holdout.startswith("time:") and holdout != "time:"):
        raise InputError(f"holdout must be auto, rows, tasks, subjects or time:COLUMN, not {holdout!r}")
    return holdout.removeprefix("time:")


def _checked(holdout: Holdout, data: Dataset) -> Holdout:
    for truth, split in itertools.product(truths(data), holdout.splits):
        if pd.Series(truth.coded[split.training]).nunique() < (1 if truth.classes is None else 2):
            raise InputError(
                f"{data.origin}: without {holdout.description}, the rest have too few values of "
                f"{truth.name!r} to learn from"
            )
    return holdout


def _by_the_schema(data: Dataset, fraction: float, seeds: int) -> Holdout:
    """The strictest holdout that the schema calls for and the rows allow."""
    time, subject = data.schema.time, data.schema.subject
    ways = [lambda: _of_later_subjects(data, str(time), fraction)] if time and subject else []
    ways += [lambda: of_subjects(data, fraction)] if subject else []
    ways += [lambda: of_time(data, str(time), fraction, seeds)] if time else []
    for way in ways:
        try:
            return _checked(way(), data)
        except InputError as error:
            log.warning(
                "%s; so the rows are held out in a less strict way, which may flatter the model", error
            )
    return _checked(of_rows(data, fraction, seeds), data)


def holdout_of(data: Dataset, holdout: str | None, fraction: float, seeds: int) -> Holdout:
    if not (isinstance(seeds, int) and seeds >= 1):
        raise InputError(f"seeds must be a whole number, 1 or more, not {seeds!r}")
    check_fraction(fraction)
    if name := time_column(holdout):
        return _checked(of_time(data, name, fraction, seeds), data)
    if holdout == "rows":
        return _checked(of_rows(data, fraction, seeds), data)
    if holdout in ("tasks", "subjects"):
        return _checked(of_tasks(data) if holdout == "tasks" else of_subjects(data, fraction), data)
    return _by_the_schema(data, fraction, seeds)
