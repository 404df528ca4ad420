"""End-to-end training: a backbone in front of any objective, and the images to feed it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.data.images import decode, workers
from hgnn_jax.training.batches import Batch
from hgnn_jax.training.collectives import AXIS
from hgnn_jax.training.loop import Objective

BACKBONE_RATE = 0.1  # pretrained layers move at this share of the learning rate


def trainable(module: nn.Module, platform: str) -> nn.Module:
    """The module for use under the loop: bfloat16 on accelerators, with float32 weights everywhere."""
    return module.clone(dtype=jnp.float32 if platform == "cpu" else jnp.bfloat16, axis_name=AXIS)


@dataclasses.dataclass(frozen=True)
class Finetuning:
    """Runs `objective` on the backbone's features, after `scale`.

    The parameters are `{"backbone", "head"}`, and the state `{"batch_stats", "scaling", "head"}`.
    """

    backbone: nn.Module
    scale: Callable[[Any, Array, Array], tuple[Any, Array]]  # (scaling, features, mask) -> (scaling, x)
    objective: Objective
    batch_statistics: bool = True  # or batch normalisation keeps the pretrained ones

    def __call__(
        self, params: Any, state: Any, batch: Batch, key: Array, step: Array
    ) -> tuple[Array, tuple[Any, dict[str, Array]]]:
        variables = {"params": params["backbone"], "batch_stats": state["batch_stats"]}
        images = batch.x.reshape(batch.mask.size, *batch.x.shape[2:])
        mask = batch.mask.reshape(-1)
        features, changed = self.backbone.apply(
            variables, images, mask if self.batch_statistics else None, mutable=["batch_stats"]
        )
        scaling, x = self.scale(state["scaling"], features, mask)
        batch = batch._replace(x=x.reshape(*batch.mask.shape, -1))
        loss, (head, metrics) = self.objective(params["head"], state["head"], batch, key, step)
        return loss, ({**state, **changed, "scaling": scaling, "head": head}, metrics)


@dataclasses.dataclass(frozen=True)
class RandomCrops:
    """Loads images for a `StreamSource`, cropped and flipped by seed, step and place in the batch."""

    paths: Sequence[str]
    size: int
    seed: int

    def __call__(self, rows: np.ndarray, step: int, slots: np.ndarray) -> np.ndarray:
        def one(row: int, slot: int) -> np.ndarray:
            return decode(
                self.paths[row], self.size, np.random.default_rng([self.seed, 2, step, slot]).random(3)
            )

        images = list(workers().map(one, rows, slots))
        return np.array(images, np.uint8).reshape(len(rows), self.size, self.size, 3)
