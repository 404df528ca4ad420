"""Plain text that is no table: svmlight, what the HGNN authors' scripts read, and a sentence a line."""

import re
from array import array
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, Options, numbers, numbers_or_sparse, repeated
from hgnn_jax.data.formats.compressed import plain_name
from hgnn_jax.data.formats.text import lines
from hgnn_jax.data.sparse import Sparse, check_width
from hgnn_jax.schema.meaning import in_use

_SVMLIGHT = re.compile(r"([^\s:,;]+\s+)?(qid:\S+\s*)?(\d+:[-+.\w]+\s*)+(#.*)?")


def is_svmlight(head: list[str]) -> bool:
    data = [
        line for line in head if not line.startswith("#") and (" " in line or "\t" in line or ":" in line)
    ]
    return bool(data) and sum(_SVMLIGHT.fullmatch(line) is not None for line in data) >= len(data) / 2


def read_svmlight(text: bytes, path: Path, options: Options) -> Dataset:
    """`label [qid:task] index:value ...`. An index is a column number, so all files agree on it."""
    labels, tasks, name = [], [], plain_name(path).stem
    ends, columns, values = [0], array("q"), array("d")
    for number, line in lines(text):
        if not (tokens := line.partition("#")[0].split()):
            continue
        labels.append(None if ":" in tokens[0] else tokens.pop(0))
        if labels[-1] is None and options.labelled:
            raise InputError(f"{path}, line {number}: the label is missing")
        tasks.append(tokens.pop(0)[4:] if tokens and tokens[0].startswith("qid:") else name)
        for token in tokens:
            index, _, value = token.partition(":")
            try:
                columns.append(int(index))
                values.append(float(value))
            except (ValueError, OverflowError):
                raise InputError(f"{path}, line {number}: {token!r} is not index:value") from None
            if columns[-1] < 0 or abs(values[-1]) == np.inf:
                raise InputError(
                    f"{path}, line {number}: {token!r} has a negative index or an infinite value"
                )
        ends.append(len(columns))
    indices = np.array(columns)
    check_width(found := int(indices.max(initial=0)) + 1, path)
    if found > (width := options.width or found):
        log.info("%s: ignoring indices from %d up, which the training data do not have", path, width)
    x = Sparse((np.array(values, np.float32), indices, ends), (len(labels), found))
    x.resize(len(labels), width)
    y = np.array(labels, object) if any(labels) else None
    return Dataset(numbers_or_sparse(x, path), y, np.array(tasks, object), str(path), sparse=True)


def are_sentences(head: list[str], path: Path, options: Options) -> bool:
    """Whether this is a `.txt` without columns or a header, for a model that takes one column of text."""
    used = in_use(options.meanings)
    if len(used) != 1 or options.meanings[used[0]].kind != "text" or options.delimiter or options.header:
        return False
    has_header = used[0].casefold() in re.split(r'"? ?[,;|] ?"?', head[0].casefold().strip('"'))
    return (
        plain_name(path).suffix.lower() == ".txt"
        and not has_header
        and not all("\t" in line for line in head)
    )


def read_sentences(text: bytes, path: Path, options: Options) -> Dataset:
    (name,) = in_use(options.meanings)
    x = pd.DataFrame({name: [line for _, line in lines(text)]})
    return Dataset(x, None, repeated(plain_name(path).stem, len(x)), str(path))


def _fields(line: str) -> list[str]:
    return [field for field in re.split(r"[,\s]+", line) if field]


def is_authors_format(head: list[str]) -> bool:
    if len(head) < 3 or not head[0].isdigit():
        return False
    offsets = _fields(head[2 if head[1].isdigit() else 1])
    return len(offsets) > 1 and all(map(str.isdigit, offsets))


def read_authors_format(text: bytes, path: Path) -> Dataset:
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
