"""A model's answers set against the truth, row by row, in the same terms for every model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.multi_label import by_label
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.estimators.base import raw_answers
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.schema import labels

_LEAST_CHANCE = 1e-4  # or one row that a model has ruled out would decide its log loss
_DOUBT = 0.1


class Answers(NamedTuple):
    """A model's probabilities `[rows, classes]` or values `[rows]` for one label, with its target."""

    target: Target
    values: np.ndarray

    def among(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the chosen class, by these `classes`: training may have lacked some."""
        assert isinstance(self.target, Classes)
        places = labels.positions(self.target.names, classes)
        probabilities = np.zeros((len(self.values), len(classes)))
        probabilities[:, places] = self.values
        return probabilities, places[self.target.choose(self.values)]


def answers_of(model: MultiTaskEstimator, data: Dataset) -> list[Answers]:
    """The model's answers for each label."""
    found, target = raw_answers(model, data.x, data.domain), model.learnt_.target
    return list(map(Answers, target.columns(), by_label(target, found)))


class Truth(NamedTuple):
    """One label of a whole data set."""

    name: str
    coded: np.ndarray  # floats: values, or indices into `classes` with -1 for none of them. NaN at a gap
    classes: np.ndarray | None

    @classmethod
    def of(cls, name: str, y: np.ndarray, are_classes: bool) -> "Truth":
        if not are_classes:
            return cls(name, labels.as_values(y, len(y), gaps=True), None)
        classes = labels.encode_classes(y[pd.notna(y)], int(pd.notna(y).sum()))[0]
        return cls(name, np.where(pd.isna(y), np.nan, labels.positions(y, classes)), classes)

    @classmethod
    def for_target(cls, target: Target, y: np.ndarray, name: str = "label") -> "Truth":
        """Labels without gaps, coded by a fitted model's own classes."""
        if isinstance(target, Classes):
            return cls(name, target.codes(y, len(y)).astype(float), target.names)
        return cls(name, labels.as_values(y, len(y)), None)

    def as_answers(self, rows: np.ndarray) -> np.ndarray:
        """The labels of these rows as a model without error would give them, `[rows, classes or 1]`."""
        coded = self.coded[rows, None]
        return coded if self.classes is None else (coded == np.arange(len(self.classes))).astype(float)

    def answers(self, means: np.ndarray) -> Answers:
        """The answers of a baseline that gives such `means` of `as_answers`. None rules a class out."""
        if self.classes is None:
            return Answers(Values(np.zeros(1), np.ones(1)), means[:, 0])
        return Answers(Classes(self.classes), (1 - _DOUBT) * means + _DOUBT / len(self.classes))

    def shares(self) -> pd.Series:
        """The classes' shares, the commonest first."""
        assert self.classes is not None
        counts = np.bincount(self.coded[self.coded >= 0].astype(int), minlength=len(self.classes))
        return pd.Series(counts / max(counts.sum(), 1), self.classes).sort_values(
            ascending=False, kind="stable"
        )


def truths(data: Dataset) -> list[Truth]:
    columns = data.labels().reshape(len(data), -1).T
    names = data.schema.labels or ("label",)
    return [Truth.of(name, y, data.kind != "regression") for name, y in zip(names, columns, strict=True)]


class Outcomes(NamedTuple):
    """An entry for each time that a label of a row was answered for."""

    row: np.ndarray
    label: np.ndarray
    split: np.ndarray
    weight: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray  # coded like the truth
    confidence: np.ndarray  # in the predicted class
    loss: np.ndarray  # the log loss; or the squared error, over the label's variance

    @classmethod
    def of(
        cls, answers: Answers, truth: Truth, rows: np.ndarray, weight: np.ndarray | None = None
    ) -> "Outcomes":
        """The outcomes of `answers` for these `rows`, less those that lack the label."""
        known = ~np.isnan(truth.coded[rows])
        answers, rows = answers._replace(values=answers.values[known]), rows[known]
        true, each = truth.coded[rows], np.arange(len(rows))
        if truth.classes is None:
            predicted, confidence = answers.values, np.zeros(len(rows))
            loss = (predicted - true) ** 2 / (np.nanvar(truth.coded) or 1)
        else:
            probabilities, predicted = answers.among(truth.classes)
            confidence, chance = probabilities[each, predicted], probabilities[each, true.astype(int)]
            loss = -np.log(np.maximum(chance * (true >= 0), _LEAST_CHANCE))
        weights, zeros = np.ones(len(rows)) if weight is None else weight[rows], np.zeros(len(rows), int)
        return cls(rows, zeros, zeros, weights, true, predicted, confidence, loss)

    @classmethod
    def of_labels(
        cls, answers: Sequence[Answers], truths: Sequence[Truth], rows: np.ndarray, weight: np.ndarray | None
    ) -> "Outcomes":
        """The outcomes of every label, from the `answers` for each."""
        parts = [cls.of(own, truth, rows, weight) for own, truth in zip(answers, truths, strict=True)]
        return cls.joined(parts, "label")

    @classmethod
    def end_to_end(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"], numbering: str) -> "Outcomes":
        """The `parts` end to end. `numbering` names the field that says which part an entry is from."""
        return cls.end_to_end(parts)._replace(
            **{numbering: np.repeat(np.arange(len(parts)), [len(own.row) for own in parts])}
        )

    def take(self, chosen: np.ndarray) -> "Outcomes":
        return Outcomes(*(field[chosen] for field in self))

    def distinct_rows(self) -> int:
        return len(np.unique(self.row))
