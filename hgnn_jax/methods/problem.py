"""What a method is given: numbers only."""

import dataclasses

import numpy as np

from hgnn_jax.data.files import digest
from hgnn_jax.encoders.targets import Target
from hgnn_jax.encoders.tuning import Examples


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """Flat rows, each in a group. In adaptation the last group is the target, and its `y` means nothing."""

    x: np.ndarray  # scaled features [rows, columns]
    y: np.ndarray  # labels, as `target` codes them
    group: np.ndarray  # the task or domain, from 0
    target: Target
    scaled_by_row: bool = False  # then every row of `x` has one length, and its columns share a unit
    examples: Examples | None = None  # what the rows were encoded from, if the encoder can be tuned

    @property
    def columns(self) -> int:
        return self.x.shape[1]

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    @property
    def in_target(self) -> np.ndarray:
        """In adaptation, a mask of the unlabelled rows."""
        return self.group == self.groups - 1

    def members(self) -> list[np.ndarray]:
        """Each group's row indices."""
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(np.bincount(self.group))[:-1])

    def take(self, rows: np.ndarray) -> "Problem":
        """The rows at these indices, or where this mask holds."""
        examples = self.examples and Examples(self.examples.items[rows], self.examples.keys[rows])
        return dataclasses.replace(
            self, x=self.x[rows], y=self.y[rows], group=self.group[rows], examples=examples
        )

    def fingerprint(self) -> str:
        # A backbone's features differ by rounding between device counts, so examples go by their contents.
        return digest(self.x if self.examples is None else self.examples.keys, self.y, self.group)
