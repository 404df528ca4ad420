"""Decision trees as arrays, and the JAX function that walks them: they save and export as any model does."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.models import SharesShapes
from hgnn_jax.training.batches import bucket, pad_rows, pad_to

LEAST_SHARE = 1e-3  # of a class, in a forest's answer
_FEWEST_VALUES, _FEWEST_CODES, _TREE_BLOCK, _DEPTH_BLOCK = 2**18, 64, 128, 6  # of a padded forest


class Tree(NamedTuple):
    """Arrays by node, the root first. A row goes left if its `feature` is at most the `threshold`."""

    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # [nodes, 2]
    is_leaf: np.ndarray
    value: np.ndarray  # [nodes, size]
    depth: int


def leaf(value: np.ndarray) -> Tree:
    """A tree that gives every row the same `value`."""
    return Tree(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int), np.ones(1, bool), value[None], 0)


class Forest(SharesShapes, saved_as="forest"):
    """Sums of trees over a row's columns, followed by the `codes` of its task."""

    codes: np.ndarray  # [tasks + 1, codes]; the last task is the unknown one
    roots: np.ndarray  # [sums, trees]
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray
    children: np.ndarray  # [nodes, 2]; a leaf is its own children
    value: np.ndarray  # [nodes, size]; the outputs are `sums * size`
    depth: int = static()
    are_shares: bool = static()  # the sums are probabilities, and the outputs their logarithms

    def outputs(self, x: Array, group: Array) -> Array:
        inputs = jnp.concatenate([x, jnp.asarray(self.codes)[group]], axis=1)
        feature, threshold, children = map(jnp.asarray, (self.feature, self.threshold, self.children))

        def descend(_: Array, node: Array) -> Array:
            goes_right = jnp.take_along_axis(inputs, feature[node], axis=1) > threshold[node]
            return children[node, goes_right.astype(jnp.int32)]

        roots = jnp.broadcast_to(jnp.ravel(self.roots), (x.shape[0], self.roots.size))
        leaves = jax.lax.fori_loop(0, self.depth, descend, roots).reshape(x.shape[0], *self.roots.shape)
        sums = jnp.asarray(self.value)[leaves].sum(2).reshape(x.shape[0], -1)
        return jnp.log(sums + LEAST_SHARE) if self.are_shares else sums

    def padded(self, columns: int, more: int) -> "Forest":
        nodes = bucket(max(len(self.feature), _FEWEST_VALUES // self.value.shape[1]))
        return Forest(
            pad_to(self.codes, *(bucket(max(size, _FEWEST_CODES)) for size in self.codes.shape)),
            pad_to(self.roots, len(self.roots), self.roots.shape[1] + -self.roots.shape[1] % _TREE_BLOCK),
            pad_rows(np.where(self.feature < columns, self.feature, self.feature + more), nodes),
            pad_rows(self.threshold, nodes),
            pad_rows(self.children, nodes),
            pad_rows(self.value, nodes),
            self.depth + -self.depth % _DEPTH_BLOCK,
            self.are_shares,
        )


def joined(trees: Sequence[Tree]) -> tuple[Tree, np.ndarray]:
    """The trees' nodes end to end, with each leaf as its own children; and the index of each root."""
    sizes = np.array([len(tree.feature) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    feature, threshold, children, is_leaf, value = (
        np.concatenate(parts) for parts in list(zip(*trees, strict=True))[:-1]
    )
    children = np.where(
        is_leaf[:, None], np.arange(sizes.sum())[:, None], children + np.repeat(roots, sizes)[:, None]
    )
    depth = max(tree.depth for tree in trees)
    return Tree(np.where(is_leaf, 0, feature), threshold, children, is_leaf, value, depth), roots


def sum_of_trees(trees: Sequence[Tree], x: np.ndarray) -> np.ndarray:
    """The sum of each row's leaves' values, `[rows, size]`, in NumPy."""
    nodes, roots = joined(trees)
    node = np.tile(roots, (len(x), 1))
    for _ in range(nodes.depth):
        goes_right = np.take_along_axis(x, nodes.feature[node], axis=1) > nodes.threshold[node]
        node = nodes.children.ravel()[2 * node + goes_right]
    return nodes.value[node].sum(1)


def build_forest(sums: Sequence[Sequence[Tree]], codes: np.ndarray, are_shares: bool = False) -> Forest:
    """Joins trees into one forest. Shorter sums are filled up with a leaf of zero."""
    zero = leaf(np.zeros(sums[0][0].value.shape[1]))
    nodes, starts = joined([zero, *(tree for terms in sums for tree in terms)])
    counts = np.array([len(terms) for terms in sums])
    roots = np.zeros((len(sums), counts.max()), np.int32)
    roots[np.arange(counts.max()) < counts[:, None]] = starts[1:]
    return Forest(
        codes.astype(np.float32),
        roots,
        nodes.feature.astype(np.int32),
        nodes.threshold.astype(np.float32),
        nodes.children.astype(np.int32),
        nodes.value.astype(np.float32),
        nodes.depth,
        are_shares,
    )
