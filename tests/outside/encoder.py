"""An encoder from outside the library: sentences into counts of their commonest words, weighted by rarity."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hgnn_jax.encoders import Encoder, static


class Words(Encoder, saved_as="example.words"):
    most: int = static(default=100)
    vocabulary: tuple[str, ...] = static(default=())
    rarity: np.ndarray | None = None

    def fit(self, X, what="X"):
        common = Counter(word for sentence in X for word in sorted(set(sentence.split()))).most_common(
            self.most
        )
        words, counts = zip(*common, strict=True)
        return replace(self, vocabulary=words, rarity=np.log(1 + len(X) / np.array(counts)))

    def transform(self, X, what="X"):
        counts = [[sentence.split().count(word) for word in self.vocabulary] for sentence in X]
        return np.array(counts) * self.rarity

    def describe(self):
        return [{"count of": word, "times": r} for word, r in zip(self.vocabulary, self.rarity, strict=True)]
