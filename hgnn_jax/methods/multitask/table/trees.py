"""Trees that scikit-learn grows, boosted and extremely randomised, as members of the blend."""

import math
import statistics
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import sklearn

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.methods.multitask.table.data import NONE_HELD, FoldedData, Member
from hgnn_jax.methods.multitask.table.forest import (
    LEAST_SHARE,
    Forest,
    Tree,
    build_forest,
    joined,
    leaf,
    sum_of_trees,
)

# Chosen on the development tables of docs/defaults.md.
_ROWS_FOR_HALF_MEAN = 10  # a task's mean label is drawn to the common one
_MOST_MEANS, _MOST_INDICATORS = 8, 8  # among a task's codes
_BOOSTING = {
    "max_depth": 6,
    "min_samples_leaf": 5,
    "max_features": 0.35,
    "max_bins": 127,
    "l2_regularization": 3.0,
    "early_stopping": True,
    "n_iter_no_change": 12,
}
_BOOSTED_TREES, _RATE, _MOST_RATE = 400, 0.1, 0.3  # in a fold; classes divide the trees, and learn faster
_LEAVES, _LEAVES_FOR_MANY_ROWS = 16, 63
_RANDOMISED_TREES = 24  # in a fold
_ABSENT_LOGIT = -8.0  # of a class that a fold's training rows lack
_CHECKED_ROWS = 128
_PAST_HALFWAY = 0.5 + 0.01 / math.pi  # no simple fraction, so no grid of rounded values has a point there
_UNREADABLE = (
    f"scikit-learn {sklearn.__version__} keeps its trees in a way that this hgnn-jax cannot read; upgrade "
    "hgnn-jax, or install an earlier scikit-learn"
)

# Bounds on the cost, and on a saved model's size.
MOST_BOOSTED_CLASSES = 20
MANY_ROWS = 20_000  # with fewer, threads cost more than they save
_MOST_BOOSTED_CELLS, _MOST_RANDOMISED_ROWS = 30_000_000, 50_000
_MOST_SPLIT_COLUMNS = 50
_MOST_LEAF_VALUES = 20_000  # about as many in a randomised tree of each label, all together


class TreeData(NamedTuple):
    """The rows that have one label, with their tasks' codes as further columns."""

    x: np.ndarray
    truth: np.ndarray  # [rows, width]
    weight: np.ndarray | None

    @property
    def y(self) -> np.ndarray:
        return self.truth[:, 0] if self.truth.shape[1] == 1 else self.truth.argmax(1)

    def take(self, mask: np.ndarray) -> "TreeData":
        return TreeData(self.x[mask], self.truth[mask], None if self.weight is None else self.weight[mask])


class Grown(NamedTuple):
    """One label's trees from one fold."""

    sums: list[list[Tree]]
    outputs: Callable[[np.ndarray], np.ndarray]  # as scikit-learn computes them: [rows, width]
    steps: int = 0  # of boosting


# The rows that say when to stop adding trees; or if there are none, how many the other rounds added.
Stop: TypeAlias = TreeData | int
Grow: TypeAlias = Callable[[TreeData, Stop, FoldedData, int], Grown | None]  # the last is a seed


def _boosted(train: TreeData, held: Stop, data: FoldedData, seed: int) -> Grown | None:
    classifies, classes = data.width > 1, np.unique(train.y)
    if classifies and isinstance(held, TreeData):
        held = held.take(np.isin(held.y, classes))
    if len(classes) < 2 or not (len(held.x) if isinstance(held, TreeData) else held):
        return None
    trees_a_round = len(classes) if classifies and len(classes) > 2 else 1
    is_large = len(train.x) > MANY_ROWS
    model = (
        sklearn.ensemble.HistGradientBoostingClassifier
        if classifies
        else sklearn.ensemble.HistGradientBoostingRegressor
    )(
        max_iter=_BOOSTED_TREES // trees_a_round,
        learning_rate=min(_RATE * math.sqrt(trees_a_round), _MOST_RATE),
        max_leaf_nodes=_LEAVES_FOR_MANY_ROWS if is_large else _LEAVES,
        random_state=seed,
        **_BOOSTING,
    )
    with limited_threads(None if is_large else 1, "openmp"):
        if isinstance(held, TreeData):
            model.fit(
                train.x, train.y, train.weight, X_val=held.x, y_val=held.y, sample_weight_val=held.weight
            )
        else:
            model.set_params(early_stopping=False, max_iter=held).fit(train.x, train.y, train.weight)
    try:  # scikit-learn has no public way to these trees, so `_check_conversion` tests what we read
        rounds, baseline = model._predictors, model._baseline_prediction[0]
        del rounds[held if isinstance(held, int) else max(1, int(np.argmax(model.validation_score_))) :]
        converted = _with_midway_thresholds(
            [_from_nodes(each.nodes) for own in rounds for each in own], train.x
        )
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(_UNREADABLE) from error
    slots = classes[-trees_a_round:] if classifies else np.zeros(1, int)
    start = np.where(np.isin(np.arange(data.width), classes) | (not classifies), 0, _ABSENT_LOGIT)
    sums = [[leaf(start[i : i + 1])] for i in range(data.width)]
    for i, slot in enumerate(slots):
        sums[slot] += [leaf(baseline[i : i + 1]), *converted[i::trees_a_round]]

    def outputs(x: np.ndarray) -> np.ndarray:
        found = np.tile(start, (len(x), 1))
        with limited_threads(None if is_large else 1, "openmp"):
            found[:, slots] += (model.decision_function if classifies else model.predict)(x).reshape(
                len(x), -1
            )
        return found

    return Grown(sums, outputs, len(rounds))


def _from_nodes(nodes: np.ndarray) -> Tree:
    children = np.column_stack([nodes["left"], nodes["right"]])
    feature, threshold, value = nodes["feature_idx"], nodes["num_threshold"], nodes["value"][:, None]
    return Tree(feature, threshold, children, nodes["is_leaf"] > 0, value, int(nodes["depth"].max()))


def _with_midway_thresholds(trees: list[Tree], x: np.ndarray) -> list[Tree]:
    """The trees with each threshold past halfway from its column's value below, in `x`, to the next.

    A value on a threshold could go the other way in an exported model, whose scaling is in float32. So none
    may lie on a value of training, or on the 3 that a new row has between training's 2 and 4.
    """
    (feature, threshold, _, is_leaf, _, _), roots = joined(trees)
    for column in np.unique(feature[~is_leaf]):
        values, nodes = np.unique(x[:, column]).astype(float), np.flatnonzero((feature == column) & ~is_leaf)
        above = values.searchsorted(threshold[nodes], "right")
        is_inside = (above > 0) & (above < len(values))
        nodes, low, high = nodes[is_inside], values[above[is_inside] - 1], values[above[is_inside]]
        midway = np.maximum(threshold[nodes], low + _PAST_HALFWAY * (high - low))
        threshold[nodes] = np.minimum(midway, np.nextafter(high, -np.inf, dtype=np.float32))
    return [
        tree._replace(threshold=own) for tree, own in zip(trees, np.split(threshold, roots[1:]), strict=True)
    ]


def converted_trees(model: "sklearn.ensemble.ExtraTreesRegressor", count: int) -> list[Tree]:
    """The model's trees, as terms of a mean over `count` of them."""
    trees = []
    for tree in (estimator.tree_ for estimator in model.estimators_):
        children, is_leaf = np.column_stack([tree.children_left, tree.children_right]), tree.children_left < 0
        value = is_leaf[:, None] * tree.value[..., 0] / count
        trees.append(Tree(tree.feature, tree.threshold, children, is_leaf, value, tree.max_depth))
    return trees


def _randomised(train: TreeData, held: Stop, data: FoldedData, seed: int) -> Grown:
    """Extremely randomised trees. Classes are indicators, whose squared error is Gini's impurity."""
    model = sklearn.ensemble.ExtraTreesRegressor(
        _RANDOMISED_TREES,
        max_features=min(math.ceil(train.x.shape[1] / 2), _MOST_SPLIT_COLUMNS),
        min_samples_leaf=math.ceil(len(train.x) * data.labels * max(data.width, 4) / _MOST_LEAF_VALUES),
        random_state=seed,
    )
    model.fit(train.x, train.truth if data.width > 1 else train.y, train.weight)

    def outputs(x: np.ndarray) -> np.ndarray:
        return np.log(model.predict(x) + LEAST_SHARE) if data.width > 1 else model.predict(x)[:, None]

    return Grown([converted_trees(model, _RANDOMISED_TREES)], outputs)


def _task_codes(data: FoldedData, rows: np.ndarray, label: int) -> np.ndarray:
    """How trees see a task: by its mean label, and if it is among the largest, by an indicator."""
    group, weight = data.group[rows], data.weight[rows, label]
    gaps = data.truth[rows, label] - data.mean_truth()[label]
    counts = np.bincount(group, weight, data.tasks + 1)
    gaps = gaps[:, 1:] if data.width == 2 else gaps[:, :_MOST_MEANS]
    means = [
        np.bincount(group, weight * gap, data.tasks + 1) / (counts + _ROWS_FOR_HALF_MEAN) for gap in gaps.T
    ]
    largest = np.argsort(-counts[:-1], kind="stable")[:_MOST_INDICATORS]
    return np.column_stack([*means, np.arange(data.tasks + 1)[:, None] == largest]).astype(np.float32)


def _rows(
    data: FoldedData, rows: np.ndarray, label: int, codes: np.ndarray, factor: np.ndarray | float = 1
) -> TreeData:
    weight = data.weight[rows, label] * factor
    x = np.hstack([data.x[rows], codes[data.group[rows]]], dtype=float)  # or boosting would make this copy
    return TreeData(x, data.truth[rows, label], None if (weight == 1).all() else weight)


def _base_rate(data: FoldedData, label: int, in_one_sum: bool) -> Grown:
    """Trees of one leaf, for a fold with too few of the label's rows to grow any."""
    base = data.base_outputs()[label]
    sums = [[leaf(data.mean_truth()[label])]] if in_one_sum else [[leaf(value[None])] for value in base]
    return Grown(sums, lambda x: np.tile(base, (len(x), 1)))


def _check_conversion(grown: Grown, x: np.ndarray, are_shares: bool) -> None:
    """Refuses trees whose arrays answer otherwise than scikit-learn does, on some of the rows `x`."""
    x = x[:: 1 + len(x) // _CHECKED_ROWS]
    found = np.hstack([sum_of_trees(trees, x) for trees in grown.sums])
    found = np.log(found + LEAST_SHARE) if are_shares else found
    if not np.allclose(found, grown.outputs(x), rtol=1e-4, atol=1e-4):
        raise InputError(_UNREADABLE)


class _Round(NamedTuple):
    grown: Grown
    codes: np.ndarray


def _grow_label(data: FoldedData, label: int, grow: Grow, most_rows: int, in_one_sum: bool) -> list[_Round]:
    """One label's trees from every round. Those that hold nothing out go last, and follow the others."""
    known, found = data.weight[:, label] > 0, dict[int, _Round]()
    for each in sorted(range(data.rounds), key=lambda each: data.held_folds[each] == NONE_HELD):
        factor, fold = data.fold_weights[each, data.fold], data.held_folds[each]
        train = data.some_of(np.flatnonzero(known & (factor > 0)), most_rows)
        codes = _task_codes(data, train, label)
        rows = data.validation_rows[known[data.validation_rows] & (data.fold[data.validation_rows] == fold)]
        stop: Stop = _rows(data, rows, label, codes)
        if fold == NONE_HELD:
            stop = round(statistics.mean(own.grown.steps for own in found.values()))
        seed = int(np.random.default_rng([data.seed, label, each]).integers(2**31))
        training = _rows(data, train, label, codes, factor[train])
        if grown := grow(training, stop, data, seed) if len(train) else None:
            _check_conversion(grown, training.x, are_shares=in_one_sum and data.width > 1)
        found[each] = _Round(grown or _base_rate(data, label, in_one_sum), codes)
    return [found[each] for each in range(data.rounds)]


def _as_one_sum(sums: list[list[Tree]]) -> list[Tree]:
    """Two classes' sums as one with two values. The first has only leaves, and would be walked as far."""
    return [
        tree._replace(value=tree.value * own)
        for own, trees in zip(np.eye(2), sums, strict=True)
        for tree in trees
    ]


def _joined(data: FoldedData, by_label: list[list[_Round]], are_shares: bool) -> Forest:
    """One forest with the trees of every label and final round. Each of those has codes of its own."""
    final, columns = data.final_rounds(data.rounds), data.x.shape[1]
    all_codes: list[np.ndarray] = []
    all_sums: list[list[Tree]] = []
    for rounds in by_label:
        sums = [list[Tree]() for _ in rounds[0].grown.sums]
        for grown, codes in map(rounds.__getitem__, final):
            offset = sum(own.shape[1] for own in all_codes)
            all_codes.append(codes)
            for terms, trees in zip(sums, grown.sums, strict=True):
                for tree in trees:
                    feature = np.where(tree.feature < columns, tree.feature, tree.feature + offset)
                    terms.append(tree._replace(feature=feature, value=tree.value / len(final)))
        all_sums += [_as_one_sum(sums)] if len(sums) == 2 else sums
    return build_forest(all_sums, np.hstack(all_codes), are_shares)


def _fit(data: FoldedData, grow: Grow, most_rows: int, in_one_sum: bool) -> Member:
    by_label = [_grow_label(data, label, grow, most_rows, in_one_sum) for label in range(data.labels)]

    def in_round(each: int, rows: np.ndarray) -> np.ndarray:
        outputs = [
            grown.outputs(_rows(data, rows, label, codes).x)
            for label, (grown, codes) in enumerate(rounds[each] for rounds in by_label)
        ]
        return np.stack(outputs, axis=1).astype(np.float32)

    held_out = np.zeros(data.truth[data.validation_rows].shape, np.float32)
    round_of = data.round_of(data.validation_rows)
    for each in map(int, np.unique(round_of)):
        held_out[round_of == each] = in_round(each, data.validation_rows[round_of == each])
    return Member(_joined(data, by_label, in_one_sum and data.width > 1), held_out, in_round)


def fit_boosted(data: FoldedData) -> Member:
    return _fit(data, _boosted, _MOST_BOOSTED_CELLS // data.x.shape[1], in_one_sum=False)


def fit_constant(data: FoldedData) -> Member:
    return _fit(data, lambda *_: None, 0, in_one_sum=False)


def fit_randomised(data: FoldedData) -> Member:
    return _fit(data, _randomised, _MOST_RANDOMISED_ROWS, in_one_sum=True)
