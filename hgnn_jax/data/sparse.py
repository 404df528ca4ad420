"""Sparse matrices: which stay sparse, and what a `Dataset` needs of them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.limits import MAX_SPARSE_COLUMNS

Sparse: TypeAlias = scipy.sparse.csr_array

# Past these a fit on the dense matrix, with its copies and its first layer, would not be done in 4 GB.
_MOST_DENSE_CELLS, _MOST_DENSE_COLUMNS = 50_000_000, 30_000
_FEW_COLUMNS = 200  # condensing would not make them much fewer


def stays_sparse(x: object) -> bool:
    if not scipy.sparse.issparse(x) or x.ndim != 2:  # type: ignore[attr-defined]
        return False
    rows, columns = x.shape  # type: ignore[attr-defined]
    return columns > _MOST_DENSE_COLUMNS or (columns > _FEW_COLUMNS and rows * columns > _MOST_DENSE_CELLS)


def check_width(columns: int, where: object) -> None:
    if columns > MAX_SPARSE_COLUMNS:
        raise InputError(f"{where}: {columns:,} columns exceed the limit of {MAX_SPARSE_COLUMNS:,}")


def as_sparse(x: object, where: object) -> Sparse:
    """A checked copy, in order and without stored zeros."""
    matrix = scipy.sparse.csr_array(x, dtype=np.float32, copy=True)
    check_width(matrix.shape[1], where)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if (is_infinite := np.isinf(matrix.data)).any():
        row, column = (axis[is_infinite.argmax()] for axis in matrix.tocoo().coords)
        raise InputError(f"{where}: infinite value in row {row}, column {column} (counting from 0)")
    return matrix


def stacked(parts: Sequence[object], width: int) -> Sparse:
    """End to end, each widened with zeros."""
    matrices = [scipy.sparse.csr_array(part, copy=True) for part in parts]
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return scipy.sparse.vstack(matrices, "csr")


def row_digests(x: Sparse) -> np.ndarray:
    rows = (slice(start, end) for start, end in zip(x.indptr[:-1], x.indptr[1:], strict=True))
    return np.array([digest(x.indices[row].astype(np.int64), x.data[row]) for row in rows])
