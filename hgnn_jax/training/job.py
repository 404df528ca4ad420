"""One run of the training loop, described before it starts."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax

from hgnn_jax.core.objective import Objective
from hgnn_jax.core.types import Params, PyTree
from hgnn_jax.training import optimisers
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.placement import host_device
from hgnn_jax.training.stopping import Stopping


class Job(NamedTuple):
    objective: Objective
    optimiser: optimisers.Optimiser
    sampler: Sampler
    params: PyTree
    state: PyTree = None
    name: str = "training"  # its folder under `checkpoint_dir`
    backbone_rate: float | None = None  # the share of the rate at which `params["backbone"]` moves
    labels: PyTree = None  # arrays by row that become a batch's `y`, in place of the problem's
    stopping: Stopping | None = None
    resident: bool = True  # the rows stay on the devices; narrow ones may as well travel with each batch

    def transformation(self) -> optax.GradientTransformation:
        return optimisers.build(self.optimiser, self.backbone_rate)


@functools.partial(jax.jit, static_argnums=0)
def _initialise(network: nn.Module, seed: np.uint32, *example: PyTree) -> Params:
    # This generator and uniform initialisers compile in a quarter of the time of the usual ones.
    return network.init(jax.random.key(seed, impl="rbg"), *example).get("params", {})


def initial_params(network: nn.Module, seed: int, *example: PyTree) -> Params:
    """The parameters that `network` starts with, given an `example` of its arguments."""
    with jax.default_device(host_device()):  # this generator gives other numbers on a GPU or a TPU
        return jax.device_get(_initialise(network, np.uint32(seed), *example))
