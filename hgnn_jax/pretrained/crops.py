"""Training images: each cropped and flipped by the seed, the step and its place in the batch."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from hgnn_jax.data.images import Framing, decode, workers

_STREAM = 2  # keeps these draws apart from the sampler's, which have the same seed and step


@dataclasses.dataclass(frozen=True)
class RandomCrops:
    """Loads images for a `StreamSource`."""

    paths: Sequence[str]
    size: int
    seed: int
    framing: Framing

    def __call__(self, rows: np.ndarray, step: int, slots: np.ndarray) -> np.ndarray:
        def crop(row: int, slot: int) -> np.ndarray:
            chance = np.random.default_rng([self.seed, _STREAM, step, slot]).random(3)
            return decode(self.paths[row], self.size, chance, self.framing)

        images = list(workers().map(crop, rows, slots))
        return np.array(images, np.uint8).reshape(len(rows), self.size, self.size, 3)
