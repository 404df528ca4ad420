"""The objective of any method that adds one term to the source's classification loss."""

import dataclasses
from typing import ClassVar, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.adaptation.objective import AdaptationObjective
from hgnn_jax.core.collectives import all_rows
from hgnn_jax.core.objective import Batch, Loss
from hgnn_jax.core.types import Params, PyTree


class DomainBatch(NamedTuple):
    """One domain's rows of a whole batch, after the forward pass."""

    features: Array  # [rows, bottleneck]
    logits: Array  # [rows, classes]
    mask: Array  # False on padding


class Alignment(nn.Module):
    """A method's term. It sees the whole batch, on any number of devices, and may have parameters."""

    weight: ClassVar[float] = 1.0  # beside the classification loss, unless the user gives another

    def __call__(self, source: DomainBatch, target: DomainBatch, progress: Array) -> Array:
        """The loss, when the share `progress` of the steps is done."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class AlignedObjective:
    """`base`, plus `weight` times the `alignment`, whose parameters are `params["alignment"]`."""

    base: AdaptationObjective
    alignment: Alignment
    weight: float

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        loss, (state, metrics) = self.base(params, state, batch, key, step)
        rows = self.base.forward(params, batch)  # XLA computes it only once
        both = [
            all_rows(each.reshape(*batch.mask.shape, *each.shape[1:]), self.base.axis_name)
            for each in (rows.features, rows.logits, rows.mask)
        ]
        source, target = (DomainBatch(*jax.tree.map(lambda each, i=i: each[i], both)) for i in range(2))
        variables, progress = {"params": params.get("alignment", {})}, jnp.asarray(step / self.base.steps)
        term = cast(Array, self.alignment.apply(variables, source, target, progress))
        return loss + self.weight * term, (state, metrics | {"alignment": term})
