"""HGNN's idea in the network for tables: a task's embedding is pooled from its own labelled rows.

It is here and not in the library, because `experiments.table_ablation` finds that it does not help.
"""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.numerics import unit_rows
from hgnn_jax.methods.tables.bagging import Bagging, Networks
from hgnn_jax.methods.tables.folds import FOLDS, Folded, Numbers
from hgnn_jax.methods.tables.network import TASK_SIZE, TableNetwork, dense, smooth_clip

_NODE_SIZE = 16  # as in HGNN's first layer of attention
_PRIOR_ROWS = 10  # of zeros in every pool, so that a small task's embedding shrinks


def described(z: Numbers, gap: Numbers) -> Numbers:
    """What is pooled: a row's columns, its label less the mean, and the products with its last output."""
    return z.__array_namespace__().concatenate([z, gap, z * gap[:, -1:]], axis=1)


class PooledNetwork(TableNetwork):
    """The columns at `label_columns` carry a row's own label, only so that it can be left out of its pool."""

    attends: ClassVar[bool] = False

    @nn.nowrap
    def embed_task(self, x: Array, z: Array, group: Array, is_training: bool) -> Array:
        table = self.variables["table"]
        sums, counts = table["sums"], table["counts"][:, None]
        own_sums, own_counts = sums[group], counts[group]
        if is_training:
            is_in = own_counts > 0
            own_sums -= is_in * described(z, x[:, table["label_columns"]])
            own_counts -= is_in
        shared = dense(sums.shape[1], _NODE_SIZE, "pooled")  # the mean commutes with this layer
        own = jnp.tanh(shared(own_sums / (own_counts + _PRIOR_ROWS)))
        if self.attends:
            nodes = jnp.tanh(shared(sums / (counts + _PRIOR_ROWS)))
            is_other = (counts.T > 0) & (jnp.arange(len(nodes))[None] != group[:, None])
            cosines = jnp.where(is_other, unit_rows(own) @ unit_rows(nodes).T, -1e30)
            attention = jax.nn.softmax(jnp.pad(cosines, [(0, 0), (1, 0)], constant_values=1))
            own = attention[:, :1] * own + attention[:, 1:] @ nodes
        return jnp.tanh(dense(_NODE_SIZE, TASK_SIZE, "embedding")(own))


class AttendingNetwork(PooledNetwork):
    attends: ClassVar[bool] = True


class PooledNetworks(Networks):
    network_type: ClassVar[type[TableNetwork]] = PooledNetwork


class AttendingNetworks(Networks):
    network_type: ClassVar[type[TableNetwork]] = AttendingNetwork


def with_labels(data: Folded) -> Folded:
    """The labels, less their mean, as further columns. `Pooling` hides them from all but the pool."""
    gaps = (data.truth - data.mean_truth()).reshape(len(data.x), -1)
    return dataclasses.replace(data, x=np.column_stack([data.x, gaps]).astype(np.float32))


class Pooling(Bagging):
    """Takes data `with_labels`. Each member pools only the rows that it trains on."""

    model_type: ClassVar[type[Networks]] = PooledNetworks

    def table(self) -> dict[str, np.ndarray]:
        table, data = super().table(), self.data
        columns = np.arange(data.x.shape[1])[-data.labels * data.width :]
        table["inverse_spread"][:, columns] = 0
        z = np.asarray(smooth_clip((self.x - table["centre"][0]) * table["inverse_spread"][0]))
        rows, tasks = described(z, self.x[:, columns]), table["trust"].shape[1]
        pools = np.stack(
            [(data.group == np.arange(tasks)[:, None]) & (data.fold != fold) for fold in range(FOLDS)]
        )
        return table | {
            "label_columns": np.stack([columns] * FOLDS),
            "sums": pools.astype(np.float32) @ rows,
            "counts": pools.sum(2, dtype=np.float32),
        }


class Attending(Pooling):
    model_type: ClassVar[type[Networks]] = AttendingNetworks
