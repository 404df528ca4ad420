"""Class embeddings that meet the sample. In neither paper.

HGNN's class embeddings only shift a bias. These are class means in a whitened input space: each draws
on the same class in other tasks by attention, and a row then attends over all of them.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.training.numerics import exact_dot, unit_rows

_SHARPNESS = 2.0  # of the attention between tasks
_TEMPERATURE, _OWN_TASK = 0.1, 0.5  # of a row's attention over the embeddings
_AXES, _WHITENING_ROWS = 256, 4000


def exchange(sums: Array, counts: Array) -> tuple[Array, Array]:
    """What each class of each task draws from the same class in the other tasks.

    Args:
        sums: `[tasks, classes, size]`, the sum of each class's rows.
        counts: `[tasks, classes]`.

    Returns:
        The attention-weighted mean of the others' class means, zero if no other task has the class,
        and the attention `[tasks, classes, tasks]`, proportional to `count · exp(2 cos)`.
    """
    chex.assert_rank([sums, counts], [3, 2])
    unit = unit_rows(sums)
    cosines = jnp.einsum("tkh,skh->tks", unit, unit, precision="highest")
    weights = jnp.exp(_SHARPNESS * cosines) * counts.T[None] * (1 - jnp.eye(len(sums)))[:, None]
    attention = weights / jnp.maximum(weights.sum(2, keepdims=True), 1e-6)
    return jnp.einsum("tks,skh->tkh", attention, sums / jnp.maximum(counts, 1)[..., None]), attention


def _whiten(whitening: Any, x: Any) -> Any:
    return x - (x @ whitening["axes"].T * whitening["damping"][None]) @ whitening["axes"]


def _sums(x: np.ndarray, index: np.ndarray, size: int, weights: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.sparse.csr_array((weights, (index, np.arange(len(x)))), (size, len(x))) @ x)


def _fit_whitening(x: np.ndarray, y: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """Damps the directions in which rows vary within their class, which include the tasks' styles."""
    means = _sums(x, y, classes, (1 / np.bincount(y)[y]).astype(x.dtype))
    rows = np.random.default_rng(0).permutation(len(x))[:_WHITENING_ROWS]
    residuals = x[rows] - means[y[rows]]
    _, values, axes = randomized_svd(residuals, min(_AXES, *residuals.shape), n_iter=2, random_state=0)
    typical = (residuals**2).sum() / min(residuals.shape) + 1e-12
    return {"axes": axes, "damping": 1 - (1 + values**2 / (3 * typical)) ** -0.5}


def fit_prototypes(
    x: np.ndarray, y: np.ndarray, task: np.ndarray, borrowed_rows: float = 1.0
) -> dict[str, Any]:
    """The predictor's entries for `prototype_logits`, and the attention between tasks.

    What a class draws from other tasks counts as `borrowed_rows` of its own rows.
    """
    tasks, classes = int(task.max()) + 1, int(y.max()) + 1
    whitening, cell = _fit_whitening(x, y, classes), task * classes + y
    lengths = np.concatenate(
        [np.linalg.norm(_whiten(whitening, x[i : i + 4096]), axis=1) for i in range(0, len(x), 4096)]
    )
    sums = _whiten(whitening, _sums(x, cell, tasks * classes, 1 / np.maximum(lengths, 1e-6))).reshape(
        tasks, classes, -1
    )
    counts = np.bincount(cell, minlength=tasks * classes).reshape(tasks, classes).astype(np.float32)
    drawn, attention = jax.device_get(jax.jit(exchange)(sums, counts))
    embeddings = sums + borrowed_rows * drawn
    embeddings /= np.maximum(np.linalg.norm(embeddings, axis=2, keepdims=True), 1e-12)
    by_task = attention.sum(1) + 1e-9 * np.eye(tasks)
    # Class means beat a network when rows are few for the columns, and lose to it when they are many.
    weight = np.array([10 * x.shape[1] / (x.shape[1] + len(x))], np.float32)
    return {
        "prototypes": {"embeddings": embeddings, "weight": weight, **whitening},
        "task_attention": by_task / by_task.sum(1, keepdims=True),
    }


def prototype_logits(prototypes: Any, x: Array, task: Array) -> Array:
    """For each class, a soft maximum over the tasks of the row's cosine with that task's embedding."""
    embeddings = jnp.asarray(prototypes["embeddings"])
    tasks, classes, columns = embeddings.shape
    cosines = exact_dot(unit_rows(_whiten(prototypes, x)), embeddings.reshape(-1, columns).T)
    scores = (
        cosines.reshape(-1, tasks, classes) / _TEMPERATURE
        + _OWN_TASK * jax.nn.one_hot(task, tasks)[..., None]
    )
    return prototypes["weight"][0] * _TEMPERATURE * jax.nn.logsumexp(scores, axis=1)
