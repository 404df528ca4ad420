"""Matrices of numbers, dense or sparse: checked, joined and compared."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.limits import MAX_SPARSE_COLUMNS, check_dense_size

Sparse: TypeAlias = scipy.sparse.csr_array

# Past these a fit on the dense matrix, with its copies and its first layer, would not be done in 4 GB.
_MOST_DENSE_CELLS, _MOST_DENSE_COLUMNS = 50_000_000, 30_000

_FEW_COLUMNS = 200  # condensing would not make them much fewer


def _advice(x: np.ndarray) -> str:
    """The rest of a message, in the words that scikit-learn's users know and its checks look for."""
    if x.dtype.kind == "c":
        return ". Complex data not supported"
    if x.ndim == 1:
        return ". Reshape your data: with (-1, 1) for one column, or (1, -1) for one row"
    if x.shape[1:] == (0,):
        return f": 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
    return ""


def numbers(x: Any, where: object) -> np.ndarray:
    """`x` as dense floats, once it is checked to have no infinities. NaN stands for a missing cell."""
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
    return as_sparse(x, where) if stays_sparse(x) else numbers(x, where)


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
    """The matrices end to end, each widened with zeros."""
    matrices = [scipy.sparse.csr_array(part, copy=True) for part in parts]
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return scipy.sparse.vstack(matrices, "csr")


def row_digests(x: Sparse) -> np.ndarray:
    rows = (slice(start, end) for start, end in zip(x.indptr[:-1], x.indptr[1:], strict=True))
    return np.array([digest(x.indices[row].astype(np.int64), x.data[row]) for row in rows])
