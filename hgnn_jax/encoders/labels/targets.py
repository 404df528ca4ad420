"""What is to be predicted, classes or values: how labels are coded, learnt, answered and scored."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import optax
import sklearn
from jax import Array
from numpy.typing import ArrayLike

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part, static
from hgnn_jax.encoders.labels.scales import LabelScale
from hgnn_jax.schema import labels
from hgnn_jax.schema.time_labels import TimeUnit

_FEWEST_ROWS_FOR_A_DEVIATION = 10  # with fewer, its standard error is over a fifth of it


class Target(Part):
    """What is predicted: how labels are coded, learnt and scored.

    `group` is always each row's task or domain, as an index. One past the last is an unknown task.
    """

    kind: ClassVar[Kind]

    @classmethod
    def fit(cls, y: ArrayLike, group: np.ndarray) -> tuple[Self, np.ndarray]:
        """The target that these labels call for, and the labels as training takes them."""
        raise NotImplementedError

    def uncode(self, coded: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Undoes the coding that `fit` did."""
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for each row."""
        raise NotImplementedError

    def columns(self) -> tuple["Target", ...]:
        """The target of each label."""
        return (self,)

    def with_columns(self, columns: Sequence["Target"]) -> "Target":
        """The same labels, with these targets."""
        return columns[0]

    def among(self, groups: np.ndarray, count: int) -> Self:
        """A copy for all `count` groups, of a target that was fitted on only these `groups`."""
        return self

    def strata(self, coded: np.ndarray) -> np.ndarray | None:
        """Each row's class, if there are classes."""
        return None

    @staticmethod
    def loss(outputs: Array, coded: Array) -> Array:
        """Each row's loss, from a model's outputs `[..., outputs]`."""
        raise NotImplementedError

    def link(self, outputs: AnyArray, group: AnyArray) -> AnyArray:
        """A model's outputs as answers: probabilities, or values in the labels' units. NumPy or JAX."""
        raise NotImplementedError

    def decide(self, answers: np.ndarray) -> np.ndarray:
        """A label for each row."""
        return answers

    def score(self, answers: np.ndarray, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The score of `answers` against the labels `y`. Higher is better."""
        raise NotImplementedError


class Classes(Target, saved_as="classes"):
    """A `Target` of classes. Labels are coded as indices into `names`, and a model's outputs are logits."""

    names: np.ndarray = static()
    leaning: np.ndarray | None = None  # [classes]: the decision rule's factors on the probabilities
    last_is_unknown: bool = static(default=False)  # the last name stands for every label but the others

    kind: ClassVar[Kind] = "classification"

    @classmethod
    def fit(cls, y: ArrayLike, group: np.ndarray) -> tuple[Self, np.ndarray]:
        names, codes = labels.encode_classes(y, len(group))
        return cls(names), codes

    def uncode(self, coded: np.ndarray, group: np.ndarray) -> np.ndarray:
        return self.names[coded]

    @property
    def outputs(self) -> int:
        return len(self.names)

    def strata(self, coded: np.ndarray) -> np.ndarray:
        return coded

    @staticmethod
    def loss(outputs: Array, coded: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(outputs, coded)

    def link(self, outputs: AnyArray, group: AnyArray) -> AnyArray:
        xp = outputs.__array_namespace__()
        odds = xp.exp(outputs - outputs.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        return self.names[self.choose(answers)]

    def choose(self, answers: np.ndarray) -> np.ndarray:
        """Each row's class, as an index."""
        return (answers if self.leaning is None else answers * self.leaning).argmax(1)

    def score(self, answers: np.ndarray, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The share of rows predicted correctly."""
        weights = None if weights is None else labels.as_weights(weights, len(answers))
        return float(np.average(self.choose(answers) == self.codes(y, len(answers)), weights=weights))

    def codes(self, y: ArrayLike, rows: int) -> np.ndarray:
        """Each label's index in `names`; -1 if it has none."""
        found = labels.positions(labels.as_vector(y, rows, "the label"), self.names)
        return np.where(found < 0, self.outputs - 1, found) if self.last_is_unknown else found

    def with_unknown(self, name: object) -> "Classes":
        if labels.positions(np.array([name], object), self.names)[0] >= 0:
            raise InputError(f"unknown={name!r} is a class of the source; choose another label")
        is_alike = np.asarray(name).dtype.kind == self.names.dtype.kind
        return Classes(np.append(self.names, np.array([name], None if is_alike else object)), None, True)


class Values(Target, saved_as="values"):
    """A `Target` of numbers, coded as standard scores within their group, as groups' units may differ."""

    centre: np.ndarray  # [groups], in float64: the labels may sit far from zero
    spread: np.ndarray
    scale: LabelScale | None = None  # that the labels were put on before that
    time_unit: TimeUnit | None = static(default=None)  # if they are durations or dates

    kind: ClassVar[Kind] = "regression"

    @classmethod
    def fit(cls, y: ArrayLike, group: np.ndarray) -> tuple[Self, np.ndarray]:
        values, counts = labels.as_values(y, len(group)), np.bincount(group)
        centre = np.bincount(group, values) / counts
        variance = np.bincount(group, (values - centre[group]) ** 2) / counts
        # A group too small to tell borrows the typical deviation.
        typical = np.median(variance[variance > 0]) if variance.any() else 1.0
        is_known = (counts >= _FEWEST_ROWS_FOR_A_DEVIATION) & (variance > 0)
        spread = np.sqrt(np.where(is_known, variance, np.maximum(variance, typical)))
        target = cls(centre, spread, time_unit=TimeUnit.of(labels.as_vector(y, len(group), "the label")))
        return target, ((values - centre[group]) / spread[group]).astype(np.float32)

    def uncode(self, coded: AnyArray, group: AnyArray) -> AnyArray:
        xp = coded.__array_namespace__()
        centre, spread = (xp.asarray(np.append(each, each.mean())) for each in (self.centre, self.spread))
        return centre[group] + spread[group] * coded

    def among(self, groups: np.ndarray, count: int) -> Self:
        centre, spread = np.full(count, self.centre.mean()), np.full(count, self.spread.mean())
        centre[groups], spread[groups] = self.centre, self.spread
        return dataclasses.replace(self, centre=centre, spread=spread)

    @property
    def outputs(self) -> int:
        return 1

    @staticmethod
    def loss(outputs: Array, coded: Array) -> Array:
        return optax.squared_error(outputs[..., 0], coded)

    def link(self, outputs: AnyArray, group: AnyArray) -> AnyArray:
        values = self.uncode(outputs[:, 0], group)
        return values if self.scale is None else self.scale.inverse(values)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        return answers if self.time_unit is None else self.time_unit.times(answers)

    def score(self, answers: np.ndarray, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """R² over all rows."""
        return float(
            sklearn.metrics.r2_score(labels.as_values(y, len(answers)), answers, sample_weight=weights)
        )
