"""Looking inside a fitted HGNN: its augmented features, and how far its embeddings do anything."""

import numpy as np
from numpy.typing import ArrayLike

from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.schema import labels


def augmented_features(
    model: MultiTaskEstimator, X: object, task: ArrayLike, y: np.ndarray | None = None
) -> np.ndarray:
    """Rows as the head sees them. Without `y`, as for test rows, the *predicted* class's embedding joins."""
    parts, found = [model.hidden_features(X)], model.learnt_.diagnostics
    tasks = labels.lookup(task, model.tasks_, len(parts[0]), "task")
    if found.task_embeddings is not None:
        parts.append(found.task_embeddings[tasks])
    if found.class_embeddings is not None:
        classes = labels.positions(model.predict(X, task) if y is None else y, model.classes_)
        parts.append(found.class_embeddings[tasks, classes])
    return np.concatenate(parts, axis=1)


def diagnostics(model: MultiTaskEstimator) -> dict[str, np.ndarray]:
    """For each task: a row's weight to other rows in the graph, and its class embeddings' relative spread."""
    found, values = model.learnt_.diagnostics, {}
    if found.off_diagonal is not None:
        values["off_diagonal_weight"] = found.off_diagonal
    if (classes := found.class_embeddings) is not None:
        spread = np.linalg.norm(classes - classes.mean(1, keepdims=True), axis=2).mean(1)
        values["class_embedding_spread"] = spread / np.maximum(np.linalg.norm(classes, axis=2).mean(1), 1e-30)
    return values
