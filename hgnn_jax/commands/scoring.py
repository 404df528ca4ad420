"""What `predict` and `drift` share: new rows for a saved model, a part at a time."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.options import Options
from hgnn_jax.data.streaming import read_in_parts
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.base import query_of
from hgnn_jax.estimators.loading import SavedEstimator
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.estimators.query import Query
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.schema import labels
from hgnn_jax.schema.cells import letters_in
from hgnn_jax.schema.roles import UnknownColumn

_ADVICE = ". With --unknown-task shared, the part that they share answers for a new one"


def _options(state: EstimatorState, given: Options) -> Options:
    """How to read a file like the one that the model was trained on."""
    layout = state.encoder.layout()
    return dataclasses.replace(
        given.following(state.schema, labelled=False),
        width=layout.width if layout else None,
        letters=state.schema.letters + letters_in(state.groups),
        keeps_blank_rows=True,
    )


def _all_of(task: str, parts: Iterator[Dataset]) -> Iterator[Dataset]:
    return (dataclasses.replace(data, domain=repeated(task, len(data))) for data in parts)


def _known(model: MultiTaskEstimator) -> str:
    return f"the model knows {listing(model.tasks_)}{_ADVICE}"


def _checked(model: MultiTaskEstimator, name: str, parts: Iterator[Dataset]) -> Iterator[Dataset]:
    """The parts, with the tasks that they name themselves."""
    tasks, earlier = model.tasks_, 0
    for data in parts:
        tops = data.top_folders()  # unlabelled images lie at task/image
        if tops is not None and (labels.positions(data.domain, tasks) < 0).all():
            data = (
                dataclasses.replace(data, domain=tops) if (labels.positions(tops, tasks) >= 0).any() else data
            )
        if (unknown := ~model.find_tasks(data.domain)[1]).any():
            row = int(unknown.argmax())
            where = (
                f"row {earlier + row + 1}"
                if data.schema.task
                else "which does not name its task (give it with --task)"
            )
            raise InputError(f"unknown task {data.domain[row]!r} in {name}, {where}; {_known(model)}")
        earlier += len(data)
        yield data


def read_for(model: SavedEstimator, name: str, given: Options) -> Iterator[Dataset]:
    """Reads input for a model. `given.task` is one task for all rows, or the column that names them."""
    options = _options(model.learnt_, given)
    if isinstance(model, Adapter):
        return read_in_parts(name, options)
    if given.task is not None and model.find_tasks(np.array([given.task]))[0][0] >= 0:
        return _all_of(given.task, read_in_parts(name, options))
    parts = read_in_parts(name, dataclasses.replace(options, task=given.task or options.task))
    try:
        first = next(parts)
    except UnknownColumn as error:
        if not (given.task and error.flag == "task"):
            raise
        if model.shares_with_unknown_tasks():
            return _all_of(given.task, read_in_parts(name, options))
        raise InputError(f"unknown task {given.task!r}: {error}; {_known(model)}") from error
    parts = itertools.chain([first], parts)
    if given.task and first.schema.task is None:
        if model.shares_with_unknown_tasks():
            return _all_of(given.task, parts)
        raise InputError(f"unknown task {given.task!r}; {_known(model)}")
    if len(model.tasks_) == 1 and first.schema.task is None:
        return _all_of(str(model.tasks_[0]), parts)
    return _checked(model, name, parts)


def query_for(model: SavedEstimator, data: Dataset, earlier_rows: int = 0) -> Query:
    try:
        return query_of(model, data.x, None if isinstance(model, Adapter) else data.domain)
    except InputError as error:
        where = f", after its first {earlier_rows:,} rows" * bool(earlier_rows)
        raise InputError(f"{data.origin}{where}: {error}") from error
