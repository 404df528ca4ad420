"""Stopping by held-out rows, for members that train side by side."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from hgnn_jax.core.types import PyTree


class Best(NamedTuple):
    """Each member at its best so far. The members are the first axis of every array."""

    state: PyTree
    loss: np.ndarray
    step: np.ndarray


@dataclasses.dataclass(frozen=True)
class Stopping:
    """Reviews the objective's state, whose arrays all have the members as their first axis.

    Attributes:
        losses: each member's loss on the rows held out from it, given the state.
        every: the steps from one review to the next.
        patience: training ends once no member has improved for so many steps. None: it never ends early.
    """

    losses: Callable[[PyTree], np.ndarray]
    every: int
    patience: int | None

    def start(self, state: PyTree) -> Best:
        members = len(jax.tree.leaves(state)[0])
        return Best(state, np.full(members, np.inf, np.float32), np.zeros(members, np.int32))

    def review(self, best: Best, state: PyTree, step: int) -> tuple[Best, float]:
        """The best states so far, and the members' mean loss now."""
        loss = np.asarray(self.losses(state), np.float32)
        if jax.process_count() > 1:  # hosts that rounded differently would stop at different steps
            loss = np.asarray(multihost_utils.broadcast_one_to_all(loss))
        improved = loss < best.loss

        def better(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            return np.where(improved.reshape(-1, *[1] * (new.ndim - 1)), new, old)

        return jax.tree.map(better, Best(state, loss, np.full_like(best.step, step)), best), float(
            loss.mean()
        )

    def is_over(self, best: Best, step: int) -> bool:
        return self.patience is not None and step - int(best.step.max()) >= self.patience
