"""svmlight: `label [qid:task] index:value ...`."""

import io
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import MAX_SPARSE_COLUMNS
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import lines, plain_name
from hgnn_jax.data.matrices import Sparse, check_width, numbers_or_sparse
from hgnn_jax.schema.cells import Place

_SVMLIGHT = re.compile(r"([^\s:,;]+(, ?[^\s:,;]+)*\s+)?(qid:\S+\s*)?(\d+:[-+.\w]+\s*)+(#.*)?")
_LINE = re.compile(r"(?:(?P<label>[^\s:,]+(?:, ?[^\s:,]+)*)(?:\s+|$))?(?:qid:(?P<task>\S*))?(?P<pairs>.*)")


def is_svmlight(file: File) -> bool:
    data = [
        line
        for line in file.head
        if not line.startswith("#") and (" " in line or "\t" in line or ":" in line)
    ]
    return bool(data) and sum(_SVMLIGHT.fullmatch(line) is not None for line in data) >= len(data) / 2


def _matrix(rows: Sequence[str]) -> Sparse:
    """The matrix of these rows of `index:value` pairs. scikit-learn takes only numbers as labels or tasks."""
    from sklearn.datasets import load_svmlight_file

    pairs = (sorted(row.split(), key=lambda pair: (pair.find(":"), pair)) for row in rows)
    text = "".join(f"0 {' '.join(row)}\n" for row in pairs)
    return Sparse(load_svmlight_file(io.BytesIO(text.encode()), dtype=np.float32, zero_based=True)[0])


def _checked(rows: Sequence[str], place: Place, first: int = 0) -> Sparse:
    """`_matrix`, or an error that names the first line at fault, which halving finds."""
    try:
        return _matrix(rows)
    except (ValueError, OverflowError) as error:
        if len(rows) == 1:
            too_wide = f"its columns exceed the limit of {MAX_SPARSE_COLUMNS:,}"
            cause = too_wide if isinstance(error, OverflowError) else f"expected index:value ({error})"
            raise InputError(f"{place(first)}: {cause}") from error
    half = len(rows) // 2
    _checked(rows[:half], place, first)
    return _checked(rows[half:], place, first + half)


def read_svmlight(file: File) -> Dataset:
    """The file's rows. An index is a column number, so all files agree on it."""
    path, content = file.path, ((number, line.partition("#")[0]) for number, line in lines(file.text))
    rows = {number: found for number, line in content if line and (found := _LINE.fullmatch(line))}
    place, y = file.locator(list(rows)), np.array([row["label"] for row in rows.values()], object)
    if file.options.labelled and (several := [i for i, label in enumerate(y) if label and "," in label]):
        raise InputError(
            f"{place(several[0])}: {y[several[0]]!r} is several labels, and multi-label svmlight is not "
            "supported; save a table with a column for each label, and name those with --labels"
        )
    if file.options.labelled and not y.all():
        raise InputError(f"{place(int(pd.isna(y).argmax()))}: the label is missing")
    x = _checked([row["pairs"] for row in rows.values()], place)
    check_width(x.shape[1], path)
    if x.shape[1] > (width := file.options.width or x.shape[1]):
        log.info("%s: ignoring indices from %d up, which the training data do not have", path, width)
    x.resize(len(y), width)
    tasks = np.array([row["task"] or plain_name(path).stem for row in rows.values()], object)
    return Dataset(numbers_or_sparse(x, path), y if y.any() else None, tasks, str(path), sparse=True)
