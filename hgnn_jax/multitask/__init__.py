"""HGNN and the multi-task models it augments, as pure functions and linen modules.

The equations are those of "Deep Multi-Task Augmented Feature Learning via Hierarchical Graph
Neural Network". Samples are rows here, where the paper has columns.
"""

from hgnn_jax.multitask.attention import attention_layer, cosine_attention
from hgnn_jax.multitask.augmentation import augment, prediction_scores
from hgnn_jax.multitask.graph import adjacency, graph_layer, pool, shared_layer
from hgnn_jax.multitask.heads import Head, trace_norm
from hgnn_jax.multitask.hgnn import HGNN, Embeddings
from hgnn_jax.multitask.network import MultiTaskNetwork
from hgnn_jax.multitask.objective import MultiTaskObjective

__all__ = [
    "HGNN",
    "Embeddings",
    "Head",
    "MultiTaskNetwork",
    "MultiTaskObjective",
    "adjacency",
    "attention_layer",
    "augment",
    "cosine_attention",
    "graph_layer",
    "pool",
    "prediction_scores",
    "shared_layer",
    "trace_norm",
]
