"""A saved model's predictions for a file or folder, as a table."""

import dataclasses

import numpy as np
import pandas as pd

from hgnn_jax.commands.arguments import OutputFile, SavedModel
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.labels.multi_label import MultiLabel
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.base import raw_answers
from hgnn_jax.estimators.loading import SavedEstimator
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.runs.csv_output import to_csv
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


def read_for(model: SavedEstimator, name: str, given: Options) -> Dataset:
    """Reads input for a model. `given.task` is one task for all rows, or the column that names them."""
    options = _options(model.learnt_, given)
    if isinstance(model, Adapter):
        return read(name, options)
    tasks = model.tasks_
    shares, known = model.shares_with_unknown_tasks(), f"the model knows {listing(tasks)}"

    def all_of(task: str, data: Dataset) -> Dataset:
        return dataclasses.replace(data, domain=repeated(task, len(data)))

    if given.task is not None and model.find_tasks(np.array([given.task]))[0][0] >= 0:
        return all_of(given.task, read(name, options))
    try:
        data = read(name, dataclasses.replace(options, task=given.task or options.task))
    except UnknownColumn as error:
        if not (given.task and error.flag == "task"):
            raise
        if shares:
            return all_of(given.task, read(name, options))
        raise InputError(f"unknown task {given.task!r}: {error}; {known}{_ADVICE}") from error
    if given.task and data.schema.task is None:
        if shares:
            return all_of(given.task, data)
        raise InputError(f"unknown task {given.task!r}; {known}{_ADVICE}")
    if len(tasks) == 1 and data.schema.task is None:
        return all_of(str(tasks[0]), data)
    tops = data.top_folders()  # unlabelled images lie at task/image
    if tops is not None and (labels.positions(data.domain, tasks) < 0).all():
        data = dataclasses.replace(data, domain=tops) if (labels.positions(tops, tasks) >= 0).any() else data
    if (unknown := ~model.find_tasks(data.domain)[1]).any():
        row = int(unknown.argmax())
        where = f"row {row + 1}" if data.schema.task else "which does not name its task (give it with --task)"
        raise InputError(f"unknown task {data.domain[row]!r} in {name}, {where}; {known}{_ADVICE}")
    return data


def _answer_columns(
    target: Target, answers: np.ndarray, label: object, probabilities: bool
) -> dict[str, np.ndarray]:
    """The output columns for one label, whose name `label` is None if there is no other."""
    suffix, prefix = ("", "") if label is None else (f"({label})", f"{label}=")
    columns = {f"prediction{suffix}": target.decide(answers)}
    if isinstance(target, Classes):
        columns[f"confidence{suffix}"] = answers[np.arange(len(answers)), target.choose(answers)]
        if probabilities:
            columns |= {f"p({prefix}{name})": p for name, p in zip(target.names, answers.T, strict=True)}
    return columns


def prediction_table(model: SavedEstimator, data: Dataset, probabilities: bool = False) -> pd.DataFrame:
    """A line for each of a table's rows, empty where that holds no data; or for each image, by path."""
    data, target = data.by_path(), model.learnt_.target
    columns = {} if data.path is None else {"path": data.path}
    tasks = (data.domain,) if hasattr(model, "tasks_") else ()
    if tasks:
        columns["task"] = data.domain
    try:
        answers = raw_answers(model, data.x, *tasks)
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error
    if isinstance(target, MultiLabel):
        for label, part, own in zip(target.names, target.parts, target.split(answers), strict=True):
            columns |= _answer_columns(part, own, label, probabilities)
    else:
        columns |= _answer_columns(target, answers, None, probabilities)
    table, lines = pd.DataFrame(columns), np.arange(len(data) + len(data.skipped))
    if not data.skipped:
        return table
    whole = dict.fromkeys(table.select_dtypes("integer"), "Int64")  # or a gap would make floats
    return table.astype(whole).set_axis(np.delete(lines, data.skipped)).reindex(lines)


def predict_file(
    saved: SavedModel, name: str, reading: Options, probabilities: bool, out: OutputFile | None
) -> str:
    """Returns what to print: the predictions themselves, unless they went to `out`."""
    if out is not None:
        out = out._replace(inputs=(name,))
        out.check()
    model = saved.load()
    data = read_for(model, name, reading)
    text = to_csv(prediction_table(model, data, probabilities))
    if out is None:
        return text.removesuffix("\n")
    out._replace(inputs=(*data.files(), *saved.weights_files(model))).write(text)
    return f"{len(data):,} predictions are in {out.path}"
