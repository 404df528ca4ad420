"""Shapley values of groups of features, against a background of made-up rows.

A row's features replace a background row's, one group at a time, and each group gets the change that it
brings (Štrumbelj and Kononenko, 2014). Each order is also taken backwards, which shares out exactly what two
groups do together.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from hgnn_jax.core.parts import Part

_STARTS = 4  # the rows that a row is compared with. Each costs two passes of the model for each group
_REFERENCES = 64  # the rows over which each group's values average 0
_FEWEST_AVERAGED = 5  # rows behind one value of the background
_MOST_CELLS = 4_000_000  # of the model's inputs or outputs at one time

RowFunction = Callable[[np.ndarray], np.ndarray]  # from [rows, features] to [rows, outputs]


class Player(NamedTuple):
    features: np.ndarray  # their indices
    is_averaged: bool  # or a mean of its values would be none, as with categories and dates


def _made_up_rows(x: np.ndarray, players: Sequence[Player], count: int) -> np.ndarray:
    """Rows in which each player's values stand for equal slices of `x`, and go together about as there.

    The values are dealt out by the ranks of random mixtures of all rows (Iman and Conover, 1982).
    """
    mixtures = np.random.default_rng(count).normal(size=(count, len(x)))
    slices, rows = np.clip(len(x) // _FEWEST_AVERAGED, 1, count), np.zeros((count, x.shape[1]))
    starts = np.arange(slices) * len(x) // slices
    sizes = np.diff(starts, append=len(x))
    for features, is_averaged in players:
        order = np.lexsort(x[:, features[::-1]].T)
        ordered, rank = x[np.ix_(order, features)].astype(float), np.zeros(len(x))
        rank[order[1:]] = np.cumsum((ordered[1:] != ordered[:-1]).any(1))
        if is_averaged:
            values = ordered[0] + np.add.reduceat(ordered - ordered[0], starts) / sizes[:, None]
        else:
            values = ordered[starts + sizes // 2]
        dealt = np.argsort(mixtures @ (rank - rank.mean()), kind="stable")
        rows[np.ix_(dealt, features)] = values[np.arange(count) * slices // count]
    return rows


class Background(Part, saved_as="background"):
    starts: np.ndarray  # [starts, features]
    references: np.ndarray  # [references, features]
    player: np.ndarray  # [features]; -1 where a row always keeps its own value

    @classmethod
    def of(cls, x: np.ndarray, players: Sequence[Player]) -> Self:
        player = np.full(x.shape[1], -1, np.int32)
        for i, (features, _) in enumerate(players):
            player[features] = i
        starts, references = (
            np.where(player < 0, x[0], _made_up_rows(x, players, count)) for count in (_STARTS, _REFERENCES)
        )
        return cls(starts, references, player)

    def _along_orders(
        self, function: RowFunction, x: np.ndarray, at_starts: np.ndarray, ends: np.ndarray
    ) -> np.ndarray:
        """The mean changes `[rows, players, outputs]` on the ways from the starts to the rows' `ends`."""
        count, rng = int(self.player.max()) + 1, np.random.default_rng(0)
        forwards = np.stack([rng.permutation(count) for _ in self.starts])
        turn = np.concatenate([forwards, count - 1 - forwards])  # [orders, players]
        is_own = (turn[:, None, self.player] < np.arange(1, count)[:, None]) | (self.player < 0)
        mixed = np.where(is_own, x[:, None, None], np.tile(self.starts, (2, 1))[:, None])
        path = np.empty((len(x), len(turn), count + 1, ends.shape[1]))
        path[:, :, 0], path[:, :, -1] = np.tile(at_starts, (2, 1)), ends[:, None]
        if count > 1:
            path[:, :, 1:-1] = function(mixed.reshape(-1, x.shape[1])).reshape(*mixed.shape[:3], -1)
        return np.take_along_axis(np.diff(path, axis=2), turn[None, :, :, None], axis=2).mean(1)

    def shapley_values(
        self, function: RowFunction, x: np.ndarray, outputs: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Blocks `[rows, 1 + players, outputs]`: the base and each player's value, which sum to `outputs`."""
        at_starts, at_references = np.split(
            function(np.vstack([self.starts, self.references])).astype(float), [len(self.starts)]
        )
        cells = 2 * len(self.starts) * (self.player.max() + 2) * max(x.shape[1], outputs.shape[1])
        step = max(1, _MOST_CELLS // int(cells))

        def changes(rows: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
            for first in range(0, len(rows), step):
                yield self._along_orders(
                    function, rows[first : first + step], at_starts, ends[first : first + step]
                )

        # The starts are too few to stand for an average row, and each value would be off by a constant.
        offsets = sum(block.sum(0) for block in changes(self.references, at_references)) / len(
            self.references
        )
        for block in changes(x, outputs):
            base = np.broadcast_to(at_references.mean(0), (len(block), 1, outputs.shape[1]))
            yield np.concatenate([base, block - offsets], axis=1)
