"""HGNN as a linen module that fits into any Flax model."""

from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hgnn_jax.core.choices import Pooling, check_literal
from hgnn_jax.core.collectives import all_rows
from hgnn_jax.core.defaults import EMBEDDING_SIZE
from hgnn_jax.multitask.attention import InterGNN
from hgnn_jax.multitask.graph import adjacency, graph_layer, pool


class Pooled(NamedTuple):
    """What the first level keeps of each task."""

    task: Array  # [tasks, hidden]
    has_rows: Array  # [tasks]
    classes: Array | None  # [tasks, classes, hidden]
    has_class: Array | None  # [tasks, classes]
    off_diagonal: Array  # [tasks]: a row's mean weight to other rows, against a self-loop of 1


class Embeddings(NamedTuple):
    """HGNN's output. The fields of a level that is switched off are None."""

    task: Array | None  # [tasks, task_size]
    classes: Array | None  # [tasks, classes, class_size]
    task_attention: Array | None  # [tasks, tasks]
    class_attention: Array | None  # [tasks * classes, tasks * classes]


class IntraTaskGNN(nn.Module):
    """Layers of Eq. 2 with weights for each task. Every layer rebuilds the graph from its input."""

    layers: int = 1
    block_rows: int | None = None
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array, hidden: Array, labels: Array | None, mask: Array) -> tuple[Array, Array]:
        """`x` and `hidden` are this device's rows; `labels`, `mask` and the results cover all rows."""
        tasks, _, columns = x.shape
        init = nn.initializers.lecun_uniform(batch_axis=(0,))
        off_diagonals = []
        for i in range(self.layers):
            kernel = self.param(f"kernel_{i}", init, (tasks, columns, hidden.shape[2]))
            bias = self.param(f"bias_{i}", nn.initializers.zeros, (tasks, hidden.shape[2]))
            everyone = all_rows(hidden, self.axis_name)
            hidden, weight = jax.vmap(self._one_task)(x, everyone, labels, mask, kernel, bias)
            off_diagonals.append(weight - 1)
        return all_rows(hidden, self.axis_name), all_rows(off_diagonals[0], self.axis_name)

    @nn.nowrap
    def _one_task(
        self, x: Array, hidden: Array, labels: Array | None, mask: Array, kernel: Array, bias: Array
    ) -> tuple[Array, Array]:
        def some_rows(x: Array, rows: Array | None) -> tuple[Array, Array]:
            graph = adjacency(hidden, labels, mask, rows)
            return graph_layer(x, hidden, graph, kernel, bias), jnp.abs(graph).sum(1)

        count, block = len(x), self.block_rows
        shared = count < len(hidden)
        rows = jnp.arange(count) + (jax.lax.axis_index(self.axis_name) * count if shared else 0)
        if block is None or count <= block:
            return some_rows(x, rows if shared else None)
        blocks = jnp.resize(jnp.arange(count), (-(-count // block), block))
        out, weight = jax.lax.map(lambda part: some_rows(x[part], rows[part]), blocks)
        return out.reshape(blocks.size, -1)[:count], weight.reshape(-1)[:count]


class HGNN(nn.Module):
    """Task and class embeddings from a batch laid out `[tasks, rows, ...]`.

    Attributes:
        classes: the number of classes, or None for regression: an unsigned graph, no class embeddings.
        task_size: the size of the task embeddings; 0 gives HGNN(C).
        class_size: the size of the class embeddings; 0 gives HGNN(T).
        attention_size: the width between the two attention layers.
        layers: the number of layers of Eq. 2.
        pooling: `max` or `mean`.
        block_rows: build the graph this many rows at a time, for memory linear in the rows.
        axis_name: the `pmap` axis over which the rows are shared out, if any.

    >>> x, labels = jnp.ones((2, 5, 3)), jnp.zeros((2, 5), int)
    >>> embeddings, _ = HGNN(classes=4).init_with_output(jax.random.key(0), x, x, labels)
    >>> embeddings.task.shape, embeddings.classes.shape
    ((2, 8), (2, 4, 8))
    """

    classes: int | None
    task_size: int = EMBEDDING_SIZE
    class_size: int = EMBEDDING_SIZE
    attention_size: int = 16
    layers: int = 1
    pooling: Pooling = "max"
    block_rows: int | None = None
    axis_name: str | None = None

    def __post_init__(self) -> None:
        check_literal("pooling", self.pooling, Pooling)
        super().__post_init__()

    def setup(self) -> None:
        axis_name = None if self.is_initializing() else self.axis_name
        self.graph = IntraTaskGNN(self.layers, self.block_rows, axis_name)
        self.task_gnn = InterGNN((self.attention_size, self.task_size))
        self.class_gnn = InterGNN((self.attention_size, self.class_size))

    def __call__(
        self, x: Array, hidden: Array, labels: Array | None, mask: Array | None = None
    ) -> Embeddings:
        """`x` is the input and `hidden` its shared representation; `mask` is False on padding."""
        return self.exchange(self.pool(x, hidden, labels, mask))

    def pool(self, x: Array, hidden: Array, labels: Array | None, mask: Array | None = None) -> Pooled:
        """The first level: each task's graph, pooled by task and by class."""
        chex.assert_rank([x, hidden], 3)
        axis_name = self.graph.axis_name
        mask = jnp.ones(x.shape[:2], bool) if mask is None else mask
        x, hidden = jnp.where(mask[..., None], x, 0), jnp.where(mask[..., None], hidden, 0)
        mask = all_rows(mask, axis_name)
        labels = all_rows(labels, axis_name) if self.classes and labels is not None else None
        h, off_diagonal = self.graph(x, hidden, labels, mask)
        pool_tasks = jax.vmap(pool, (0, 0, 0, None, None))
        task, has_rows = pool_tasks(h, jnp.zeros(mask.shape, int), mask, 1, self.pooling)
        classes, has_class = None, None
        if self.classes and self.class_size and labels is not None:
            classes, has_class = pool_tasks(h, labels, mask, self.classes, self.pooling)
        off_diagonal = jnp.where(mask, off_diagonal, 0).sum(1) / jnp.maximum(mask.sum(1), 1)
        return Pooled(task[:, 0], has_rows[:, 0], classes, has_class, off_diagonal)

    def exchange(self, pooled: Pooled) -> Embeddings:
        """The second level: attention across tasks, and across all pairs of a task and a class."""
        task = classes = task_attention = class_attention = None
        if self.task_size:
            task, task_attention = self.task_gnn(pooled.task, pooled.has_rows)
        if pooled.classes is not None and pooled.has_class is not None:
            nodes = pooled.classes.reshape(pooled.has_class.size, -1)
            nodes, class_attention = self.class_gnn(nodes, pooled.has_class.reshape(-1))
            classes = nodes.reshape(*pooled.has_class.shape, -1)
        return Embeddings(task, classes, task_attention, class_attention)
