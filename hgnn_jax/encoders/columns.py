"""Arrays and data frames into plain numbers: columns by name, gaps filled, text as indicators."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import static
from hgnn_jax.data.labels import plain_text
from hgnn_jax.data.limits import check_dense_size
from hgnn_jax.data.record import numbers
from hgnn_jax.encoders.base import Encoder, Layout

MAX_CATEGORIES = 200  # in one column: each is a dense feature
_MEDIAN_ROWS = 2000  # about as many rows give the median of a column without gaps


def as_table(X: Any, what: str = "X") -> np.ndarray | pd.DataFrame:
    """A checked matrix of floats, or a data frame with text for column names."""
    if not isinstance(X, pd.DataFrame):
        try:
            array = X if hasattr(X, "toarray") else np.asarray(X)
        except ValueError as error:
            raise InputError(f"the rows of {what} differ in length") from error
        if array.ndim == 1 and array.dtype.kind in "OU":
            raise InputError(f"{what} must have rows and columns; for image paths, set backbone=")
        if array.dtype != object or array.ndim != 2:
            return numbers(array, what)
        X = pd.DataFrame(array)
    frame = X.infer_objects().rename(columns=str)
    if 0 in frame.shape or frame.columns.has_duplicates:
        raise InputError(f"{what} is empty or has two columns of the same name")
    return frame


def _is_text(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column.dtype)


def _words(column: pd.Series) -> pd.Series:
    """Text as it is compared: `1`, `1.0` and `"1"` are one category, and so are `True` and `TRUE`."""
    codes, values = pd.factorize(column)
    words = [plain_text(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]
    return pd.Series(np.array([*words, None], object)[codes])


def _floats(frame: pd.DataFrame, what: str, empty: Sequence[str] = ()) -> np.ndarray:
    """Text is an error, but for a gap in the columns that were `empty` in training."""
    converted = {}
    for name in (name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)):
        cells = _words(frame[name]).replace({"true": "1", "false": "0"})
        converted[name] = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        bad = np.isnan(converted[name]) & cells.notna().to_numpy()
        if bad.any() and name in empty:
            log.warning("ignoring the text in column %r, which was empty in training", name)
        elif bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"{what}, row {row + 1}, column {name!r}: {frame[name].iloc[row]!r} is not a number"
            )
    x = frame.assign(**converted).to_numpy(float, na_value=np.nan)
    if np.isinf(x).any():
        row, column = np.argwhere(np.isinf(x))[0]
        raise InputError(f"{what}, row {row + 1}, column {frame.columns[column]!r}: the value is infinite")
    return x


def _categories(column: pd.Series) -> list[str]:
    """The commonest values that repeat; ties go by the alphabet."""
    counts = _words(column).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return sorted(counts[counts > 1].index[:MAX_CATEGORIES])


class Columns(Encoder, saved_as="columns"):
    """The output is the numeric columns, a flag for each that had gaps, and the text's indicators."""

    names: list[str] | None = static(default=None)  # None: fitted on an array, so columns go by position
    fill: Sequence[float] = static(default=())  # each numeric column's median
    flagged: Sequence[int] = static(default=())  # the numeric columns that had gaps
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict, metadata={"static": True})
    empty: Sequence[str] = static(default=())  # the numeric columns that had only gaps, and may yet hold text

    def fit(self, X: object, what: str = "X") -> Self:
        table, names, categories, empty = as_table(X, what), None, {}, []
        if isinstance(table, pd.DataFrame):
            names = list(table.columns)
            categories = {name: _categories(table[name]) for name in names if _is_text(table[name])}
            for name in (name for name, known in categories.items() if not known):
                log.info("ignoring column %r: its text never repeats", name)
            empty = [name for name in names if name not in categories and table[name].isna().all()]
            table = _floats(table.drop(columns=list(categories)), what)
        gaps = np.isnan(table)
        flagged = np.flatnonzero(gaps.any(0))
        fill = np.median(table[:: 1 + len(table) // _MEDIAN_ROWS], axis=0).astype(float)
        for column in flagged:
            fill[column] = 0 if gaps[:, column].all() else np.nanmedian(table[:, column])
        if not len(fill) and not any(categories.values()):
            raise InputError(f"{what} has no usable columns: none has numbers or text that repeats")
        return type(self)(names, fill.tolist(), flagged.tolist(), categories, empty)

    @property
    def width(self) -> int:
        return len(self.fill) if self.names is None else len(self.names)

    def layout(self) -> Layout:
        return Layout(self.width, tuple(self.names or ()), (*self.categories, *self.empty))

    def _numeric_names(self) -> list[str]:
        return [name for name in self.names or map(str, range(self.width)) if name not in self.categories]

    def feature_names(self) -> list[str]:
        numeric = self._numeric_names()
        indicated = [name for name, words in self.categories.items() for _ in words]
        return [*numeric, *(numeric[i] for i in self.flagged), *indicated]

    def describe(self) -> list[Mapping[str, object]]:
        """An entry for each feature."""
        numeric = self._numeric_names()
        return [
            *({"column": name, "if_missing": fill} for name, fill in zip(numeric, self.fill, strict=True)),
            *({"is_missing": numeric[i]} for i in self.flagged),
            *({"column": name, "equals": word} for name, words in self.categories.items() for word in words),
        ]

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        table = as_table(X, what)
        if (self.names is None or not isinstance(table, pd.DataFrame)) and table.shape[1] != self.width:
            raise InputError(f"{what} has {table.shape[1]} feature columns, but the model has {self.width}")
        x, extra = table, list[np.ndarray]()
        if self.names is not None:
            frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=self.names)
            x, extra = self._from_frame(frame, self.names, what)
        elif isinstance(table, pd.DataFrame):
            x = _floats(table, what)
        gaps = np.isnan(x)
        if gaps.any():
            x = np.where(gaps, np.array(self.fill, x.dtype), x)
        return np.concatenate([x, gaps[:, self.flagged], *extra], 1) if self.flagged or extra else x

    def _from_frame(
        self, frame: pd.DataFrame, names: list[str], what: str
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        if absent := [name for name in names if name not in frame and self.categories.get(name) != []]:
            raise InputError(f"{what} lacks the columns {listing(absent)}; it has {listing(frame.columns)}")
        check_dense_size(len(frame), len(names) + sum(map(len, self.categories.values())), what)
        indicators = [
            pd.Index(known).get_indexer(_words(frame[name]))[:, None] == np.arange(len(known))
            for name, known in self.categories.items()
            if known
        ]
        return _floats(frame[self._numeric_names()], what, self.empty), indicators
