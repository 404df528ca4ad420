"""Features whose classes have names, and an encoder that reads those."""

import numpy as np

from hgnn_jax.encoders import Encoder

NAMES = np.array(["bike", "desk lamp", "mug", "pen"])
COLUMNS = 12


def named_rows(rows=48, noise=0.2, seed=0, columns=COLUMNS):
    y = np.arange(rows) // 2 % len(NAMES)
    x = np.eye(columns)[y] + noise * np.random.default_rng(seed).standard_normal((rows, columns))
    return x.astype(np.float32), NAMES[y]


class ReadsNames(Encoder, saved_as="tests.reads_names"):
    """A text that has one of the names points at that class's column, and any other at the last column."""

    columns: int = COLUMNS

    auto_scaling = "rows"

    def transform(self, X, what="X"):
        return np.asarray(X)

    def embed_texts(self, texts):
        found = [next((k for k, name in enumerate(NAMES) if name in text.lower()), -1) for text in texts]
        return np.eye(self.columns)[found]
