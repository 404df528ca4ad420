"""What the commands are given: a request to train, a saved model, or a file to write."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import output_path, write_atomically
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.options import Options
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.loading import SavedEstimator, load
from hgnn_jax.runs.inputs import Given


class Request(NamedTuple):
    """What both commands are told."""

    out: PathLike
    reading: Options
    given: Given  # the estimator's settings
    identity: Mapping[str, object]  # what must be equal, beside the data, for a rerun to continue
    say: Callable[[str], None]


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
