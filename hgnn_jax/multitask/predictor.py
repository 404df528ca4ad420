"""From trained parameters to a predictor that needs no training rows, and predicting with it."""

import functools
from collections.abc import Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.multitask.augmentation import fold_embeddings, own_class_log_probabilities
from hgnn_jax.multitask.graph import shared_layer
from hgnn_jax.multitask.hgnn import HGNN, Embeddings, Pooled
from hgnn_jax.multitask.network import MultiTaskNetwork
from hgnn_jax.multitask.prototypes import prototype_logits
from hgnn_jax.training.batches import bucket, pad_rows

BLOCK_ROWS = 512


def task_members(task: np.ndarray) -> list[np.ndarray]:
    """Each task's row indices."""
    return np.split(np.argsort(task, kind="stable"), np.cumsum(np.bincount(task))[:-1])


def padded_tasks(x: np.ndarray, y: np.ndarray, task: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Each task's rows, labels and mask, padded to a bucket near that task's own size."""
    for rows in task_members(task):
        size = bucket(len(rows))
        yield pad_rows(x[rows], size), pad_rows(y[rows], size), np.arange(size) < len(rows)


@functools.partial(jax.jit, static_argnums=0)
def _pool_task(hgnn: HGNN, shared: Any, graph: Any, x: Array, y: Array, mask: Array) -> Pooled:
    hidden = hidden_features(shared, x)
    variables = {"params": {"graph": graph}}
    return cast(Pooled, hgnn.apply(variables, x[None], hidden[None], y[None], mask[None], method="pool"))


@functools.partial(jax.jit, static_argnums=0)
def _fold(network: MultiTaskNetwork, params: Any, pooled: Pooled | None) -> dict[str, Any]:
    found = Embeddings(None, None, None, None)
    if network.hgnn is not None:
        found = cast(Embeddings, network.hgnn.apply({"params": params["hgnn"]}, pooled, method="exchange"))
    inputs = network.hidden + sum(e.shape[-1] for e in (found.task, found.classes) if e is not None)
    kernel, bias = cast(tuple[Array, Array], network.head.apply({"params": params["head"]}, inputs))
    kernel, bias, table = jax.vmap(fold_embeddings)(kernel, bias, found.task, found.classes)
    return {
        "shared": params["shared"],
        "kernel": kernel,
        "bias": bias,
        "table": table,
        "task_embeddings": found.task,
        "class_embeddings": found.classes,
        "task_attention": found.task_attention,
        "class_attention": found.class_attention,
        "off_diagonal": None if pooled is None else pooled.off_diagonal,
    }


def build_predictor(
    network: MultiTaskNetwork, params: Any, x: np.ndarray, y: np.ndarray, task: np.ndarray
) -> dict[str, Any]:
    """Runs HGNN over each task's whole training set and folds the embeddings into the head."""
    pooled = None
    if network.hgnn is not None:
        hgnn, parts = network.hgnn.clone(block_rows=BLOCK_ROWS, axis_name=None), []
        for t, rows in enumerate(padded_tasks(x, y, task)):
            graph = {name: value[t : t + 1] for name, value in params["hgnn"]["graph"].items()}
            parts.append(jax.device_get(_pool_task(hgnn, params["shared"], graph, *rows)))
        pooled = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return {k: v for k, v in jax.device_get(_fold(network, params, pooled)).items() if v is not None}


def hidden_features(shared: Any, x: Array) -> Array:
    return shared_layer(x, shared["kernel"], shared["bias"])


def predict_values(predictor: Any, x: Array, task: Array) -> Array:
    """The head's output `[rows, outputs]`, each row by its own task and by nothing else."""
    kernel, bias = jnp.asarray(predictor["kernel"])[task], jnp.asarray(predictor["bias"])[task]
    values = jnp.einsum("ni,nik->nk", hidden_features(predictor["shared"], x), kernel) + bias
    if "prototypes" in predictor:
        values += prototype_logits(predictor["prototypes"], x, task)
    if "linear" in predictor:
        values += jnp.sum(x * jnp.asarray(predictor["linear"])[task], axis=1, keepdims=True)
    return values


def predict_probabilities(predictor: Any, x: Array, task: Array) -> Array:
    """Eq. 3's scores, rescaled to sum to 1; the plain softmax if there are no class embeddings."""
    logits = predict_values(predictor, x, task)
    if "table" in predictor:
        logits = jax.vmap(own_class_log_probabilities)(logits, jnp.asarray(predictor["table"])[task])
    return jax.nn.softmax(logits)


def predict_targets(predictor: Any, x: Array, task: Array) -> Array:
    """A regressor's predictions, in the units of each row's task."""
    centre, spread = (jnp.asarray(predictor[name], x.dtype)[task] for name in ("centre", "spread"))
    return centre + spread * predict_values(predictor, x, task)[:, 0]
