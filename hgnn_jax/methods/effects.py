"""Random effects: what the rows of one subject or task share, drawn to zero the more, the fewer they are."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.folds import stratified_folds
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.multitask.table.data import answers_of, losses_of
from hgnn_jax.methods.multitask.unknown_task import for_any_task
from hgnn_jax.methods.problem import Problem

_PENALTIES = 4.0 ** np.arange(-3, 6)  # in rows, for numbers
_FOLDS = 10
_NEWTON_STEPS, _LONGEST_STEP = 8, 2.0


def sums_by(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the `values` `[rows, ...]` under each of `count` codes."""
    members = scipy.sparse.csr_array(
        (np.ones(len(codes)), (codes, np.arange(len(codes)))), (count, len(codes))
    )
    return (members @ values.reshape(len(codes), -1)).reshape(count, *values.shape[1:])


class Residuals(NamedTuple):
    """A model's outputs beside the truth, both `[rows, labels, width]`, and the weights `[rows, labels]`."""

    outputs: np.ndarray
    truth: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray) -> "Residuals":
        return Residuals(*(field[rows] for field in self))

    def loss(self, offsets: np.ndarray) -> float:
        return float((self.weight * losses_of(self.outputs + offsets, self.truth)).sum())

    def effects(self, codes: np.ndarray, count: int, penalty: float) -> np.ndarray:
        """Each code's offset to the outputs with the least loss under a Gaussian prior, by Newton steps."""
        effects, weight = np.zeros((count, *self.truth.shape[1:])), self.weight[..., None]
        if self.truth.shape[2] == 1:
            sums = sums_by(codes, weight * (self.truth - self.outputs), count)
            return sums / (sums_by(codes, weight, count) + penalty)
        for _ in range(_NEWTON_STEPS):
            answers = answers_of(self.outputs + effects[codes])
            slope = sums_by(codes, weight * (self.truth - answers), count) - penalty * effects
            curvature = sums_by(codes, 2 * weight * answers * (1 - answers), count) + penalty  # a bound on it
            effects += (slope / curvature).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return effects

    def best_penalty(self, codes: np.ndarray, count: int) -> float:
        """The penalty under which the effects of each code's other rows best predict one of its rows."""
        order = np.random.default_rng(0).permutation(len(codes))
        is_held = np.zeros(len(codes), bool)
        is_held[order[np.unique(codes[order], return_index=True)[1]]] = True
        kept, held = self.take(~is_held), self.take(is_held)

        def loss(penalty: float) -> float:
            return held.loss(kept.effects(codes[~is_held], count, penalty)[codes[is_held]])

        return float(min(_PENALTIES[::-1], key=loss)) if len(kept.truth) else float(_PENALTIES[-1])


def _residuals(outputs: np.ndarray, problem: Problem, rows: np.ndarray | slice) -> Residuals:
    coded, weight = (own[rows] for own in problem.label_columns())
    outputs, truth = outputs.reshape(*coded.shape, -1).astype(float), coded[..., None]
    if isinstance(problem.target.columns()[0], Classes):
        truth = (truth == np.arange(outputs.shape[2])).astype(float)
    return Residuals(outputs, truth, weight)


def for_known_subjects(held_out: HeldOut, problem: Problem) -> HeldOut:
    """The outputs for new subjects, each moved by the effect that its subject's other rows show.

    Rows that are their subject's only one are left out.
    """
    assert problem.folds.subjects is not None
    _, codes, sizes = np.unique(
        problem.folds.subjects[held_out.rows], return_inverse=True, return_counts=True
    )
    if not (has_others := sizes[codes] > 1).any():
        return HeldOut(held_out.rows[:0], held_out.outputs[:0])
    residuals, fold = _residuals(held_out.outputs, problem, held_out.rows), stratified_folds(_FOLDS, codes)
    penalty, outputs = residuals.best_penalty(codes, len(sizes)), residuals.outputs.copy()
    for held in (fold == each for each in np.unique(fold)):
        outputs[held] += residuals.take(~held).effects(codes[~held], len(sizes), penalty)[codes[held]]
    return HeldOut(held_out.rows[has_others], outputs.reshape(len(codes), -1)[has_others])


def subject_effects(model: Model, problem: Problem) -> np.ndarray:
    """Each subject's shrunk effect `[subjects, outputs]`, beyond what `model` already says of its rows."""
    assert problem.folds.subjects is not None
    residuals = _residuals(outputs_of(model, problem.x, problem.group), problem, slice(None))
    codes = problem.folds.subjects
    count = int(codes.max()) + 1
    return residuals.effects(codes, count, residuals.best_penalty(codes, count)).reshape(count, -1)


class WithOffsets(Model, saved_as="with_offsets"):
    """`inner` on the first `columns`, with the other columns added to its outputs."""

    inner: Model
    columns: int = static()

    takes_unknown_task: ClassVar[bool] = True

    @classmethod
    def around(cls, model: Model, problem: Problem) -> Self:
        return cls(for_any_task(model, problem.groups), problem.columns)

    def outputs(self, x: Array, group: Array) -> Array:
        return self.inner.outputs(x[:, : self.columns], group) + x[:, self.columns :]

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(x[:, : self.columns], group)
