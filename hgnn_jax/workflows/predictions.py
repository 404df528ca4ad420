"""A saved model's predictions for a file or folder, as a table."""

import dataclasses

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data import labels
from hgnn_jax.data.reading import read
from hgnn_jax.data.record import Dataset, Options, repeated
from hgnn_jax.data.tables import UnknownColumn
from hgnn_jax.estimators.learnt import FileLayout, Learnt
from hgnn_jax.estimators.loading import SavedEstimator


def file_layout(data: Dataset) -> FileLayout:
    """What a model remembers of its training file, so as to read others like it."""
    return FileLayout(data.options.label, data.options.task, data.options.ignore, data.options.layout)


def _options(learnt: Learnt, given: Options) -> Options:
    """How to read a file like the one that the model was trained on."""
    options = dataclasses.replace(given, labelled=False)
    if file := learnt.file_layout:
        options = dataclasses.replace(
            options, label=file.label, task=file.task, ignore=file.ignore, layout=file.columns
        )
    if table := learnt.encoder.layout():
        options = dataclasses.replace(
            options, layout=options.layout or table.names, text_columns=table.text_columns, width=table.width
        )
    return options


def read_for(model: SavedEstimator, name: str, given: Options) -> Dataset:
    """Reads input for a model. `given.task` is one task for all rows, or the column that names them."""
    options, tasks = _options(model.learnt_, given), getattr(model, "tasks_", None)
    if tasks is None:
        return read(name, options)
    if given.task is not None and labels.positions(np.array([given.task]), tasks)[0] >= 0:
        data = read(name, options)
        return dataclasses.replace(data, domain=repeated(given.task, len(data)))
    try:
        data = read(name, dataclasses.replace(options, task=given.task or options.task))
    except UnknownColumn as error:
        if given.task and error.role == "task":
            raise InputError(
                f"unknown task {given.task!r}: the model knows {listing(tasks)}, and {error}"
            ) from error
        raise
    if given.task and data.options.task is None:
        raise InputError(f"unknown task {given.task!r}; the model knows {listing(tasks)}")
    if len(tasks) == 1 and data.options.task is None:
        return dataclasses.replace(data, domain=repeated(str(tasks[0]), len(data)))
    tops = data.top_folders()  # unlabelled images lie at task/image
    if tops is not None and (labels.positions(data.domain, tasks) < 0).all():
        data = dataclasses.replace(data, domain=tops) if (labels.positions(tops, tasks) >= 0).any() else data
    if (unknown := labels.positions(data.domain, tasks) < 0).any():
        row = int(unknown.argmax())
        where = (
            f"row {row + 1}" if data.options.task else "which does not name its task (give it with --task)"
        )
        raise InputError(
            f"unknown task {data.domain[row]!r} in {name}, {where}; the model knows {listing(tasks)}"
        )
    return data


def prediction_table(model: SavedEstimator, data: Dataset, probabilities: bool = False) -> pd.DataFrame:
    """A table's rows in their order, and images by path."""
    data = data.by_path()
    table = pd.DataFrame({} if data.path is None else {"path": data.path})
    tasks = (data.domain,) if hasattr(model, "tasks_") else ()
    if tasks:
        table["task"] = data.domain
    try:
        if not hasattr(model, "predict_proba"):
            return table.assign(prediction=model.predict(data.x, *tasks))
        p = model.predict_proba(data.x, *tasks)
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error
    classes = model.classes_  # type: ignore[union-attr]
    table = table.assign(prediction=classes[p.argmax(1)], confidence=p.max(1))
    return (
        pd.concat([table, pd.DataFrame(p, columns=[f"p({c})" for c in classes])], axis=1)
        if probabilities
        else table
    )
