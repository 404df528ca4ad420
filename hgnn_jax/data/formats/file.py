"""A file that is about to be read, with what its format is recognised by."""

import dataclasses
import functools
import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgnn_jax.data.formats.text import lines, read_text
from hgnn_jax.data.options import Options
from hgnn_jax.schema.cells import Place

_HEAD_LINES = 10


@dataclasses.dataclass
class File:
    path: Path
    options: Options

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @functools.cached_property
    def magic(self) -> bytes:
        """The first bytes."""
        with self.path.open("rb") as stream:
            return stream.read(8)

    @functools.cached_property
    def zipped_names(self) -> list[str]:
        """The members' names, if the file is a whole zip archive."""
        if not zipfile.is_zipfile(self.path):
            return []
        with zipfile.ZipFile(self.path) as archive:
            return archive.namelist()

    @functools.cached_property
    def text(self) -> bytes:
        return read_text(self.path, self.options.encoding, self.options.letters)

    @functools.cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank."""
        return [line for _, line in itertools.islice(lines(self.text), _HEAD_LINES)]

    def locator(self, numbers: Sequence[int] | np.ndarray) -> Place:
        """Names a row in a message, given each row's line number."""
        path = self.path  # so that the text is not kept alive
        return lambda row: f"{path}, line {numbers[row]}"
