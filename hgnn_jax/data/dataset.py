"""The record that every reader returns, and the options that readers take."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import DateOrder, Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data import sparse as sparse_rows
from hgnn_jax.schema.meaning import Meaning


@dataclasses.dataclass(frozen=True)
class Options:
    """How to read. Columns go by their names or zero-based positions."""

    label: str | None = None
    task: str | None = None
    ignore: tuple[str, ...] = ()
    header: bool | None = None
    decimal: str | None = None
    labelled: bool = True  # False: labels may be absent, wholly or in part
    # What a file read earlier (the source, or the training data) tells about this one:
    layout: tuple[str, ...] = ()  # all its columns, in order
    text_columns: tuple[str, ...] = ()
    width: int | None = None  # its number of feature columns
    _: dataclasses.KW_ONLY
    labels: tuple[str, ...] = ()  # several, in place of `label`; they may have gaps
    weight: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    meanings: Mapping[str, Meaning] = dataclasses.field(default_factory=dict, hash=False)  # as found earlier

    @property
    def label_columns(self) -> tuple[str, ...]:
        return self.labels if self.label is None else (self.label,)

    @property
    def not_features(self) -> set[str]:
        return {name for name in (*self.label_columns, self.task, self.weight, *self.ignore) if name}

    def is_unused(self, name: str) -> bool:
        """Whether this is a column that no model will look at, so that what it holds does not matter."""
        if self.labelled or not self.meanings or name in self.not_features:
            return False
        return name not in self.meanings or self.meanings[name].kind == "identifier"


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Flat rows, each in a named domain."""

    x: np.ndarray | pd.DataFrame  # numbers [rows, columns], sparse if wide; a data frame; or image paths
    y: np.ndarray | None  # [rows], or [rows, labels] for `options.labels`; None in it marks a gap
    domain: np.ndarray
    origin: str  # where it was read from, for messages
    path: np.ndarray | None = None  # for images and their features: paths under the input folder
    kind: Kind | None = None  # if the format says
    options: Options = Options()  # how to read another file like this one
    sparse: bool = False  # absent trailing columns mean zero
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.domain)

    @property
    def is_images(self) -> bool:
        return self.x.ndim == 1

    @property
    def names(self) -> list[str]:
        return list(pd.unique(self.domain))

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these indices, or where this mask holds."""
        return dataclasses.replace(
            self,
            x=self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows],
            y=None if self.y is None else self.y[rows],
            domain=self.domain[rows],
            path=None if self.path is None else self.path[rows],
            weight=None if self.weight is None else self.weight[rows],
        )

    def one_label(self, index: int) -> tuple[np.ndarray, "Dataset"]:
        """Of several labels: a mask of the rows that have this one, and those rows with it alone."""
        y = self.labels()[:, index]
        options = dataclasses.replace(self.options, label=self.options.labels[index], labels=())
        return pd.notna(y), dataclasses.replace(self, y=y, options=options).take(pd.notna(y))

    def named_labels(self) -> np.ndarray | pd.DataFrame:
        """As the estimators take them."""
        y = self.labels()
        return y if y.ndim == 1 else pd.DataFrame(y, columns=list(self.options.labels))

    def by_path(self) -> "Dataset":
        """Images in the order of their paths, in which people look for them; other rows as they are."""
        if self.is_images and self.path is not None:
            return self.take(np.argsort(self.path, kind="stable"))
        return self

    def top_folders(self) -> np.ndarray | None:
        """The first part of each image's path; None for other rows."""
        if self.is_images and self.path is not None:
            return np.array([PurePosixPath(path).parts[0] for path in self.path], object)
        return None

    def sample(self, rows: int) -> "Dataset":
        """At most that many rows, in their order, and always the same ones."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:rows]))

    def only(self, name: str) -> "Dataset":
        if name not in self.names:
            raise InputError(f"{self.origin} has no domain {name!r}; it has {listing(self.names)}")
        return dataclasses.replace(self.take(self.domain == name), origin=f"{self.origin}/{name}")

    def labels(self) -> np.ndarray:
        if self.y is None:
            wanted = "put the images in one folder per class" if self.is_images else "name them with --label"
            raise InputError(f"{self.origin} has no labels; {wanted}")
        return self.y

    def row_keys(self) -> np.ndarray:
        """A key for each row that is equal exactly where the rows' contents are."""
        if self.is_images:
            from hgnn_jax.data.images import content_digests

            return np.array(content_digests(self.x))
        if isinstance(self.x, pd.DataFrame):
            return pd.util.hash_pandas_object(self.x, index=False).to_numpy()
        if isinstance(self.x, sparse_rows.Sparse):
            return sparse_rows.row_digests(self.x)
        return np.array([digest(row + 0) for row in self.x])  # adding 0 turns -0.0 into 0.0

    def fingerprint(self, labels: bool = True) -> str:
        """Changes whenever the contents do; used to refuse resuming on other data."""
        columns = list(getattr(self.x, "columns", ["x"]))
        y = self.y if labels and self.y is not None else np.array([0])
        return digest(
            self.row_keys(), columns, self.domain, y, *([] if self.weight is None else [self.weight])
        )


def repeated(name: str, rows: int) -> np.ndarray:
    return np.array([name], object).repeat(rows)


def _advice(x: np.ndarray) -> str:
    """In the words that scikit-learn's users know, and its checks look for."""
    if x.dtype.kind == "c":
        return ". Complex data not supported"
    if x.ndim == 1:
        return ". Reshape your data: with (-1, 1) for one column, or (1, -1) for one row"
    if x.shape[1:] == (0,):
        return f": 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
    return ""


def numbers(x: Any, where: object) -> np.ndarray:
    """Checks that `x` is a table of numbers without infinities. NaN stands for a missing cell."""
    if x.ndim != 2 or x.dtype.kind not in "biuf" or 0 in x.shape:
        raise InputError(f"{where}: expected rows of numbers, found {x.dtype} of shape {x.shape}{_advice(x)}")
    check_dense_size(x.shape[0], x.shape[1], where)
    x = x.toarray() if hasattr(x, "toarray") else x
    x = np.asarray(x, np.result_type(x.dtype, np.float32))
    if np.isinf(x).any():
        row, column = np.argwhere(np.isinf(x))[0]
        raise InputError(f"{where}: infinite value in row {row}, column {column} (counting from 0)")
    return x


def numbers_or_sparse(x: object, where: object) -> np.ndarray:
    """As `numbers`, but a sparse matrix that is too large to make dense stays sparse."""
    return sparse_rows.as_sparse(x, where) if sparse_rows.stays_sparse(x) else numbers(x, where)


def _check_same_columns(first: Dataset, other: Dataset) -> None:
    if isinstance(first.x, pd.DataFrame) and isinstance(other.x, pd.DataFrame):
        if odd := sorted(set(first.x.columns) ^ set(other.x.columns)):
            raise InputError(f"{first.origin} and {other.origin} differ in their columns: {listing(odd)}")
    elif (
        isinstance(first.x, pd.DataFrame) or isinstance(other.x, pd.DataFrame) or first.x.ndim != other.x.ndim
    ):
        raise InputError(f"{first.origin} and {other.origin} hold different kinds of data")
    elif first.x.shape[1:] != other.x.shape[1:]:
        raise InputError(
            f"{first.origin} has {first.x.shape[1]} columns but {other.origin} has {other.x.shape[1]}"
        )


def _stacked(parts: Sequence[Dataset], origin: str) -> np.ndarray | pd.DataFrame:
    xs = [part.x for part in parts]
    if not (widen := all(part.sparse for part in parts)):
        for other in parts[1:]:
            _check_same_columns(parts[0], other)
    if widen or any(isinstance(x, sparse_rows.Sparse) for x in xs):
        return numbers_or_sparse(sparse_rows.stacked(xs, max(x.shape[1] for x in xs)), origin)
    return pd.concat(xs, ignore_index=True) if isinstance(xs[0], pd.DataFrame) else np.concatenate(xs)


def combine(parts: Sequence[Dataset], origin: str) -> Dataset:
    """Joins data sets end to end."""
    x, paths = _stacked(parts, origin), [part.path for part in parts if part.path is not None]
    ys = [np.full(len(part), None) if part.y is None else part.y for part in parts]
    weights = [part.weight for part in parts if part.weight is not None]
    return dataclasses.replace(
        parts[0],
        x=x,
        y=None if all(part.y is None for part in parts) else np.concatenate(ys),
        domain=np.concatenate([part.domain for part in parts]),
        path=np.concatenate(paths) if len(paths) == len(parts) else None,
        weight=np.concatenate(weights) if len(weights) == len(parts) else None,
        origin=origin,
    )
