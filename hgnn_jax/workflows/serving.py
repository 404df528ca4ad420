"""`predict`, `export` and `features`: a saved model or a backbone put to use."""

import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.files import output_path, to_json, write_atomically
from hgnn_jax.data.matrices import features_file
from hgnn_jax.data.reading import read
from hgnn_jax.data.record import Options
from hgnn_jax.estimators import export as exporting
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.loading import SavedEstimator, load
from hgnn_jax.evaluation.tables import to_csv
from hgnn_jax.workflows import inputs
from hgnn_jax.workflows.predictions import prediction_table, read_for
from hgnn_jax.workflows.study import open_study


class OutputFile(NamedTuple):
    """A file that the user named. What is there already is replaced only if they said so."""

    path: str
    overwrite: bool

    def check(self) -> None:
        path = output_path(self.path)
        if path.is_dir():
            raise InputError(f"{self.path} is a folder; --out needs a file's name")
        if (path.exists() or os.path.islink(path)) and not self.overwrite:
            raise InputError(f"{self.path} already exists; name a new file, or add --overwrite")

    def write(self, content: bytes | str) -> None:
        self.check()  # again: the work in between may have taken hours
        write_atomically(output_path(self.path), content)


class SavedModel(NamedTuple):
    """A model's folder, and what the user has said about it since."""

    folder: str
    weights: str | None
    unknown_task: str | None

    def load(self) -> SavedEstimator:
        model = load(self.folder, weights=self.weights)
        if self.unknown_task is None:
            return model
        if isinstance(model, Adapter):
            raise InputError(f"{self.folder} holds an adapted model, so --unknown-task does not apply")
        return model.set_params(unknown_task=self.unknown_task)


def predict(
    saved: SavedModel, name: str, reading: Options, probabilities: bool, out: OutputFile | None
) -> str:
    """Returns what to print: the predictions themselves, unless they went to `out`."""
    if out is not None:
        out.check()
    model = saved.load()
    data = read_for(model, name, reading)
    text = to_csv(prediction_table(model, data, probabilities))
    if out is None:
        return text.removesuffix("\n")
    out.write(text)
    return f"{len(data):,} predictions are in {out.path}"


def export(saved: SavedModel, out: OutputFile) -> str:
    """Returns what to print."""
    description = out._replace(path=f"{out.path}.json")
    out.check()
    description.check()
    model = saved.load()
    out.write(bytes(exporting.export(model).serialize()))
    description.write(to_json(exporting.describe(model)))
    return f"The artefact is {out.path}; {description.path} describes its inputs and outputs"


def features(
    name: str, given: inputs.Given, out: str, identity: Mapping[str, object], say: Callable[[str], None]
) -> None:
    """Writes a feature file for each domain. `identity` must be equal for a rerun to continue."""
    data = read(name, Options(labelled=False))
    inputs.check_images(data)
    with open_study(out, {**identity, "command": "features", "data": data.fingerprint()}) as study:
        data = inputs.frozen(data, given).data
        for domain in data.names:
            part, file = data.only(domain), re.sub(r"[/\\:]", "_", domain) + ".npz"
            labels = part.y if part.y is not None and all(part.y) else None
            study.write(file, features_file(x=part.x, y=labels, path=part.path))
            say(f"{study.folder / file}: {len(part):,} rows of {part.x.shape[1]:,} features")
