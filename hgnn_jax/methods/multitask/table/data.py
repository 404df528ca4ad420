"""What every member of the blend is given, and what it gives back."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.methods.models import Model

FOLDS = 5
# With more rows, or more cells of inputs and outputs, one fold says enough and the other four cost too much.
_MOST_ROWS_FOR_EVERY_FOLD, _MOST_CELLS_FOR_EVERY_FOLD = 20_000, 5_000_000
_OUTPUT_COST = 20  # of an output's cell, in those of the inputs
_MOST_VALIDATION_ROWS, _MOST_VALIDATION_OUTPUTS = 20_000, 2_000_000
_ABSENT = 1e-6  # the share of a class that a label does not have


def log_softmax(logits: AnyArray) -> AnyArray:
    xp = logits.__array_namespace__()
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))


def answers_of(outputs: AnyArray) -> AnyArray:
    """Probabilities or values, from `[..., width]`. A width of 1 means a value."""
    return outputs if outputs.shape[-1] == 1 else outputs.__array_namespace__().exp(log_softmax(outputs))


def losses_of(outputs: AnyArray, truth: AnyArray) -> AnyArray:
    """Half the squared error, or the cross-entropy. The gradient of either is `answers - truth`."""
    if outputs.shape[-1] == 1:
        return (outputs - truth)[..., 0] ** 2 / 2
    return -(truth * log_softmax(outputs)).sum(-1)


@dataclasses.dataclass(frozen=True, eq=False)
class FoldedData:
    """A table's rows, each in one fold. A single label is the case of `labels = 1`."""

    x: np.ndarray  # [rows, columns]
    group: np.ndarray
    truth: np.ndarray  # [rows, labels, width]: classes as indicators, or one standard score
    weight: np.ndarray  # [rows, labels]: 0 at a gap
    fold: np.ndarray
    seed: int

    @functools.cached_property
    def tasks(self) -> int:
        """The number of tasks, which is also the index that stands for an unknown one."""
        return int(self.group.max()) + 1

    @property
    def labels(self) -> int:
        return self.truth.shape[1]

    @property
    def width(self) -> int:
        return self.truth.shape[2]

    @property
    def rounds(self) -> int:
        """How many of the folds are held out in their turn."""
        cells = self.x.size + _OUTPUT_COST * self.truth.size
        return (
            FOLDS if len(self.x) <= _MOST_ROWS_FOR_EVERY_FOLD and cells <= _MOST_CELLS_FOR_EVERY_FOLD else 1
        )

    @functools.cached_property
    def validation_rows(self) -> np.ndarray:
        """The rows on which the members are compared."""
        most = min(_MOST_VALIDATION_ROWS, _MOST_VALIDATION_OUTPUTS // (self.labels * self.width))
        return self.some_of(np.flatnonzero(self.fold < self.rounds), most)

    def some_of(self, rows: np.ndarray, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.seed).permutation(rows)[:most])

    def mean_truth(self) -> np.ndarray:
        """Each class's share, or the mean value, as `[labels, width]`."""
        return (
            np.einsum("nl,nlk->lk", self.weight, self.truth, dtype=float)
            / self.weight.sum(0, dtype=float)[:, None]
        )

    def base_outputs(self) -> np.ndarray:
        """The outputs `[labels, width]` of a model that knows only `mean_truth`."""
        mean = self.mean_truth()
        return (mean if self.width == 1 else np.log(mean + _ABSENT)).astype(np.float32)


class Member(NamedTuple):
    model: Model  # takes the unknown task too; its outputs are `[rows, labels * width]`
    held_out: np.ndarray  # [validation rows, labels, width]: outputs, by models that had not seen the row
