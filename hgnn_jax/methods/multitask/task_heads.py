"""The multi-task network as a model that needs no training rows: HGNN's embeddings folded into the heads."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.types import Params
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.multitask.augmentation import fold_embeddings, own_class_log_probabilities
from hgnn_jax.multitask.graph import shared_layer
from hgnn_jax.multitask.hgnn import HGNN, Embeddings, Pooled
from hgnn_jax.multitask.network import MultiTaskNetwork
from hgnn_jax.training.batches import bucket, pad_rows

_GRAPH_BLOCK_ROWS = 512  # of a task's graph at a time, so that memory is linear in its rows


class TaskHeads(Model, saved_as="task_heads"):
    """The shared layer, then each row's own task's head.

    With class embeddings the outputs are the logarithms of Eq. 3's scores, which a softmax rescales.
    """

    shared_kernel: Array  # [columns, hidden]
    shared_bias: Array
    kernel: Array  # [tasks, hidden, outputs]
    bias: Array  # [tasks, outputs], with the task embedding's share
    class_table: Array | None = None  # [tasks, classes, classes]; see `fold_embeddings`

    def features(self, x: Array, group: Array) -> Array:
        return shared_layer(x, self.shared_kernel, self.shared_bias)

    def outputs(self, x: Array, group: Array) -> Array:
        values = jnp.einsum("ni,nik->nk", self.features(x, group), self.kernel[group]) + self.bias[group]
        if self.class_table is None:
            return values
        return jax.vmap(own_class_log_probabilities)(values, self.class_table[group])


@functools.partial(jax.jit, static_argnums=0)
def _pool_task(hgnn: HGNN, shared: Params, graph: Params, x: Array, y: Array, mask: Array) -> Pooled:
    hidden = shared_layer(x, shared["kernel"], shared["bias"])
    variables = {"params": {"graph": graph}}
    return cast(Pooled, hgnn.apply(variables, x[None], hidden[None], y[None], mask[None], method="pool"))


def _pool_tasks(hgnn: HGNN, params: Params, problem: Problem) -> Pooled:
    """HGNN's first level over each task's whole training set, padded to a size near that task's own."""
    hgnn, tasks = hgnn.clone(block_rows=_GRAPH_BLOCK_ROWS, axis_name=None), []
    for task, rows in enumerate(problem.members()):
        graph = {name: value[task : task + 1] for name, value in params["hgnn"]["graph"].items()}
        size = bucket(len(rows))
        x, y, mask = (
            pad_rows(problem.x[rows], size),
            pad_rows(problem.y[rows], size),
            np.arange(size) < len(rows),
        )
        tasks.append(jax.device_get(_pool_task(hgnn, params["shared"], graph, x, y, mask)))
    return cast(Pooled, jax.tree.map(lambda *leaves: np.concatenate(leaves), *tasks))


@functools.partial(jax.jit, static_argnums=0)
def _fold(network: MultiTaskNetwork, params: Params, pooled: Pooled | None) -> tuple[TaskHeads, Embeddings]:
    found = Embeddings(None, None, None, None)
    if network.hgnn is not None:
        found = cast(Embeddings, network.hgnn.apply({"params": params["hgnn"]}, pooled, method="exchange"))
    inputs = network.hidden + sum(e.shape[-1] for e in (found.task, found.classes) if e is not None)
    kernel, bias = cast(tuple[Array, Array], network.head.apply({"params": params["head"]}, inputs))
    kernel, bias, table = jax.vmap(fold_embeddings)(kernel, bias, found.task, found.classes)
    return TaskHeads(params["shared"]["kernel"], params["shared"]["bias"], kernel, bias, table), found


def fold(network: MultiTaskNetwork, params: Params, problem: Problem) -> tuple[TaskHeads, Diagnostics]:
    """Runs any HGNN over the whole training set, and folds its embeddings into the heads."""
    pooled = None if network.hgnn is None else _pool_tasks(network.hgnn, params, problem)
    model, found = jax.device_get(_fold(network, params, pooled))
    return model, Diagnostics(
        task_attention=found.task_attention,
        task_embeddings=found.task,
        class_attention=found.class_attention,
        class_embeddings=found.classes,
        off_diagonal=None if pooled is None else np.asarray(pooled.off_diagonal),
    )
