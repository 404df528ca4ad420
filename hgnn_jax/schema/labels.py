"""Labels and task names, of any type, to and from consecutive integers."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.limits import MAX_CLASSES, MAX_PAIRED_TASKS, MAX_TASKS
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.schema import arrow, cells
from hgnn_jax.schema.column import FEW
from hgnn_jax.schema.time_labels import TimeUnit

# Rules of thumb for telling classes from measurements. The command says what it took, and `--kind` decides.
_MOST_TEXT = 0.2  # of the distinct labels; less is taken for slips in a column of numbers
MOST_WHOLE_CLASSES = 20
_MOST_FRACTIONAL_CLASSES = 5
_MOST_UNEVEN = 20  # the largest of many numbered classes over the smallest
_FEWEST_REPEATS = 10  # of a fractional label, on average, for it to be a class
_MOST_SINGLES = 0.1  # the share of whole-numbered classes that may have one row
_MOST_SPELLINGS = 3 * MAX_CLASSES  # more are measurements, or will be refused


def as_vector(values: ArrayLike, rows: int, what: str, gaps: bool = False) -> np.ndarray:
    """One value for each row, or with `gaps` None or NaN in some. A single value stands for all rows."""
    vector = np.asarray(values)
    if isinstance(values, list | tuple) and vector.dtype.kind == "U":  # a NaN among words has become one
        given = np.array(values, object)
        vector = given if gaps or pd.isna(given).any() else vector
    if vector.ndim == 0:
        vector = np.full(rows, vector)
    elif vector.shape[1:] == (1,):
        vector = vector[:, 0]
    if vector.shape != (rows,):
        raise InputError(f"{what} must have one value for each of the {rows} rows, not shape {vector.shape}")
    if not gaps and (missing := pd.isna(vector)).any():
        raise InputError(f"{what} is missing in row {int(missing.argmax()) + 1}")
    return vector


def with_gaps(y: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """The labels as objects, with None where the mask holds."""
    objects = pd.Series(y, dtype=None if y.dtype.kind in "mM" else object).to_numpy(object, copy=True)
    objects[is_gap] = None
    return objects


def in_one_spelling(vector: np.ndarray, what: str) -> np.ndarray:
    """Labels or tasks in which `1`, `1.0` and `+1` are whichever is the commonest. Gaps stay."""
    if vector.dtype.kind not in "OU" or len(set(vector[: 2 * _MOST_SPELLINGS])) > _MOST_SPELLINGS:
        return vector
    if len(set(cells.keys(distinct := [v for v in set(vector) if pd.notna(v)]))) == len(distinct):
        return vector
    if cells.are_codes(distinct):
        return vector
    codes, values = pd.factorize(vector)
    usual = cells.unified(values.tolist(), np.bincount(codes[codes >= 0]))
    changed = [f"{str(old)!r} as {str(new)!r}" for old, new in zip(values, usual, strict=True) if old != new]
    log.warning(
        "among the %s, counting %s%s",
        what,
        Cell(", ".join(sorted(changed)[:3])),
        " and so on" * (len(changed) > 3),
    )
    return np.array([*usual, None], object)[codes].astype(vector.dtype)


class _Numbered(str):
    """A whole number as it was written, which sorts by its value."""

    def __lt__(self, other: str) -> bool:
        return (int(self), str(self)) < (int(other), str(other))

    def __gt__(self, other: str) -> bool:
        return _Numbered(other) < self


def sorting_as_numbers(vector: np.ndarray) -> np.ndarray:
    """The same text, which if it is all whole numbers sorts as they do in a data frame: 2 before 10.

    Codes with leading zeros are text in a data frame too.
    """
    codes, values = pd.factorize(vector)
    if not all(
        isinstance(value, str) and re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,29})", value) for value in values
    ):
        return vector
    return np.array([*map(_Numbered, values), None], object)[codes]


def encode(vector: np.ndarray, what: str, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each row's index among them."""
    vector = in_one_spelling(vector, what)
    if vector.dtype == object and not any(isinstance(value, str) for value in vector):
        vector = np.array(vector.tolist())
    try:
        names, codes = np.unique(vector, return_inverse=True)
    except TypeError as error:
        raise InputError(f"the {what} mix text and numbers; use one kind") from error
    if len(names) > most:
        raise InputError(f"{len(names):,} {what} exceed the limit of {most:,}; is that the right column?")
    spellings: dict[str, object] = {}
    for name in names:
        if (first := spellings.setdefault(cells.plain_text(name).rstrip("."), name)) != name:
            log.warning("%s count as different %s; is one mistyped?", Cell(listing([first, name])), what)
    return names, codes.astype(np.int32)


def encode_classes(y: ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = encode(as_vector(y, rows, "the label"), "classes", MAX_CLASSES)
    names = [str(name).strip() for name in classes]
    are_languages = len(names) > FEW and all(re.fullmatch("[a-z]{3}", name) for name in names)
    if gaps := [i for i, name in enumerate(names) if name == "" or (name == "nan" and not are_languages)]:
        raise InputError(f"the label is missing in row {int((codes == gaps[0]).argmax()) + 1}")
    if len(classes) < 2:
        raise InputError(f"there is only one class ({listing(classes)}); classification needs at least two")
    return classes, codes


def encode_groups(values: ArrayLike | None, rows: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The names of the tasks or domains, and each row's index. None puts all rows in one."""
    most = MAX_TASKS if what == "task" else MAX_PAIRED_TASKS
    return encode(as_vector(0 if values is None else values, rows, f"the {what}"), f"{what}s", most)


def positions(vector: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each value's index in `names`, or -1. `7`, `"7"` and `7.0` match where that is unambiguous."""
    codes, values = pd.factorize(vector)
    return np.append(cells.find(values, names), np.int32(-1))[codes]


def lookup(values: ArrayLike, names: np.ndarray, rows: int, what: str, advice: str = "") -> np.ndarray:
    """Each value's index in `names`. An unknown one is an error, whose message ends in the `advice`."""
    vector = as_vector(values, rows, f"the {what}")
    codes = positions(vector, names)
    if (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f"unknown {what} {str(vector[row])!r} in row {row + 1}; the model knows {listing(names)}{advice}"
        )
    return codes


def as_values(y: ArrayLike, rows: int, what: str = "the target", gaps: bool = False) -> np.ndarray:
    """The labels as floats; durations and dates as seconds."""
    vector = as_vector(y, rows, what, gaps)
    if unit := TimeUnit.of(vector):
        return unit.seconds(vector)
    values = pd.to_numeric(pd.Series(vector), errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(values) & pd.notna(vector)).any():
        raise InputError(
            f"{what} in row {bad.argmax() + 1}, {str(vector[bad.argmax()])!r}, is not a finite number"
        )
    return values


def as_weights(weights: ArrayLike, rows: int) -> np.ndarray:
    vector = as_vector(weights, rows, "the weight")
    values = pd.to_numeric(pd.Series(vector), errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(values) | (values < 0)).any():
        row = int(bad.argmax())
        raise InputError(f"the weight in row {row + 1}, {str(vector[row])!r}, is not a number from 0 up")
    if not values.any():
        raise InputError("every row's weight is zero")
    return values


def as_columns(y: object, rows: int) -> pd.DataFrame | None:
    """Several labels as a frame with a column for each, in which gaps are allowed; None for one label."""
    if isinstance(y, list | tuple):
        y = np.array(y, object)  # or a NaN among text would become a word
    elif not isinstance(y := arrow.to_pandas(y), pd.DataFrame):
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if y.ndim != 2 or y.shape[1] < 2:  # type: ignore[attr-defined]
        return None
    frame = pd.DataFrame(y).reset_index(drop=True)
    if len(frame) != rows:
        raise InputError(f"the labels must have a row for each of the {rows} rows, not shape {frame.shape}")
    if frame.columns.has_duplicates:
        raise InputError(f"two label columns are named {listing(frame.columns[frame.columns.duplicated()])}")
    return frame


def counted_rows(has_label: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """A mask of the rows that there is something to learn from."""
    counts = has_label
    if not has_label.all():
        log.warning("leaving out the rows that have no label (%d)", (~has_label).sum())
    if weight is not None and not weight.all():
        log.warning("leaving out the rows of weight 0 (%d)", (weight == 0).sum())
        counts = counts & (weight > 0)
    if not counts.any():
        raise InputError("no row has both a label and a weight above 0")
    return counts


def _has_leading_zero(label: object) -> bool:
    return re.match(r"0\d", str(label)) is not None


def infer_kind(y: np.ndarray) -> tuple[Kind, str]:
    """Whether the labels are classes or measurements, and the reason."""
    counts = pd.Series(y).value_counts()
    if TimeUnit.of(y) and len(counts) > MOST_WHOLE_CLASSES:
        return "regression", "the labels are dates or durations"
    if TimeUnit.of(y):
        return "classification", f"the labels take only {len(counts)} values"
    values = pd.to_numeric(counts.index.to_series(), errors="coerce").to_numpy(float)
    if np.isnan(values).mean() > _MOST_TEXT or any(map(_has_leading_zero, counts.index)):
        return "classification", "the labels are text"
    if len(counts) <= len(y) / 4 and np.isnan(values).any() and cells.are_codes(counts.index):
        return "classification", "the labels are codes"
    whole = (values == np.round(values)).all()
    few = MOST_WHOLE_CLASSES if whole else _MOST_FRACTIONAL_CLASSES
    if len(counts) <= few and len(counts) <= len(y) / 2:
        return "classification", f"the labels take only {len(counts)} values"
    numbered = whole and values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    if numbered and counts.min() >= max(2, counts.max() / _MOST_UNEVEN):
        return "classification", f"the labels number {len(counts)} groups of similar size"
    return "regression", f"the labels are {len(counts):,} different numbers"


def are_measurements(y: np.ndarray) -> bool:
    """Whether the labels are numbers that can hardly be classes: many, and with values that seldom repeat."""
    counts = pd.Series(y).infer_objects().value_counts()
    if counts.index.dtype.kind not in "iuf" or infer_kind(y)[0] == "classification":
        return False
    values = counts.index.to_numpy(float)
    if (values % 1 != 0).any():
        return len(counts) > max(MOST_WHOLE_CLASSES, len(y) / _FEWEST_REPEATS)
    is_numbered = values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    return len(counts) > MOST_WHOLE_CLASSES and (counts == 1).mean() > _MOST_SINGLES and not is_numbered


def are_continuous(y: ArrayLike) -> bool:
    """Whether any column of these labels has measurements, and not all whole numbers."""
    given = y if isinstance(y, pd.DataFrame) else np.asarray(arrow.to_pandas(y))
    if given.ndim not in (1, 2):
        return False
    columns = (column.dropna().infer_objects().to_numpy() for _, column in pd.DataFrame(given).items())
    return any(
        own.dtype.kind == "f" and (own > np.floor(own)).any() and are_measurements(own) for own in columns
    )
