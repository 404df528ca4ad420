"""A file that is about to be read, with what its format is recognised by."""

import dataclasses
import functools
import itertools
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hgnn_jax.data.formats.text import lines, read_text, text_blocks
from hgnn_jax.data.options import Options
from hgnn_jax.schema.cells import Place

_HEAD_LINES = 10


@dataclasses.dataclass
class File:
    path: Path
    options: Options
    block_bytes: int | None = None  # if it is to be read in blocks; then `text` is only the first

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
        if self.block_bytes and any(lines(first := next(self.blocks()))):
            return first
        return read_text(self.path, self.options.encoding, self.options.letters)

    def blocks(self) -> Iterator[bytes]:
        """The whole text, in blocks of whole lines."""
        if self.block_bytes is None:
            return iter([self.text])
        return text_blocks(self.path, self.block_bytes, self.options.encoding, self.options.letters)

    @functools.cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank."""
        return [line for _, line in itertools.islice(lines(self.text), _HEAD_LINES)]

    def locator(self, numbers: Sequence[int] | np.ndarray) -> Place:
        """Names a row in a message, given each row's line number."""
        path = self.path  # so that the text is not kept alive
        return lambda row: f"{path}, line {numbers[row]}"

    def row_locator(self, earlier_rows: int) -> Place:
        """Names a row of a block, by its number in the whole file."""
        path = self.path
        return lambda row: f"{path}, row {earlier_rows + row + 1}"
