"""Joining the embeddings to a task's rows, in training and (Eq. 3) in prediction."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def augment(
    hidden: Array, task_embedding: Array | None, class_embeddings: Array | None, labels: Array | None
) -> Array:
    """Each row becomes `(h, ê_t, ê_c[label])`, less any embedding that is None.

    It uses the true labels, so it is for training only: score with `prediction_scores`.

    >>> augment(jnp.ones((1, 1)), jnp.array([2.0]), jnp.array([[3.0], [4.0]]), jnp.array([1])).tolist()
    [[1.0, 2.0, 4.0]]
    """
    chex.assert_rank(hidden, 2)
    parts = [hidden]
    if task_embedding is not None:
        parts.append(jnp.tile(task_embedding[None], (len(hidden), 1)))
    if class_embeddings is not None:
        parts.append(class_embeddings[labels])
    return jnp.concatenate(parts, axis=1)


def fold_embeddings(
    kernel: Array, bias: Array, task_embedding: Array | None, class_embeddings: Array | None
) -> tuple[Array, Array, Array | None]:
    """Splits a linear head over augmented rows into its effect on each part.

    Returns:
        The kernel for the hidden vector; the bias, with the task embedding's share added; and
        a `[classes, classes]` table whose row l is what class l's embedding adds to the logits.
    """
    table = None
    if class_embeddings is not None:
        size = class_embeddings.shape[1]
        kernel, table = kernel[:-size], class_embeddings @ kernel[-size:]
    if task_embedding is not None:
        size = len(task_embedding)
        kernel, bias = kernel[:-size], bias + task_embedding @ kernel[-size:]
    return kernel, bias, table


def own_class_log_probabilities(logits: Array, table: Array) -> Array:
    """For one row, `log P(y = l | class l's embedding is attached)` for every l."""
    chex.assert_rank([logits, table], [1, 2])
    return logits + jnp.diagonal(table) - jax.nn.logsumexp(logits[None] + table, axis=1)


def prediction_scores(
    hidden: Array, task_embedding: Array | None, class_embeddings: Array, kernel: Array, bias: Array
) -> Array:
    """Eq. 3: `P(y = l | (h, ê_t, ê_c[l]))` as `[rows, classes]`; the prediction is the arg max.

    The scores of a row need not sum to 1. A linear head needs one pass, not one for each class.
    """
    chex.assert_rank([hidden, class_embeddings, kernel, bias], [2, 2, 2, 1])
    kernel, bias, table = fold_embeddings(kernel, bias, task_embedding, class_embeddings)
    assert table is not None
    return jnp.exp(jax.vmap(own_class_log_probabilities, (0, None))(hidden @ kernel + bias[None], table))
