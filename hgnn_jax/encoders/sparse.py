"""Sparse matrices that are too wide to make dense."""

from typing import Self

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import Part, static
from hgnn_jax.data.matrices import Sparse, as_sparse, numbers
from hgnn_jax.encoders.base import Encoder, LabelSource, Layout, TrainingLabels
from hgnn_jax.encoders.condensing import Condenser

_MOST_FEATURES = 200_000  # the commonest are kept
_AXES = 64


class Vocabulary(Part, saved_as="vocabulary"):
    """TF-IDF, on the columns that training has filled."""

    kept: np.ndarray  # in order
    rarity: np.ndarray

    @classmethod
    def fit(cls, x: Sparse) -> Self:
        columns, rows = np.unique(x.indices, return_counts=True)
        common = np.sort(np.argsort(-rows, kind="stable")[:_MOST_FEATURES])
        rarity = 1 + np.log((1 + x.shape[0]) / (1 + rows[common]))
        return cls(columns[common].astype(np.int32), rarity.astype(np.float32))

    def apply(self, x: Sparse) -> Sparse:
        """The TF-IDF weights of `x`, in rows of length 1."""
        x = x[:, self.kept].astype(np.float32)
        x.data = np.nan_to_num(np.sign(x.data) * np.log1p(np.abs(x.data))) * self.rarity[x.indices]
        return Sparse(normalize(x)) if len(self.kept) else x


def _checked(X: object, what: str) -> Sparse:
    return as_sparse(X if scipy.sparse.issparse(X) else numbers(np.asarray(X), what), what)


class SparseEncoder(Encoder, saved_as="wide"):
    width: int = static(default=0)
    vocabulary: Vocabulary | None = None
    condenser: Condenser | None = None

    def _fit(self, x: Sparse, training_labels: TrainingLabels | None, what: str) -> tuple[Self, np.ndarray]:
        if not x.nnz:
            raise InputError(f"{what} has nothing but zeros")
        vocabulary = Vocabulary.fit(x)
        log.info("condensing %s sparse columns into scores for the labels and main axes", f"{x.shape[1]:,}")
        if len(vocabulary.kept) == _MOST_FEATURES:
            log.warning("using only the %s sparse columns that are filled most often", f"{_MOST_FEATURES:,}")
        condenser, columns = Condenser.fit(vocabulary.apply(x), training_labels, _AXES)
        return type(self)(x.shape[1], vocabulary, condenser), columns

    def fit(self, X: object, what: str = "X") -> Self:
        return self._fit(_checked(X, what), None, what)[0]

    def fit_with_labels(self, X: object, teacher: LabelSource, what: str = "X") -> tuple[Self, np.ndarray]:
        x = _checked(X, what)
        return self._fit(x, teacher(x.shape[0]), what)

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        assert self.vocabulary is not None and self.condenser is not None
        x = _checked(X, what)
        if x.shape[1] != self.width:
            raise InputError(f"{what} has {x.shape[1]} feature columns, but the model has {self.width}")
        return self.condenser.apply(self.vocabulary.apply(x))

    def layout(self) -> Layout:
        return Layout(self.width)

    def feature_names(self) -> list[str]:
        assert self.condenser is not None
        return [""] * len(self.condenser.features())

    def describe(self) -> str:
        return "what model.learnt_.encoder.transform returns"
