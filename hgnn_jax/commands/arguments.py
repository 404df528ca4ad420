"""What the commands are given: a request to train, a saved model, or a file to write."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.buckets import is_remote, with_addresses
from hgnn_jax.core.io.files import output_path, write_atomically
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.options import Options
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.loading import SavedEstimator, load
from hgnn_jax.estimators.storage import check_not_of_a_model
from hgnn_jax.runs.inputs import Given


class Request(NamedTuple):
    """What the commands that fill a folder are told."""

    out: PathLike
    reading: Options
    given: Given  # the estimator's settings
    identity: Mapping[str, object]  # what must be equal, beside the data, for a rerun to continue
    say: Callable[[str], None]


def _is_same_file(given: PathLike, file: PathLike) -> bool:
    """Whether `file` is the file `given`, by any name."""
    if is_remote(file):
        return with_addresses(os.fspath(given)) == os.fspath(file)
    given = os.path.expanduser(given)
    return os.path.isfile(given) and os.path.isfile(file) and os.path.samefile(given, file)


class OutputFile(NamedTuple):
    """A file that the user named. What is there already is replaced only if they said so."""

    path: str
    overwrite: bool
    inputs: tuple[PathLike, ...] = ()  # the files that the command reads, which are never replaced

    def check(self) -> None:
        path = output_path(self.path)
        if path.is_dir():
            raise InputError(f"{self.path} is a folder; --out needs a file's name")
        check_not_of_a_model(path)
        if path.exists() and (
            same := next((each for each in self.inputs if _is_same_file(each, path)), None)
        ):
            raise InputError(f"{self.path} is an input of this command ({same}); name another file")
        if (path.exists() or os.path.islink(path)) and not self.overwrite:
            raise InputError(f"{self.path} already exists; name a new file, or add --overwrite")

    def write(self, content: bytes | str | Iterable[bytes]) -> None:
        self.check()  # again: the work in between may have taken hours
        write_atomically(output_path(self.path), content)


class SavedModel(NamedTuple):
    """A model's folder, and what the user has said about it since."""

    folder: str
    weights: str | None
    unknown_task: str | None

    def weights_files(self, model: SavedEstimator) -> list[Path]:
        """The files of any pretrained weights that the user keeps."""
        named = (self.weights, model.weights, model.text_encoder)
        return [file for each in named if each for file in (Path(each), *Path(each).expanduser().rglob("*"))]

    def load(self) -> SavedEstimator:
        model = load(self.folder, weights=self.weights)
        if self.unknown_task is None:
            return model
        if isinstance(model, Adapter):
            raise InputError(f"{self.folder} holds an adapted model, so --unknown-task does not apply")
        return model.set_params(unknown_task=self.unknown_task)
