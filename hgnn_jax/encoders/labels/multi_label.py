"""Several label columns on the same rows, with gaps, as one target."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import static
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.schema import labels


class MultiLabel(Target, saved_as="several"):
    """A target of several labels, with gaps.

    Labels are coded `[rows, labels]`, each by its own target, as floats with NaN at the gaps.

    A model gives `width` outputs for each label in turn, of which a label with fewer classes uses the first.
    Answers are values `[rows, labels]`, or probabilities `[rows, labels, width]`.
    """

    names: np.ndarray = static()
    parts: tuple[Target, ...]

    @classmethod
    def fit_columns(cls, part: type[Target], y: pd.DataFrame, group: np.ndarray) -> tuple[Self, np.ndarray]:
        parts, coded = [], np.full(y.shape, np.nan, np.float32)
        for i, (name, column) in enumerate(y.items()):
            known = column.notna().to_numpy()
            if not known.any():
                raise InputError(f"label {name!r} is empty in every row")
            groups, own_group = np.unique(group[known], return_inverse=True)
            try:
                if issubclass(part, Values):  # on the whole column, so that a message names the right row
                    labels.as_values(column, len(column), gaps=True)
                target, coded[known, i] = part.fit(column[known], own_group)
            except InputError as error:
                raise InputError(f"label {name!r}: {error}") from error
            parts.append(target.among(groups, int(group.max()) + 1))
        return cls(np.array(list(y.columns.to_flat_index().map(_plain)), object), tuple(parts)), coded

    @property
    def width(self) -> int:
        return max(part.outputs for part in self.parts)

    @property
    def outputs(self) -> int:
        return len(self.parts) * self.width

    def columns(self) -> tuple[Target, ...]:
        return self.parts

    def with_columns(self, columns: Sequence[Target]) -> Self:
        return dataclasses.replace(self, parts=tuple(columns))

    def link(self, outputs: AnyArray, group: AnyArray) -> AnyArray:
        xp, answers = outputs.__array_namespace__(), []
        for i, part in enumerate(self.parts):
            own = part.link(outputs[:, i * self.width : i * self.width + part.outputs], group)
            answers.append(own if own.ndim == 1 else xp.pad(own, [(0, 0), (0, self.width - part.outputs)]))
        return xp.stack(answers, axis=1)

    def split(self, answers: np.ndarray) -> list[np.ndarray]:
        """Each label's own answers."""
        if answers.ndim == 2:
            return list(answers.T)
        return [answers[:, i, : part.outputs] for i, part in enumerate(self.parts)]

    def decide(self, answers: np.ndarray) -> np.ndarray:
        decided = [part.decide(own) for part, own in zip(self.parts, self.split(answers), strict=True)]
        are_alike = len({column.dtype.kind for column in decided}) == 1
        return np.stack(
            decided if are_alike else [pd.Series(own).to_numpy(object) for own in decided], axis=1
        )

    def score(self, answers: np.ndarray, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The mean of the labels' R², or the share of rows with every label right, as in scikit-learn."""
        frame = self._matched(y, len(answers))
        known = frame.notna().to_numpy()
        weight = np.ones(len(frame)) if weights is None else labels.as_weights(weights, len(frame))
        scores, is_right = [], np.ones(len(frame), bool)
        for i, (part, own) in enumerate(zip(self.parts, self.split(answers), strict=True)):
            rows, truth = known[:, i], frame.iloc[known[:, i], i].to_numpy()
            if isinstance(part, Classes):
                is_right[rows] &= part.choose(own[rows]) == labels.positions(truth, part.names)
            elif rows.any():
                scores.append(part.score(own[rows], truth, weight[rows]))
        return float(np.mean(scores) if scores else np.average(is_right, weights=weight * known.any(1)))

    def _matched(self, y: ArrayLike, rows: int) -> pd.DataFrame:
        """The labels' columns in the order of training: by name if they have the same, or by position."""
        frame = labels.as_columns(y, rows)
        if frame is None or frame.shape[1] != len(self.parts):
            raise InputError(f"the labels must have a column for each of {listing(self.names)}")
        if frame.isna().all(axis=None):
            raise InputError("the labels are empty in every row")
        return frame[list(self.names)] if set(frame.columns) == set(self.names) else frame


def by_label(target: Target, answers: np.ndarray) -> list[np.ndarray]:
    """Each label's own answers, however many labels there are."""
    return target.split(answers) if isinstance(target, MultiLabel) else [answers]


def _plain(name: object) -> str | int:
    return int(name) if isinstance(name, int | np.integer) else str(name)


def fit_target(target_type: type[Target], y: ArrayLike, group: np.ndarray) -> tuple[Target, np.ndarray]:
    """The target that one column of labels, or several, call for; and the labels as training takes them."""
    columns = labels.as_columns(y, len(group))
    return (
        target_type.fit(y, group) if columns is None else MultiLabel.fit_columns(target_type, columns, group)
    )
