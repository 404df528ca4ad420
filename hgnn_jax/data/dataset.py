"""`Dataset`: the rows, labels and domains that reading returns."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import scipy.sparse

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import digest
from hgnn_jax.data.matrices import numbers_or_sparse, row_digests, stacked
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table, concatenated


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Flat rows, each in a named domain."""

    x: np.ndarray | pd.DataFrame  # numbers [rows, columns], sparse if wide; a data frame; or image paths
    y: np.ndarray | None  # [rows], or [rows, labels] for several; None in it marks a gap
    domain: np.ndarray
    origin: str  # where it was read from, for messages
    path: np.ndarray | None = None  # for images and their features: paths under the input folder
    kind: Kind | None = None  # if the format says
    schema: Schema = Schema()
    sparse: bool = False  # absent trailing columns mean zero
    weight: np.ndarray | None = None
    table: Table | None = None  # only during reading: the features, until the schema turns them into `x`
    skipped: tuple[int, ...] = ()  # the places, among the input's rows, of those that hold no data
    inputs: tuple[Path, ...] = ()  # the files that were read, other than images
    kept: pd.DataFrame | None = None  # the cells of `Options.keep`, as text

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
            table=self.table and self.table.take(rows),
            skipped=(),
            kept=None if self.kept is None else self.kept.iloc[rows],
        )

    def one_label(self, index: int) -> tuple[np.ndarray, "Dataset"]:
        """A mask of the rows that have the label at `index`, and those rows with that label alone."""
        y = self.labels()[:, index]
        others = [name for i, name in enumerate(self.schema.labels) if i != index]
        schema = self.schema.updated(with_role(name, "ignored") for name in others)
        return pd.notna(y), dataclasses.replace(self, y=y, schema=schema).take(pd.notna(y))

    def named_labels(self) -> np.ndarray | pd.DataFrame:
        """The labels as the estimators take them: a vector, or a frame of several."""
        y = self.labels()
        return y if y.ndim == 1 else pd.DataFrame(y, columns=self.schema.labels, dtype=y.dtype)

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
        """A sample of at most that many rows, in their order, and always the same one."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:rows]))

    def only(self, name: str) -> "Dataset":
        if name not in self.names:
            raise InputError(f"{self.origin} has no domain {name!r}; it has {listing(self.names)}")
        return dataclasses.replace(self.take(self.domain == name), origin=f"{self.origin}/{name}")

    def files(self) -> list[Path]:
        """Every file that was read."""
        return [*self.inputs, *(map(Path, self.x) if self.is_images else ())]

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
        if scipy.sparse.issparse(self.x):
            return row_digests(self.x)
        return np.array([digest(row + 0) for row in self.x])  # adding 0 turns -0.0 into 0.0

    def fingerprint(self, labels: bool = True) -> str:
        """A digest of the contents, by which a run refuses to resume on other data."""
        columns = list(getattr(self.x, "columns", ["x"]))
        y = self.y if labels and self.y is not None else np.array([0])
        return digest(
            self.row_keys(), columns, self.domain, y, *([] if self.weight is None else [self.weight])
        )


def repeated(name: str, rows: int) -> np.ndarray:
    return np.array([name], object).repeat(rows)


def _check_same_columns(first: Dataset, other: Dataset) -> None:
    if isinstance(first.x, pd.DataFrame) and isinstance(other.x, pd.DataFrame):
        names = [set(part.table.names if part.table else part.x) for part in (first, other)]
        if odd := sorted(names[0] ^ names[1]):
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
    if widen or any(map(scipy.sparse.issparse, xs)):
        return numbers_or_sparse(stacked(xs, max(x.shape[1] for x in xs)), origin)
    return pd.concat(xs, ignore_index=True) if isinstance(xs[0], pd.DataFrame) else np.concatenate(xs)


def combine(parts: Sequence[Dataset], origin: str) -> Dataset:
    """The data sets, end to end."""
    x, paths = _stacked(parts, origin), [part.path for part in parts if part.path is not None]
    ys = [np.full(len(part), None) if part.y is None else part.y for part in parts]
    tables = [part.table for part in parts if part.table]
    weights = [np.ones(len(part)) if part.weight is None else part.weight for part in parts]
    starts = np.cumsum([0, *(len(part) + len(part.skipped) for part in parts)]).tolist()
    return dataclasses.replace(
        parts[0],
        x=x,
        y=None if all(part.y is None for part in parts) else np.concatenate(ys),
        domain=np.concatenate([part.domain for part in parts]),
        path=np.concatenate(paths) if len(paths) == len(parts) else None,
        weight=np.concatenate(weights) if any(part.weight is not None for part in parts) else None,
        skipped=tuple(
            start + row for start, part in zip(starts, parts, strict=False) for row in part.skipped
        ),
        inputs=tuple(path for part in parts for path in part.inputs),
        kept=None if any(part.kept is None for part in parts) else pd.concat([part.kept for part in parts]),
        origin=origin,
        table=concatenated(tables, origin) if tables else None,
    )
