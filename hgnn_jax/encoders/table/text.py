"""A column of text into features: from its n-grams, or from a pretrained encoder's embeddings."""

import dataclasses
import os
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import HashingVectorizer

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.parts import static
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.matrices import Sparse
from hgnn_jax.encoders.base import TrainingLabels
from hgnn_jax.encoders.condensing import Condenser
from hgnn_jax.encoders.sparse import Vocabulary
from hgnn_jax.encoders.table.columns import ColumnEncoder
from hgnn_jax.pretrained.text_models import embed, load_text_model
from hgnn_jax.schema.cells import Distinct, plain_text

# Saved models depend on these. Chinese and Japanese have no spaces, so there each character counts as a word.
WORD = r"[^\W\u3040-\u9fff]+|\S"
_HASHING = {"n_features": 2**22, "alternate_sign": False, "norm": None, "dtype": np.float32}
_COUNTERS = (
    HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), **_HASHING),
    HashingVectorizer(ngram_range=(1, 2), token_pattern=WORD, **_HASHING),
)
_AXES = 8


def _counts(column: pd.Series) -> list[Sparse]:
    distinct = Distinct.of(column)
    texts = [plain_text(text).replace("’", "'") for text in (*distinct.cells.to_pylist(), "")]
    return [Sparse(counter.transform(texts))[distinct.codes] for counter in _COUNTERS]


class NGrams(ColumnEncoder, saved_as="n_grams"):
    """TF-IDF of 3 to 5 characters and of 1 or 2 words, condensed."""

    vocabularies: tuple[Vocabulary, ...] = ()
    condenser: Condenser | None = None

    def _weighted(self, counts: list[Sparse]) -> Sparse:
        blocks = [vocabulary.apply(own) for vocabulary, own in zip(self.vocabularies, counts, strict=True)]
        return scipy.sparse.hstack(blocks, "csr") * np.float32(len(blocks) ** -0.5)

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        counts = _counts(column)
        fitted = dataclasses.replace(self, vocabularies=tuple(map(Vocabulary.fit, counts)))
        condenser, columns = Condenser.fit(fitted._weighted(counts), training_labels, _AXES)
        return dataclasses.replace(fitted, condenser=condenser), columns

    def transform(self, column: pd.Series) -> np.ndarray:
        assert self.condenser is not None
        return self.condenser.apply(self._weighted(_counts(column)))

    def features(self) -> list[str]:
        assert self.condenser is not None
        return self.condenser.features()


class Embeddings(ColumnEncoder, saved_as="embeddings"):
    """A text column as a pretrained model's embeddings. Beside other columns they are condensed."""

    model: str = static(default="")  # a hub name or a folder
    is_alone: bool = static(default=True)
    fingerprint: str = static(default="")
    width: int = static(default=0)
    is_older: bool = static(default=True)  # it is from format 6 or before, and reads its model as it did then
    condenser: Condenser | None = None

    def _embedded(self, column: pd.Series) -> np.ndarray:
        model, distinct = load_text_model(self.model, self.is_older), Distinct.of(column)
        if model.fingerprint != self.fingerprint:
            raise InputError(
                f"the weights in {self.model} are not those the model was trained with; see --weights"
            )
        return embed(model, [*distinct.cells.to_pylist(), ""])[distinct.codes]

    def fit(self, column: pd.Series, training_labels: TrainingLabels | None) -> tuple[Self, np.ndarray]:
        model = load_text_model(self.model)
        fitted = dataclasses.replace(
            self, model=model.name, fingerprint=model.fingerprint, width=model.module.width, is_older=False
        )
        x = fitted._embedded(column)
        if self.is_alone:
            return fitted, x
        centre = x.mean(0)
        condenser, columns = Condenser.fit(x - centre, training_labels, _AXES)
        return dataclasses.replace(fitted, condenser=condenser), columns + condenser.apply(centre[None])

    def transform(self, column: pd.Series) -> np.ndarray:
        x = self._embedded(column)
        return x if self.condenser is None else self.condenser.apply(x)

    def features(self) -> list[str]:
        return self.condenser.features() if self.condenser else [f"embedding {i}" for i in range(self.width)]

    def with_weights(self, path: PathLike) -> Self:
        return dataclasses.replace(self, model=os.path.abspath(os.path.expanduser(path)))
