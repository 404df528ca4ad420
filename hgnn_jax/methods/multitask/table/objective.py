"""The objective under which one network for each fold trains, all of them under `vmap`."""

import dataclasses
import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.collectives import masked_mean
from hgnn_jax.core.numerics import AnyArray, row_dropout
from hgnn_jax.core.objective import Batch, Loss
from hgnn_jax.core.types import Params, PyTree
from hgnn_jax.methods.multitask.table.data import FOLDS, losses_of
from hgnn_jax.methods.multitask.table.network import LAYERS, TableNetwork, gains

_TASK_DROPOUT = 0.1  # the share of rows shown as of an unknown task, so that the shared part stands alone
_AVERAGING = 8  # step t counts in proportion to about t⁸: the average is of the last tenth or so


class Labels(NamedTuple):
    """A batch's `y`, as in `FoldedData`."""

    truth: PyTree
    weight: PyTree
    group: PyTree


class Packing(NamedTuple):
    """How a network's parameters lie in one vector, on which the optimiser compiles to a single loop."""

    structure: PyTree
    shapes: tuple[tuple[int, ...], ...]

    def unpack(self, packed: AnyArray) -> Params:
        """The parameters as a tree. Any leading axes stay."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])[:-1]
        pieces = zip(packed.__array_namespace__().split(packed, ends, axis=-1), self.shapes, strict=True)
        return jax.tree.unflatten(
            self.structure, [p.reshape(*packed.shape[:-1], *shape) for p, shape in pieces]
        )


@dataclasses.dataclass(frozen=True)
class BaggedObjective:
    """The loss of one network for each fold. A batch's groups are the folds.

    The parameters are packed, `[members, size]`. The state has their running average as `params`, and each
    member's `table`, whose `sparsity` weighs the gains' absolute values: idle columns are switched off.
    """

    network: TableNetwork
    packing: Packing
    dropout: float
    axis_name: str | None = None

    def __call__(self, params: Array, state: Params, batch: Batch, key: Array, step: Array) -> Loss:
        # Without `fold_weights`, the folds are of one size and each member omits its own.
        omits = "fold_weights" not in state["table"]
        others = np.array(
            [[fold for fold in range(FOLDS) if fold != own or not omits] for own in range(FOLDS)]
        )
        shares = jax.tree.map(lambda leaf: leaf[others].reshape(FOLDS, -1, *leaf.shape[2:]), batch)
        shares = shares._replace(slot=shares.slot * FOLDS + np.arange(FOLDS)[:, None])
        losses, penalties = jax.vmap(self._one_member, (0, 0, 0, None))(params, state["table"], shares, key)
        if not omits:
            losses *= jnp.repeat(state["table"]["fold_weights"], batch.mask.shape[1], axis=1)
        loss = masked_mean(losses, shares.mask, self.axis_name, 1).mean()
        sparsity = penalties.mean()
        rate = (_AVERAGING + 1) / (step + _AVERAGING + 1)
        average = state["params"] + rate * (params - state["params"])
        return loss + sparsity, ({**state, "params": average}, {"prediction": loss, "sparsity": sparsity})

    def _one_member(self, packed: Array, table: Params, batch: Batch, key: Array) -> tuple[Array, Array]:
        """Each row's loss, and the penalty."""

        def drop(values: Array, layer: int, rate: float = self.dropout) -> Array:
            return row_dropout(values, rate, key, batch.slot * (LAYERS + 1) + layer)

        is_told = drop(jnp.ones((len(batch.x), self.network.width)), LAYERS, _TASK_DROPOUT)[:, 0] > 0
        group = jnp.where(is_told, batch.y.group, len(table["trust"]) - 1)
        variables = {"params": self.packing.unpack(packed), "table": table}
        outputs, _ = cast(tuple[Array, Array], self.network.apply(variables, batch.x, group, drop))
        losses = batch.y.weight * losses_of(outputs.reshape(batch.y.truth.shape), batch.y.truth)
        return losses.mean(1), table["sparsity"] * jnp.abs(gains(variables["params"]["gain"])).sum()
