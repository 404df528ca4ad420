"""The one training loop: an objective, a batch source and an optax optimiser go in."""

from hgnn_jax.training.batches import ArraySource, Batch, Sampler, StreamSource
from hgnn_jax.training.loop import NonFiniteLoss, Objective, Trained, train
from hgnn_jax.training.placement import runtime

__all__ = [
    "ArraySource",
    "Batch",
    "NonFiniteLoss",
    "Objective",
    "Sampler",
    "StreamSource",
    "Trained",
    "runtime",
    "train",
]
