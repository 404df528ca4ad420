"""What the training loop and the things that it trains agree on: a batch in, a loss out."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from jax import Array

from hgnn_jax.core.types import PyTree


class Batch(NamedTuple):
    """Rows laid out `[groups, rows, ...]`. A group is a task, or a side in adaptation.

    The fields are NumPy arrays while the host deals a batch out, and JAX arrays in an objective.
    """

    x: Any  # features [groups, rows, columns] or images [groups, rows, height, width, 3]
    y: Any  # labels or targets
    mask: Any  # False on padding
    slot: Any  # each row's place in the whole batch, the same on any number of devices
    row: Any  # each row's index in the data


class Weighted(NamedTuple):
    """A batch's `y` where rows count unequally."""

    labels: PyTree
    weight: PyTree


Metrics: TypeAlias = dict[str, Array]
Loss: TypeAlias = tuple[Array, tuple[PyTree, Metrics]]  # (loss, (state, metrics))

# (params, state, batch, key, step) -> (loss, (state, metrics)). It sees one device's share of the batch
# and returns the values of the whole batch, with the help of `collectives`. It must be hashable:
# equal objectives share a compilation.
Objective = Callable[[PyTree, PyTree, Batch, Array, Array], Loss]
