"""The one training loop: an objective, a batch source and an optax optimiser go in."""

from hgnn_jax.core.collectives import AXIS, masked_mean
from hgnn_jax.core.errors import NonFiniteLoss
from hgnn_jax.core.objective import Batch, Objective
from hgnn_jax.training.batches import ArraySource, Sampler, StreamSource
from hgnn_jax.training.job import Job
from hgnn_jax.training.loop import Trained, train
from hgnn_jax.training.optimisers import Optimiser
from hgnn_jax.training.placement import runtime
from hgnn_jax.training.stopping import Stopping

__all__ = [
    "AXIS",
    "ArraySource",
    "Batch",
    "Job",
    "NonFiniteLoss",
    "Objective",
    "Optimiser",
    "Sampler",
    "Stopping",
    "StreamSource",
    "Trained",
    "masked_mean",
    "runtime",
    "train",
]
