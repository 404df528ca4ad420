"""The training objective of DMTL, DMTRL and TNRMTL, with or without HGNN."""

from dataclasses import dataclass
from typing import Any, cast

import jax.numpy as jnp
import optax
from jax import Array

from hgnn_jax.multitask.heads import trace_norm
from hgnn_jax.multitask.network import MultiTaskNetwork, Outputs
from hgnn_jax.training.batches import Batch
from hgnn_jax.training.collectives import masked_mean
from hgnn_jax.training.numerics import row_dropout


def row_losses(values: Array, y: Array) -> Array:
    """Cross-entropy for integer labels and squared error for float targets, row by row."""
    if jnp.issubdtype(y.dtype, jnp.integer):
        return optax.softmax_cross_entropy_with_integer_labels(values, y)
    return jnp.square(values[..., 0] - y)


@dataclass(frozen=True)
class MultiTaskObjective:
    """The mean over tasks of each task's mean loss, plus penalties.

    Attributes:
        l2: weighs half the squared norm of the shared layer's and the head's kernels.
        trace_weight: weighs TNRMTL's trace norm; other heads have none.
        dropout: the share of inputs to drop; the paper has none.
        axis_name: the `pmap` axis that shares out the rows; give the network's HGNN the same.
    """

    network: MultiTaskNetwork
    l2: float = 1e-3
    trace_weight: float = 1e-2
    dropout: float = 0.0
    axis_name: str | None = None

    def __call__(
        self, params: Any, state: Any, batch: Batch, key: Array, step: Array
    ) -> tuple[Array, tuple[Any, dict[str, Array]]]:
        x, y = row_dropout(batch.x, self.dropout, key, batch.slot), jnp.where(batch.mask, batch.y, 0)
        out = cast(Outputs, self.network.apply({"params": params}, x, y, batch.mask))
        squares = jnp.sum(params["shared"]["kernel"] ** 2) + jnp.sum(out.head_kernel**2)
        terms = {
            "prediction": masked_mean(row_losses(out.values, y), batch.mask, self.axis_name, 1).mean(),
            "l2": self.l2 * squares / 2,
        }
        if self.network.head.sharing == "tnrmtl":
            terms["trace_norm"] = self.trace_weight * trace_norm(out.head_kernel, self.network.head.form)
        return jnp.stack(list(terms.values())).sum(), (state, terms)
