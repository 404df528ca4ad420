"""HGNN against plain NumPy loops written from the paper."""

import itertools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hgnn_jax import multitask as mt
from hgnn_jax.core.numerics import exact_dot, gram
from hgnn_jax.multitask import heads
from hgnn_jax.training import Batch
from tests.helpers import assert_trees_close, slow

LABELS = np.array([0, 1, 0, 2, 1, 0])


def normal(*shape, seed=0):
    return (0.5 * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(np.float32)


def softmax(z):
    return np.exp(z) / np.exp(z).sum()


def loop_adjacency(h, labels):
    graph = np.zeros((len(h), len(h)))
    for j, k in np.ndindex(graph.shape):
        sign = 1 if labels is None or labels[j] == labels[k] else -1
        graph[j, k] = sign * np.exp(-sum((h[j] - h[k]) ** 2))
    return graph


def loop_graph_layer(x, h, graph, kernel, bias):
    rows = [x[j] @ kernel + sum(h[k] * graph[k, j] for k in range(len(h))) + bias for j in range(len(x))]
    return np.maximum(rows, 0)


def loop_attention(embeddings, kernel):
    z = [e @ kernel for e in embeddings]
    alpha = [softmax(np.array([a @ b / np.sqrt((a @ a) * (b @ b)) for b in z])) for a in z]
    return np.tanh([sum(w * b for w, b in zip(row, z, strict=True)) for row in alpha]), np.array(alpha)


def loop_hgnn(params, x, hidden, labels, layers, reduce):
    tasks, classes = [], []
    for t, h in enumerate(hidden):
        for i in range(layers):
            kernel, bias = (params["graph"][f"{name}_{i}"][t] for name in ("kernel", "bias"))
            h = loop_graph_layer(x[t], h, loop_adjacency(h, labels[t]), kernel, bias)
        tasks.append(reduce(h, axis=0))
        classes += [reduce(h[labels[t] == k], axis=0) for k in range(3)]
    for i in range(2):
        tasks = loop_attention(tasks, params["task_gnn"][f"kernel_{i}"])[0]
        classes = loop_attention(classes, params["class_gnn"][f"kernel_{i}"])[0]
    return tasks, classes.reshape(len(x), 3, -1)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


variants = chex.variants(with_jit=True, without_jit=True, with_device=True)


class Equations(chex.TestCase):
    @variants
    def test_shared_layer(self):
        x, kernel, bias = normal(6, 4), normal(4, 5), normal(5)
        expected = [[max(0, row @ kernel[:, j] + bias[j]) for j in range(5)] for row in x]
        close(self.variant(mt.shared_layer)(x, kernel, bias), expected)

    @variants
    def test_signed_and_unsigned_adjacency(self):
        for labels in (LABELS, None):
            close(self.variant(mt.adjacency)(normal(6, 5), labels), loop_adjacency(normal(6, 5), labels))

    @variants
    def test_graph_layer(self):
        arguments = normal(6, 4), normal(6, 5), loop_adjacency(normal(6, 5), LABELS), normal(4, 5), normal(5)
        close(self.variant(mt.graph_layer)(*arguments), loop_graph_layer(*arguments))

    @variants
    def test_pooling_and_its_gradient(self):
        h, mask = normal(6, 5), np.arange(6) < 5
        for name, reduce in (("max", jnp.max), ("mean", jnp.mean)):
            pool = self.variant(lambda h, name=name: mt.pool(h, jnp.array(LABELS), jnp.array(mask), 4, name))

            def plain(h, reduce=reduce):
                return jnp.stack([reduce(h[mask & (k == LABELS)], axis=0) for k in range(3)] + [jnp.zeros(5)])

            close(pool(h)[0], plain(h))
            assert pool(h)[1].tolist() == [True, True, True, False]
            close(
                jax.grad(lambda h, f=pool: (f(h)[0] ** 2).sum())(h),
                jax.grad(lambda h: (plain(h) ** 2).sum())(h),
            )

    @variants
    def test_attention(self):
        actual = self.variant(mt.attention_layer)(normal(6, 5), normal(5, 3))
        assert_trees_close(actual, loop_attention(normal(6, 5), normal(5, 3)), 1e-5)

    @variants
    def test_augmentation_and_prediction_rule(self):
        h, task, classes, kernel, bias = normal(6, 5), normal(2), normal(3, 4), normal(11, 3), normal(3)
        joined = [[*h[i], *task, *classes[LABELS[i]]] for i in range(6)]
        close(self.variant(mt.augment)(h, task, classes, LABELS), joined)
        scores = [[softmax(np.r_[row, task, classes[k]] @ kernel + bias)[k] for k in range(3)] for row in h]
        close(self.variant(mt.prediction_scores)(h, task, classes, kernel, bias), scores)

    @variants
    def test_factorisations(self):
        core, a, b, c, middle = normal(2, 3, 2), normal(4, 2), normal(5, 3), normal(3, 2), normal(2, 5, 2)
        tucker, train, laf = np.zeros((3, 4, 5, 3))
        for t, i, k, p in np.ndindex(4, 5, 3, 2):
            tucker[t, i, k] += sum(core[p, q, r] * a[t, p] * b[i, q] * c[k, r] for q, r in np.ndindex(3, 2))
            train[t, i, k] += sum(a[t, p] * middle[p, i, r] * c[k, r] for r in range(2))
            laf[t, i, k] += a[t, p] * normal(2, 5, 3)[p, i, k]
        close(self.variant(heads.tucker)(core, a, b, c), tucker)
        close(self.variant(heads.tensor_train)(a, middle, c), train)
        close(self.variant(heads.last_axis_flattening)(a, normal(2, 5, 3)), laf)

    @variants
    def test_trace_norms(self):
        w = normal(4, 5, 3)
        unfoldings = w.reshape(4, 15), np.hstack(list(w)), w.reshape(20, 3)
        task, inputs, outputs = (np.linalg.norm(matrix, "nuc") for matrix in unfoldings)
        for form, expected in (
            ("tucker", (task + inputs + outputs) / 3),
            ("tt", (task + outputs) / 2),
            ("laf", task),
        ):
            close(self.variant(lambda w, form=form: mt.trace_norm(w, form))(w), expected)


@pytest.mark.parametrize(("layers", "pooling", "block"), [(1, "max", None), (3, "mean", None), (2, "max", 4)])
def test_whole_module(layers, pooling, block):
    x, hidden, labels = normal(2, 6, 4), normal(2, 6, 5), np.stack([LABELS, LABELS[::-1]])
    module = mt.HGNN(3, layers=layers, pooling=pooling, block_rows=block)
    shapes = jax.eval_shape(module.init, jax.random.key(0), x, hidden, labels)
    seeds = itertools.count()
    variables = jax.tree.map(lambda leaf: normal(*leaf.shape, seed=next(seeds)), shapes)
    expected = loop_hgnn(variables["params"], x, hidden, labels, layers, getattr(np, pooling))
    assert_trees_close(tuple(jax.jit(module.apply)(variables, x, hidden, labels)[:2]), expected, 1e-4)


def test_hgnn_trains_inside_another_model():
    class Theirs(nn.Module):
        @nn.compact
        def __call__(self, x, labels):
            return mt.HGNN(3, task_size=0)(x, nn.Dense(5)(x), labels)

    x, labels = normal(2, 6, 4), np.stack([LABELS] * 2)
    embeddings, variables = jax.jit(Theirs().init_with_output)(jax.random.key(0, impl="rbg"), x, labels)
    assert embeddings.task is None
    grads = jax.jit(jax.grad(lambda v: Theirs().apply(v, x, labels).classes.sum()))(variables)
    assert np.abs(grads["params"]["Dense_0"]["kernel"]).max() > 0


def loss_and_gradient(network):
    objective = jax.jit(jax.value_and_grad(mt.MultiTaskObjective(network), has_aux=True))
    example = normal(2, 1, 4), np.zeros((2, 1), int), np.ones((2, 1), bool)
    params = jax.jit(network.init)(jax.random.key(0, impl="rbg"), *example)["params"]

    def run(x, y, mask):
        (loss, _), grads = objective(params, None, Batch(x, y, mask, y, y), jax.random.key(0), 0)
        return loss, grads

    return run


@pytest.mark.parametrize(
    ("sharing", "form"), [("dmtl", "tucker"), slow("dmtrl", "tt"), slow("tnrmtl", "tucker")]
)
def test_padding_changes_nothing_and_degenerate_batches_stay_finite(sharing, form):
    run = loss_and_gradient(mt.MultiTaskNetwork(mt.Head(2, 3, sharing, form), mt.HGNN(3, layers=2), hidden=5))
    x, y, mask = normal(2, 6, 4), np.stack([LABELS] * 2), np.ones((2, 6), bool)
    padded = [
        np.pad(a, [(0, 0), (0, 3)] + [(0, 0)] * (a.ndim - 2), constant_values=v)
        for a, v in ((x, np.nan), (y, 2), (mask, 0))
    ]
    assert_trees_close(run(*padded), run(x, y, mask), 1e-5)
    for case in (
        (x, y % 2, mask),
        (np.ones_like(x), y, mask),
        (0 * x, y, mask),
        (x, y, mask & [[True], [False]]),
    ):
        chex.assert_tree_all_finite(run(*case))


@pytest.mark.parametrize("seed", range(20))
def test_theorem_1_augmenting_does_not_raise_ridge_training_error(seed):
    """Samples are columns. XᵀX and EᵀE are given the same eigenvectors, which meets the condition."""
    rng = np.random.default_rng(seed)
    n, penalty = rng.integers(6, 15), rng.uniform(0.01, 5)
    basis = np.linalg.qr(rng.standard_normal((n, n)))[0]

    def with_that_basis(rows):
        rotation = np.linalg.qr(rng.standard_normal((rows, rows)))[0]
        return rotation @ (rng.uniform(0.1, 3, (rows, 1)) * basis[rng.permutation(n)[:rows]])

    def training_error(features):
        weights = np.linalg.solve(features @ features.T + penalty * np.eye(len(features)), features @ y.T)
        return ((y - weights.T @ features) ** 2).sum()

    x, e, y = with_that_basis(5), with_that_basis(3), rng.standard_normal((2, n))
    a, b = x.T @ x, e.T @ e
    assert np.linalg.eigvalsh(a @ b + b @ a + 2 * penalty * b + b @ b).min() > -1e-9
    augmented = np.asarray(mt.augment(x.T, None, e.T, np.arange(n)), float).T
    assert training_error(augmented) < training_error(x)


def test_the_gram_matrix_has_the_derivatives_of_a_product():
    x = np.random.default_rng(0).standard_normal((3, 2), np.float32)
    found, expected = (
        jax.jit(jax.hessian(lambda x, f=f: jnp.sin(f(x)[0]).sum()))(x)
        for f in (gram, lambda x: exact_dot(x, x.T))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
