"""`rada_pseudo`: RADA's objective, with the target's pseudo-labels and class shares. In neither paper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hgnn_jax.adaptation.objective import AdaptationObjective, Rows
from hgnn_jax.training.batches import Batch, bucket, pad_rows
from hgnn_jax.training.collectives import masked_mean, total
from hgnn_jax.training.numerics import unit_rows

_EXCHANGE_WEIGHT, _EXCHANGE_SHARPNESS = 0.3, 10.0


def pseudo_state(labels: np.ndarray, guessed: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """The objective's state, from the source's `labels` and the target's pseudo-labels, -1 for none.

    A source class counts fully unless its share in the target is under half its share in the source.
    """
    source, target = (np.bincount(y, minlength=classes) / len(y) for y in (labels, guessed[guessed >= 0]))
    weights = np.clip(2 * target / source, 0.02, 1)
    every = np.concatenate([labels, guessed]).astype(np.int32)
    return {
        "labels": pad_rows(every, bucket(len(every))),
        "weights": (weights / (weights @ source)).astype(np.float32),
    }


@dataclass(frozen=True)
class PseudoLabelObjective:
    """`base`, with source rows weighted by class, and a classification loss on the target too.

    Attributes:
        exchange: given each domain's class sums `[domains, classes, size]` and counts, returns what each
            domain's classes draw from the other domains. Rows are then pulled towards their class's.
    """

    base: AdaptationObjective
    exchange: Callable[[Array, Array], tuple[Array, Array]] | None = None

    def __call__(
        self, params: Any, state: Any, batch: Batch, key: Array, step: Array
    ) -> tuple[Array, tuple[Any, dict[str, Array]]]:
        rows, axis_name = self.base.forward(params, batch), self.base.axis_name
        labels = state["labels"][batch.row.reshape(-1)]
        labelled, labels = rows.mask & (labels >= 0), jnp.maximum(labels, 0)
        weights = jnp.where(rows.is_target, 1, state["weights"][labels])
        losses = weights * optax.softmax_cross_entropy_with_integer_labels(rows.logits, labels)
        terms = {
            "classification": masked_mean(losses, labelled & ~rows.is_target, axis_name),
            "pseudo_label": masked_mean(losses, labelled & rows.is_target, axis_name),
        }
        if self.exchange is not None:
            pulls = self._exchange_losses(rows, labels, labelled, len(batch.mask))
            terms["exchange"] = _EXCHANGE_WEIGHT * masked_mean(weights * pulls, labelled, axis_name)
        alignment, metrics = self.base.alignment(params, rows, step, weights)
        return jnp.stack(list(terms.values())).sum() + alignment, (state, terms | metrics)

    def _exchange_losses(self, rows: Rows, labels: Array, labelled: Array, domains: int) -> Array:
        assert self.exchange is not None
        axis_name, features = self.base.axis_name, rows.features
        features = unit_rows(features - masked_mean(features, rows.mask[:, None], axis_name, 0)[None])
        features = features.reshape(domains, -1, features.shape[1])
        members = (jax.nn.one_hot(labels, rows.logits.shape[1]) * labelled[:, None]).reshape(
            *features.shape[:2], -1
        )
        drawn, _ = self.exchange(total(members.mT @ features, axis_name), total(members.sum(1), axis_name))
        logits = _EXCHANGE_SHARPNESS * features @ unit_rows(drawn).mT
        return optax.softmax_cross_entropy_with_integer_labels(logits.reshape(len(labels), -1), labels)
