"""A saved model's predictions for a file or folder, as a table."""

import dataclasses
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from hgnn_jax.data.errors import InputError, listing
from hgnn_jax.data.reading import read
from hgnn_jax.data.record import Dataset, Options, repeated
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.estimators.columns import Columns
from hgnn_jax.estimators.loading import Model


def file_layout(data: Dataset) -> dict[str, object]:
    """What a model remembers of its training file, so as to read others like it."""
    return {name: getattr(data.options, name) for name in ("label", "task", "ignore", "layout")}


def _options(model: Model, given: Options) -> Options:
    known: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in (model.file_layout_ or {}).items()
    }
    if isinstance(model.inputs_, Columns):
        known["layout"] = known.get("layout") or tuple(model.inputs_.names or ())
        known |= {"text_columns": tuple(model.inputs_.categories), "width": model.inputs_.width}
    return dataclasses.replace(given, labelled=False, **known)


def read_for(model: Model, name: str, given: Options) -> Dataset:
    """Reads input for a model. `given.task` is one task for all rows, or the column that names them."""
    options, tasks = _options(model, given), getattr(model, "tasks_", None)
    if tasks is None:
        return read(name, options)
    if given.task is not None and labels.positions(np.array([given.task]), tasks)[0] >= 0:
        data = read(name, options)
        return dataclasses.replace(data, domain=repeated(given.task, len(data)))
    try:
        data = read(name, dataclasses.replace(options, task=given.task or options.task))
    except InputError as error:
        if given.task and "(--task)" in str(error):
            raise InputError(
                f"unknown task {given.task!r}: the model knows {listing(tasks)}, and {error}"
            ) from error
        raise
    if given.task and data.options.task is None:
        raise InputError(f"unknown task {given.task!r}; the model knows {listing(tasks)}")
    if len(tasks) == 1 and data.options.task is None:
        return dataclasses.replace(data, domain=repeated(str(tasks[0]), len(data)))
    if data.is_images and data.path is not None and (labels.positions(data.domain, tasks) < 0).all():
        tops = np.array([PurePosixPath(path).parts[0] for path in data.path], object)  # task/image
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


def prediction_table(model: Model, data: Dataset, probabilities: bool = False) -> pd.DataFrame:
    """A table's rows in their order, and images by path."""
    if data.is_images and data.path is not None:
        data = data.take(np.argsort(data.path, kind="stable"))
    table = pd.DataFrame({} if data.path is None else {"path": data.path})
    tasks = () if isinstance(model, DomainAdapter) else (data.domain,)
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
