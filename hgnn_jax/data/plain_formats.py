"""Two plain-text formats of the field: svmlight, and the one the HGNN authors' scripts read."""

import re
from pathlib import Path

import numpy as np

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.limits import check_dense_size
from hgnn_jax.data.record import Dataset, Options, numbers, repeated
from hgnn_jax.data.text import lines

_SVMLIGHT = re.compile(r"([^\s:,;]+\s+)?(qid:\S+\s*)?(\d+:[-+.\w]+\s*)+(#.*)?")


def is_svmlight(head: list[str]) -> bool:
    data = [
        line for line in head if not line.startswith("#") and (" " in line or "\t" in line or ":" in line)
    ]
    return bool(data) and sum(_SVMLIGHT.fullmatch(line) is not None for line in data) >= len(data) / 2


def read_svmlight(text: str, path: Path, options: Options) -> Dataset:
    """`label [qid:task] index:value ...`. An index is a column number, so all files agree on it."""
    labels, tasks, rows, columns, values = [], [], [], [], []
    for number, line in lines(text):
        if not (tokens := line.partition("#")[0].split()):
            continue
        labels.append(None if ":" in tokens[0] else tokens.pop(0))
        if labels[-1] is None and options.labelled:
            raise InputError(f"{path}, line {number}: the label is missing")
        tasks.append(tokens.pop(0)[4:] if tokens and tokens[0].startswith("qid:") else path.stem)
        for token in tokens:
            index, _, value = token.partition(":")
            try:
                columns.append(int(index))
                values.append(float(value))
            except ValueError:
                raise InputError(f"{path}, line {number}: {token!r} is not index:value") from None
            if columns[-1] < 0 or abs(values[-1]) == np.inf:
                raise InputError(
                    f"{path}, line {number}: {token!r} has a negative index or an infinite value"
                )
            rows.append(len(labels) - 1)
    width = options.width or max(columns) + 1
    check_dense_size(len(labels), width, path)
    known = np.array(columns) < width
    if not known.all():
        log.info("%s: ignoring indices from %d up, which the training data do not have", path, width)
    x = np.zeros((len(labels), width), np.float32)
    x[np.array(rows)[known], np.array(columns)[known]] = np.array(values)[known]
    y = np.array(labels, object) if any(labels) else None
    return Dataset(numbers(x, path), y, np.array(tasks, object), str(path), sparse=True)


def _fields(line: str) -> list[str]:
    return [field for field in re.split(r"[,\s]+", line) if field]


def is_authors_format(head: list[str]) -> bool:
    if len(head) < 3 or not head[0].isdigit():
        return False
    offsets = _fields(head[2 if head[1].isdigit() else 1])
    return len(offsets) > 1 and all(map(str.isdigit, offsets))


def read_authors_format(text: str, path: Path) -> Dataset:
    """Task count; class count, absent for regression; cumulative offsets; the rows; a line of labels."""
    content = list(lines(text))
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
