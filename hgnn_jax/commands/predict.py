"""A saved model's predictions for a file or folder, as a table."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.commands.arguments import OutputFile, SavedModel
from hgnn_jax.commands.scoring import query_for, read_for
from hgnn_jax.core.errors import InputError
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.options import Options
from hgnn_jax.encoders.labels.multi_label import MultiLabel, by_label
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.estimators.drift.findings import note_drift
from hgnn_jax.estimators.drift.summaries import Summaries
from hgnn_jax.estimators.loading import SavedEstimator
from hgnn_jax.estimators.query import Query, drift_of
from hgnn_jax.runs.csv_output import to_csv

_BETWEEN_CLASSES = "|"
_PIECE_BYTES = 1 << 20


class Wanted(NamedTuple):
    """The columns that are asked for, beside the prediction."""

    probabilities: bool = False
    coverage: float | None = None
    contributions: int = 0


def _region_columns(target: Target, region: np.ndarray) -> dict[str, np.ndarray]:
    if not isinstance(target, Classes):
        return {"lower": region[:, 0], "upper": region[:, 1]}
    sets, place = np.unique(region, axis=0, return_inverse=True)
    return {
        "set": np.array([_BETWEEN_CLASSES.join(map(str, target.names[own])) for own in sets], object)[place]
    }


def _largest(contributions: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
    names, values = contributions.columns[1:].to_numpy(object), contributions.to_numpy()[:, 1:]
    columns = {}
    for rank, chosen in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[:count], 1):
        columns[f"column_{rank}"] = names[chosen]
        columns[f"contribution_{rank}"] = values[np.arange(len(values)), chosen].astype(np.float32)
    return columns


def _answer_columns(query: Query, wanted: Wanted) -> dict[str, np.ndarray]:
    """The output columns. With several labels, each has its label's name in brackets."""
    target, columns = query.state.target, {}
    regions = None if wanted.coverage is None else query.extents(wanted.coverage)
    contributions = query.contributions() if wanted.contributions else None
    for i, (part, answers) in enumerate(zip(target.columns(), by_label(target, query.answers), strict=True)):
        label = target.names[i] if isinstance(target, MultiLabel) else None
        suffix, prefix = ("", "") if label is None else (f"({label})", f"{label}=")
        columns[f"prediction{suffix}"] = part.decide(answers)
        if isinstance(part, Classes):
            columns[f"confidence{suffix}"] = answers[np.arange(len(answers)), part.choose(answers)]
            if wanted.probabilities:
                columns |= {f"p({prefix}{name})": p for name, p in zip(part.names, answers.T, strict=True)}
        more = _region_columns(part, regions[i]) if regions else {}
        more |= _largest(contributions[i], wanted.contributions) if contributions else {}
        columns |= {name + suffix: own for name, own in more.items()}
    return columns


def _table(data: Dataset, query: Query, wanted: Wanted) -> pd.DataFrame:
    columns = {} if data.kept is None else {name: own.to_numpy(object) for name, own in data.kept.items()}
    ours = {} if data.path is None else {"path": data.path}
    if query.has_tasks and not ("task" in columns and data.schema.tasks == ["task"]):
        ours["task"] = data.domain
    ours |= _answer_columns(query, wanted)
    if twice := [name for name in columns if name in ours]:
        raise InputError(
            f"--keep cannot copy column {twice[0]!r}, as the output has one of that name; rename it"
        )
    table, lines = pd.DataFrame(columns | ours), np.arange(len(data) + len(data.skipped))
    if not data.skipped:
        return table
    whole = dict.fromkeys(table.select_dtypes("integer"), "Int64")  # or a gap would make floats
    return table.astype(whole).set_axis(np.delete(lines, data.skipped)).reindex(lines)


def prediction_table(model: SavedEstimator, data: Dataset) -> pd.DataFrame:
    """A line for each of a table's rows, empty where that holds no data; or for each image, by path."""
    data = data.by_path()
    return _table(data, query_for(model, data), Wanted())


def _write_predictions(
    model: SavedEstimator, name: str, reading: Options, wanted: Wanted, file: IO[bytes]
) -> tuple[int, set[Path]]:
    """Writes the CSV, and notes any drift. Returns the number of predictions, and the files read."""
    rows, files, tally = 0, set(), None
    for data in map(Dataset.by_path, read_for(model, name, reading)):
        query = query_for(model, data, rows)
        kept = () if data.kept is None else data.kept.columns
        file.write(to_csv(_table(data, query, wanted), header=not rows, copied=kept).encode())
        if isinstance(model.learnt_.summaries, Summaries):
            tally = query.tally() if tally is None else tally.plus(query.tally())
        rows += len(data)
        files.update(data.files())
    if tally is not None:
        note_drift(drift_of(model.learnt_, tally))
    return rows, files


def predict_file(
    saved: SavedModel,
    name: str,
    reading: Options,
    wanted: Wanted,
    out: OutputFile | None,
    say: Callable[[str], None],
) -> None:
    """Writes the predictions to `out`, or else says them; in either case, only once all are made."""
    if out is not None:
        out._replace(inputs=(name,)).check()
    model = saved.load()
    with tempfile.TemporaryFile() as file:
        rows, files = _write_predictions(model, name, reading, wanted, file)
        file.seek(0)
        pieces = iter(lambda: b"".join(file.readlines(_PIECE_BYTES)), b"")
        if out is None:
            for piece in pieces:
                say(piece.decode().removesuffix("\n"))
        else:
            out._replace(inputs=(*files, *saved.weights_files(model))).write(pieces)
            say(f"{rows:,} predictions are in {out.path}")
