"""What a fitted model is, how models combine, and how one is run over many rows."""

import weakref
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import Part
from hgnn_jax.training.blocks import over_rows

COLUMN_BLOCK = 32  # columns are rounded up to this, so that tables of like width share a compilation


class Model(Part):
    """A pytree of arrays with pure JAX methods, so it saves, exports and runs on any device.

    `x` is scaled features `[rows, columns]` and `group` each row's task or domain, as in the `Problem`.
    Each row's result depends on that row alone.
    """

    # Whether `group` may be one past the last task, for a task that training never saw.
    takes_unknown_task: ClassVar[bool] = False

    def outputs(self, x: Array, group: Array) -> Array:
        """The outputs `[rows, outputs]` before the target's link: logits, or a standard score."""
        raise NotImplementedError

    def features(self, x: Array, group: Array) -> Array:
        """The representation that the outputs are computed from."""
        return x

    def _outputs_in_blocks(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        """`outputs_of` for several rows. A blend runs its members one by one, as those share compilations."""
        return over_rows(_outputs, self, x, group)


class SharesShapes(Model):
    """A model whose arrays' sizes differ from fit to fit. It runs as a padded copy, to share compilations."""

    def padded(self, columns: int, more: int) -> Model:
        """A copy with arrays of common sizes, for rows that have `more` zeros after their `columns`."""
        raise NotImplementedError

    def _outputs_in_blocks(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        more = -x.shape[1] % COLUMN_BLOCK
        if self not in _padded:
            _padded[self] = self.padded(x.shape[1], more)
        return over_rows(_outputs, _padded[self], np.pad(x, [(0, 0), (0, more)]), group)


_padded = weakref.WeakKeyDictionary[Model, Model]()


class Blend(Model, saved_as="blend"):
    """The weighted sum of its members' outputs. Its features are the first member's."""

    members: tuple[Model, ...]
    weights: np.ndarray  # [members]

    def outputs(self, x: Array, group: Array) -> Array:
        weighted = [self.weights[i] * member.outputs(x, group) for i, member in enumerate(self.members)]
        return jnp.stack(weighted).sum(0)

    def features(self, x: Array, group: Array) -> Array:
        return self.members[0].features(x, group)


class Mixture(Model, saved_as="mixture"):
    """The weighted mean of its members' probabilities. Its features are the first member's."""

    members: tuple[Model, ...]
    shares: np.ndarray  # [members]

    def outputs(self, x: Array, group: Array) -> Array:
        logs = jnp.stack([jax.nn.log_softmax(member.outputs(x, group)) for member in self.members], axis=1)
        return jax.nn.logsumexp(logs, axis=1, b=jnp.asarray(self.shares)[None, :, None])

    def features(self, x: Array, group: Array) -> Array:
        return self.members[0].features(x, group)


def _outputs(model: Model, x: Array, group: Array) -> Array:
    return model.outputs(x, group)


def _features(model: Model, x: Array, group: Array) -> Array:
    return model.features(x, group)


def outputs_of(model: Model, x: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`model.outputs` for any number of rows."""
    return over_rows(_outputs, model, x, group) if len(x) == 1 else model._outputs_in_blocks(x, group)


def features_of(model: Model, x: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`model.features` for any number of rows."""
    return over_rows(_features, model, x, group)
