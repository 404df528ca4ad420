"""What a novelty model is."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.whitening import Whitening

MOST_ROWS = 10_000  # from each side
WHITENED_AXES = 64


class Novelty(Model):
    """A model whose one output is higher for a row that is less like any class."""

    whitening: Whitening
    origins: np.ndarray  # [2, columns]: taken off the sources' whitened rows, and off the target's
    centres: np.ndarray  # [centres, columns], in the space of `features`
    target_group: int = static()

    def features(self, x: Array, group: Array) -> Array:
        side = (group == self.target_group).astype(int)
        return self.whitening.apply(x) - jnp.asarray(self.origins)[side]

    def of_target(self, x: np.ndarray) -> np.ndarray:
        return outputs_of(self, x, np.full(len(x), self.target_group, np.int32))[:, 0]

    def for_target(self, x: np.ndarray, is_open: bool = False) -> tuple["Novelty", float]:
        """This model adjusted to a target with the rows `x`, and the highest novelty of a known class there.

        `is_open` says that the target is known to have rows of no known class.
        """
        raise NotImplementedError
