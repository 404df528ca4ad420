"""A column of subjects' ids. No model sees an id: it only tells whose effect to add to an answer."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from hgnn_jax.core.parts import static
from hgnn_jax.encoders.table.categories import codes, concealed, counted, new_salt
from hgnn_jax.encoders.table.columns import ColumnEncoder


def subject_codes(column: pd.Series) -> np.ndarray:
    """Each row's subject, from 0. A row without an id is a subject of its own."""
    found = codes(column, list(counted(column).index))
    return np.where(found < 0, max(found.max(), -1) + np.cumsum(found < 0), found)


class SubjectEffects(ColumnEncoder, saved_as="subject_effects"):
    """Each known subject's effect on each of a model's outputs."""

    known: Sequence[str] = static()  # digests
    salt: str = static()
    effects: np.ndarray  # [known, outputs]

    @classmethod
    def of(cls, column: pd.Series, effects: np.ndarray) -> Self:
        """The encoder for the `effects` of the column's `subject_codes`."""
        names, salt = list(counted(column).index), new_salt()
        effects = np.pad(effects[: len(names)], [(0, max(len(names) - len(effects), 0)), (0, 0)])
        return cls(str(column.name), concealed(names, salt), salt, effects.astype(np.float32))

    def transform(self, column: pd.Series) -> np.ndarray:
        found = codes(column, self.known, salt=self.salt)
        effects = np.zeros((len(found), self.effects.shape[1]), np.float32)
        effects[found >= 0] = self.effects[found[found >= 0]]
        return effects

    def of_rows(self, frame: pd.DataFrame) -> np.ndarray:
        """The features of these rows, which are all of new subjects if they lack the column."""
        if self.name in frame:
            return self.transform(frame[self.name])
        return np.zeros((len(frame), self.effects.shape[1]), np.float32)

    def features(self) -> list[str]:
        return [f"effect on output {i}, or 0 for a new subject" for i in range(self.effects.shape[1])]
