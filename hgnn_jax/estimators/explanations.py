"""Shapley contributions by the user's own columns."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from hgnn_jax.core.parts import Part, static
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.methods.shapley import Background, Player

MOST_COLUMNS = 1000
_SAMPLE_ROWS = 2000


class Explainer(Part, saved_as="explainer"):
    """The model's inputs are the encoder's features, and then the task's index."""

    background: Background
    columns: list[str | None] = static()  # by player, as the encoder names them; None is the task

    @classmethod
    def fit(cls, encoder: TableEncoder, features: np.ndarray, group: np.ndarray) -> Self:
        """`features` lack any subjects' effects, which are 0 for an average subject."""
        sample = np.random.default_rng(0).permutation(len(group))[:_SAMPLE_ROWS]
        by_column, schema = encoder.features_by_column(), encoder.schema
        width = sum(map(len, by_column.values()))
        x = np.column_stack(
            [np.pad(features[sample], [(0, 0), (0, width - features.shape[1])]), group[sample]]
        )
        # Columns that name the tasks together move together, as not every combination exists.
        of_task = [width, *(i for name in schema.with_role("task") for i in by_column.pop(name, ()))]
        is_discrete = {column.name: column.type not in ("number", "text") for column in schema.columns}
        players: dict[str | None, Player] = {
            name: Player(np.array(own), not is_discrete.get(name)) for name, own in sorted(by_column.items())
        }
        if np.ptp(group):
            players[None] = Player(np.array(of_task), is_averaged=False)
        return cls(Background.of(x, list(players.values())), list(players))

    def contributions(
        self,
        answers_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
        features: np.ndarray,
        group: np.ndarray,
        answers: np.ndarray,
        wanted: np.ndarray,
    ) -> np.ndarray:
        """`[rows, 1 + players, labels]`, for the `wanted` `[rows, labels]` of the flattened answers."""

        def function(x: np.ndarray) -> np.ndarray:
            return answers_of(x[:, :-1], x[:, -1].astype(np.int32)).reshape(len(x), -1)

        x, found, done = np.column_stack([features, group]), [], 0
        for block in self.background.shapley_values(function, x, answers.reshape(len(x), -1)):
            found.append(np.take_along_axis(block, wanted[done : done + len(block), None], axis=2))
            done += len(block)
        return np.concatenate(found)

    def as_frame(
        self, values: np.ndarray, names: dict[str, str], tasks: Sequence[str], order: Sequence[str]
    ) -> pd.DataFrame:
        """One label's contributions, with the base and then the columns in this `order`; 0 for unused ones.

        `names` has the user's name for each of the encoder's, and `tasks` the columns that name the tasks.
        """
        found = dict.fromkeys(order, np.zeros(len(values)))
        for name, own in zip(self.columns, values.T[1:], strict=True):
            if name is not None:
                found[names[name]] = own
            else:
                found |= dict.fromkeys(tasks or [_free("task", order)], own / max(len(tasks), 1))
        return pd.DataFrame({_free("base", order): values[:, 0], **found})


def _free(name: str, taken: Sequence[str]) -> str:
    return _free(f"_{name}", taken) if name in taken else name
