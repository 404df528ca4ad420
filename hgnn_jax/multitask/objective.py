"""The training objective of DMTL, DMTRL and TNRMTL, with or without HGNN."""

from dataclasses import dataclass
from typing import cast

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hgnn_jax.core.collectives import masked_mean
from hgnn_jax.core.numerics import row_dropout
from hgnn_jax.core.objective import Batch, Loss, Weighted
from hgnn_jax.core.types import Params, PyTree
from hgnn_jax.multitask.heads import trace_norm
from hgnn_jax.multitask.network import MultiTaskNetwork, Outputs

_MARGIN = 6.0  # in logits; ours, chosen on the development sets of docs/defaults.md


def row_losses(values: Array, y: Array) -> Array:
    """Cross-entropy for integer labels and squared error for float targets, row by row."""
    if jnp.issubdtype(y.dtype, jnp.integer):
        return optax.softmax_cross_entropy_with_integer_labels(values, y)
    return jnp.square(values[..., 0] - y)


def margin_losses(logits: Array, y: Array, margin: float = _MARGIN) -> Array:
    """The squared distance of each row's centred logits from `margin` times its centred one-hot label."""
    gaps = logits / margin - jax.nn.one_hot(y, logits.shape[-1])
    return jnp.sum((gaps - gaps.mean(-1, keepdims=True)) ** 2, axis=-1)


@dataclass(frozen=True)
class MultiTaskObjective:
    """The mean over tasks of each task's mean loss, plus penalties. The batch's `y` may be `Weighted`.

    Attributes:
        l2: weighs half the squared norm of the shared layer's and the head's kernels.
        trace_weight: weighs TNRMTL's trace norm; other heads have none.
        dropout: the share of inputs to drop; the paper has none.
        margin_weight: weighs `margin_losses`, which guards against overfitting; the paper has none.
        axis_name: the `pmap` axis that shares out the rows; give the network's HGNN the same.
    """

    network: MultiTaskNetwork
    l2: float = 1e-3
    trace_weight: float = 1e-2
    dropout: float = 0.0
    margin_weight: float = 0.0
    axis_name: str | None = None

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        y, weight = batch.y if isinstance(batch.y, Weighted) else (batch.y, 1)
        x, y = row_dropout(batch.x, self.dropout, key, batch.slot), jnp.where(batch.mask, y, 0)
        out = cast(Outputs, self.network.apply({"params": params}, x, y, batch.mask))
        head = [out.head_kernel]
        if self.network.head.sharing == "offset":  # apart, so that tasks are drawn to the common kernel
            head = [params["head"]["common"], params["head"]["offsets"]]
        squares = sum(jnp.sum(kernel**2) for kernel in (params["shared"]["kernel"], *head))
        terms = {
            "prediction": masked_mean(
                weight * row_losses(out.values, y), batch.mask, self.axis_name, 1
            ).mean(),
            "l2": jnp.asarray(self.l2 * squares / 2),
        }
        if self.margin_weight:
            margins = masked_mean(weight * margin_losses(out.values, y), batch.mask, self.axis_name, 1)
            terms["margin"] = self.margin_weight * margins.mean()
        if self.network.head.sharing == "tnrmtl":
            terms["trace_norm"] = self.trace_weight * trace_norm(out.head_kernel, self.network.head.form)
        return jnp.stack(list(terms.values())).sum(), (state, terms)
