"""The text format of the HGNN authors' scripts."""

import re

import numpy as np

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import lines
from hgnn_jax.data.matrices import numbers


def _fields(line: str) -> list[str]:
    return [field for field in re.split(r"[,\s]+", line) if field]


def is_authors_format(file: File) -> bool:
    head = file.head
    if len(head) < 3 or not head[0].isdigit():
        return False
    offsets = _fields(head[2 if head[1].isdigit() else 1])
    return len(offsets) > 1 and all(map(str.isdigit, offsets))


def read_authors_format(file: File) -> Dataset:
    """The tasks of a file in the authors' format.

    Task count; class count, absent for regression; cumulative offsets; the rows; a line of labels.
    """
    content, path = list(lines(file.text)), file.path
    tasks, classifies = int(content[0][1]), content[1][1].isdigit()
    (number, line), *body = content[2 if classifies else 1 :]
    offsets = np.array(_fields(line), int)
    offsets = offsets if offsets[0] == 0 else np.insert(offsets, 0, 0)
    if len(offsets) != tasks + 1 or (np.diff(offsets) <= 0).any():
        raise InputError(f"{path}, line {number}: expected rising row offsets for {tasks} tasks")
    labels = _fields(body.pop()[1]) if body else []
    if not len(body) == len(labels) == offsets[-1]:
        raise InputError(
            f"{path} should hold {offsets[-1]} rows and a line of as many labels; it may be cut off"
        )
    x = np.zeros((len(body), len(_fields(body[0][1]))), np.float32)
    for row, (number, line) in enumerate(body):
        try:
            x[row] = np.array(_fields(line), float).reshape(x.shape[1])
        except ValueError:
            raise InputError(f"{path}, line {number}: expected {x.shape[1]} numbers") from None
    domain = np.concatenate([repeated(str(i), size) for i, size in enumerate(np.diff(offsets))])
    kind: Kind = "classification" if classifies else "regression"
    return Dataset(numbers(x, path), np.array(labels, object), domain, str(path), kind=kind)
