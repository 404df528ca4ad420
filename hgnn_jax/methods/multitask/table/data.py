"""What every member of the blend is given, and what it gives back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.models import Model

FOLDS = 5
NONE_HELD = -1
# With more rows, or more cells of inputs and outputs, one fold says enough and the other four cost too much.
_MOST_ROWS_FOR_EVERY_FOLD, _MOST_CELLS_FOR_EVERY_FOLD = 50_000, 5_000_000
_FEWEST_KEYS_FOR_ONE_FOLD = 1000  # subjects or tasks
_FORWARD_ROUNDS = (4, NONE_HELD, 3, 2, NONE_HELD)  # the period that each holds out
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
    """A table's rows, each in one fold. A single label is the case of `labels = 1`.

    A member is fitted in several rounds. Each holds out a fold, and the member is the mean of them all.
    In time, a round learns only from the periods before its own, and the member is that of further
    rounds, which hold nothing out.
    """

    x: np.ndarray  # [rows, columns]
    group: np.ndarray
    truth: np.ndarray  # [rows, labels, width]: classes as indicators, or one standard score
    weight: np.ndarray  # [rows, labels]: 0 at a gap
    fold: np.ndarray
    seed: int
    folds: Folds = Folds()  # that dealt the rows
    decay: float = 1.0  # in time: the weight of each period, over that of the next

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

    @functools.cached_property
    def held_folds(self) -> np.ndarray:
        """The fold that each of `FOLDS` rounds holds out. If the folds are fewer, they come round again."""
        return (
            np.array(_FORWARD_ROUNDS) if self.folds.are_forward else np.arange(FOLDS) % (self.fold.max() + 1)
        )

    @property
    def most_rows_for_every_fold(self) -> int:
        cells_in_a_row = self.x.shape[1] + _OUTPUT_COST * self.labels * self.width
        return min(_MOST_ROWS_FOR_EVERY_FOLD, _MOST_CELLS_FOR_EVERY_FOLD // cells_in_a_row)

    @functools.cached_property
    def rounds(self) -> int:
        """How many of those rounds are worth their cost, where they are not run side by side."""
        is_large = len(self.x) > self.most_rows_for_every_fold
        if self.folds.are_forward:
            return 2 if is_large else FOLDS
        keys = self.folds.keys
        if is_large and (keys is None or len(np.unique(keys)) >= _FEWEST_KEYS_FOR_ONE_FOLD):
            return 1
        return int(self.fold.max()) + 1

    @functools.cached_property
    def fold_weights(self) -> np.ndarray:
        """How much each round learns from each fold, as `[FOLDS, FOLDS]`."""
        held, each = self.held_folds[:, None], np.arange(FOLDS)
        if not self.folds.are_forward:
            return (each != held).astype(np.float32)
        age = np.where(held == NONE_HELD, FOLDS, held) - 1 - each
        weights = np.where(age >= 0, self.decay ** np.maximum(age, 0), 0)
        return (weights * (age >= 0).sum(1, keepdims=True) / weights.sum(1, keepdims=True)).astype(np.float32)

    def final_rounds(self, rounds: int) -> np.ndarray:
        """Those among so many rounds whose mean is the member."""
        return np.flatnonzero((self.held_folds[:rounds] == NONE_HELD) | (not self.folds.are_forward))

    def round_of(self, rows: np.ndarray) -> np.ndarray:
        """The first round that holds each of these rows out."""
        return (self.fold[rows, None] == self.held_folds).argmax(1)

    @functools.cached_property
    def validation_rows(self) -> np.ndarray:
        """The rows on which the members are compared."""
        most = min(_MOST_VALIDATION_ROWS, _MOST_VALIDATION_OUTPUTS // (self.labels * self.width))
        return self.some_of(np.flatnonzero(np.isin(self.fold, self.held_folds[: self.rounds])), most)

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
    in_round: Callable[[int, np.ndarray], np.ndarray]  # one round's outputs for any rows, in the same shape
