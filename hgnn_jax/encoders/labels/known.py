"""The rows that there is something to learn from, and their labels."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.labels.targets import Target, Values
from hgnn_jax.schema import labels
from hgnn_jax.schema.dependence import Context
from hgnn_jax.schema.missing_labels import MissingLabels


class FitLabels(NamedTuple):
    """What `fit` is told about each row, beside its inputs."""

    y: ArrayLike
    task: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    class_weight: object = None


class KnownLabels(NamedTuple):
    """The labels, tasks and weights of the rows that have a label and a weight above 0."""

    is_kept: np.ndarray  # a mask of those, among all rows
    y: np.ndarray | pd.DataFrame  # several labels may have gaps
    tasks: np.ndarray  # their names
    group: np.ndarray
    weight: np.ndarray | None
    left_out: list[str]  # the labels that stood for a missing one

    @classmethod
    def of(
        cls,
        target_type: type[Target],
        given: FitLabels,
        missing: MissingLabels,
        rows: int,
        what: str = "task",
    ) -> Self:
        tasks, group = labels.encode_groups(given.task, rows, what)
        weight = None if given.sample_weight is None else labels.as_weights(given.sample_weight, rows)
        y, left_out = without_missing(given.y, target_type, missing, rows, group)
        is_kept = labels.counted_rows(pd.notna(np.asarray(y)).reshape(rows, -1).any(1), weight)
        kept_tasks, group = np.unique(group[is_kept], return_inverse=True)
        y = (
            y[is_kept]
            if isinstance(y, pd.DataFrame)
            else labels.as_vector(given.y, rows, "the label")[is_kept]
        )
        weight = None if weight is None else weight[is_kept]
        return cls(is_kept, y, tasks[kept_tasks], group.astype(np.int32), weight, left_out)

    def context(self) -> Context:
        """The task and the first label of every row, with -1 and None in those that are not kept."""
        tasks, first = np.full(len(self.is_kept), -1), np.full(len(self.is_kept), None)
        tasks[self.is_kept] = self.group
        first[self.is_kept] = np.asarray(self.y, object).reshape(len(self.group), -1)[:, 0]
        return Context(tasks, first)

    def values(self) -> np.ndarray:
        """Numeric labels as floats `[rows, labels]`, with NaN at the gaps."""
        columns = [own for _, own in self.y.items()] if isinstance(self.y, pd.DataFrame) else [self.y]
        return np.column_stack([labels.as_values(own, len(own), gaps=True) for own in columns])


def without_missing(
    y: ArrayLike,
    target_type: type[Target],
    missing: MissingLabels,
    rows: int,
    group: np.ndarray | None = None,
    gaps: bool = False,
) -> tuple[np.ndarray | pd.DataFrame, list[str]]:
    """The labels, with gaps in place of those that stand for a missing one; and which those were."""
    if (frame := labels.as_columns(y, rows)) is None:
        vector = labels.as_vector(y, rows, "the label", gaps)
        is_missing = missing.mask(vector, target_type is Values, group)
        found = vector[is_missing]
        return labels.with_gaps(vector, is_missing) if len(found) else vector, sorted(set(map(str, found)))
    frame, left_out = frame.copy(), set[str]()
    for name, column in frame.items():
        try:
            is_missing = missing.mask(column.to_numpy(), target_type is Values, group)
        except InputError as error:
            raise InputError(f"label {name!r}: {error}") from error
        if is_missing.any():
            frame[name] = column.astype(object).mask(is_missing)
            left_out |= set(map(str, column[is_missing]))
    return frame, sorted(left_out)
