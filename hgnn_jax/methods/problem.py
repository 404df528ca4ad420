"""What a method is given: numbers only."""

import dataclasses

import numpy as np

from hgnn_jax.core.io.files import digest
from hgnn_jax.encoders.labels.targets import Target
from hgnn_jax.encoders.tuning import Examples
from hgnn_jax.methods.folds import Folds


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """Flat rows, each in a group.

    In adaptation the last group is the target. Its `y` means nothing, except in any `anchored` rows.
    """

    x: np.ndarray  # scaled features [rows, columns]
    y: np.ndarray  # labels, as `target` codes them
    group: np.ndarray  # the task or domain, from 0
    target: Target
    scaled_by_row: bool = False  # then every row of `x` has one length, and its columns share a unit
    examples: Examples | None = None  # what the rows were encoded from, if the encoder can be tuned
    are_features: bool = False  # deep features, pixels or counts of words, as opposed to a table's columns
    weight: np.ndarray | None = None  # in the shape of `y`: how much each counts, 1 on average; None if alike
    sample_weight: np.ndarray | None = None  # the rows' own part in `weight`, without their classes'
    anchored: np.ndarray | None = None  # a mask of the labelled target rows, if there are any
    folds: Folds = Folds()  # which rows may be held out from which
    time_column: int | None = None  # the one of `x` that grows with the folds' time
    class_embeddings: np.ndarray | None = None  # [classes, columns]: of their names, in the space of `x`

    @property
    def columns(self) -> int:
        return self.x.shape[1]

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    @property
    def in_target(self) -> np.ndarray:
        """A mask of the target's rows, in adaptation."""
        return self.group == self.groups - 1

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the rows whose `y` is real, in adaptation."""
        return ~self.in_target if self.anchored is None else ~self.in_target | self.anchored

    def members(self) -> list[np.ndarray]:
        """Each group's row indices."""
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(np.bincount(self.group))[:-1])

    def label_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """`y` and `weight` as `[rows, labels]`, both with 0 at the gaps."""
        columns = self.y.reshape(len(self.y), -1)
        weight = ~np.isnan(columns) if self.weight is None else self.weight.reshape(columns.shape)
        return np.nan_to_num(columns), weight.astype(np.float32)

    def take(self, rows: np.ndarray) -> "Problem":
        """The rows at these indices, or where this mask holds."""
        return dataclasses.replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            group=self.group[rows],
            examples=self.examples and self.examples.take(rows),
            weight=None if self.weight is None else self.weight[rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            anchored=None if self.anchored is None else self.anchored[rows],
            folds=self.folds.take(rows),
        )

    def fingerprint(self) -> str:
        # A backbone's features differ by rounding between device counts, so examples go by their contents.
        rows = self.x if self.examples is None else self.examples.keys
        known = (self.weight, self.anchored, self.folds.subjects, self.folds.time)
        optional = [each for each in known if each is not None]
        return digest(rows, self.y, self.group, *optional)
