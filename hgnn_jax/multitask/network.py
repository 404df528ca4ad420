"""The paper's network: a shared layer, optionally HGNN, and a linear head for each task."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.defaults import HIDDEN
from hgnn_jax.multitask.augmentation import augment
from hgnn_jax.multitask.graph import shared_layer
from hgnn_jax.multitask.heads import Head
from hgnn_jax.multitask.hgnn import HGNN


class SharedLayer(nn.Module):
    """Eq. 1 on any leading axes."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), (x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return shared_layer(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], self.width)


class Outputs(NamedTuple):
    values: Array  # [tasks, rows, outputs]: logits, or one predicted value
    head_kernel: Array


class MultiTaskNetwork(nn.Module):
    """Any `head` with any `hgnn`, or with none. Calling it is training's pass, which sees the labels."""

    head: Head
    hgnn: HGNN | None = None
    hidden: int = HIDDEN

    def setup(self) -> None:
        self.shared = SharedLayer(self.hidden)

    def __call__(self, x: Array, y: Array, mask: Array) -> Outputs:
        x = jnp.where(mask[..., None], x, 0)
        features = self.shared(x)
        if self.hgnn is not None:
            embeddings = self.hgnn(x, features, y, mask)
            features = jax.vmap(augment)(features, embeddings.task, embeddings.classes, y)
        kernel, bias = self.head(features.shape[-1])
        return Outputs(features @ kernel + bias[:, None], kernel)
