"""Novelty for features. A row's likeness to a class is its cosine with that class's mean.

The constants were chosen on the development sets of docs/adaptation.md.
"""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.core.numerics import exact_dot, unit_rows
from hgnn_jax.methods.adaptation.novelty.base import MOST_ROWS, WHITENED_AXES, Novelty
from hgnn_jax.methods.adaptation.shift.algebra import nearest_others, sample
from hgnn_jax.methods.adaptation.shift.neighbours import edges_to
from hgnn_jax.methods.models import features_of
from hgnn_jax.methods.whitening import class_means, within_classes
from hgnn_jax.training.blocks import over_rows

_DAMPED_ABOVE = 3
_BEST = 0.9  # the quantile of the likeness that stands for a target's best rows
_UNCENTRED_ABOVE = 1.15  # their likeness without centring over that with it
_FOREIGN_BELOW = 0.5  # their likeness over the source's usual

# Averaging over neighbours. Saved models depend on the first two.
_NEIGHBOURS = 8
_OWN_WEIGHT = 0.1  # of the row itself, beside a near neighbour's 1
_FADING = 0.7  # a neighbour counts e times less for so many deviations of its cosine below the usual one
_FALLS = (0.01, 0.1)  # the bounds on that fall
_ONE_WAY_WEIGHT, _TURNS = 0.1, 20
_COMPONENTS = 96  # or twice the classes

# A class's level is the likeness of its better rows, over that of the target's best.
_LEVEL_QUANTILE, _LEVEL_POWER = 0.8, 0.7
_ABSENT_BELOW = 0.35  # a class with no row of that level is not in the target
_ABSENT_SHARES, _LEAST_LEVELS = (0.03, 0.15), (0.3, 0.7)  # where some are absent, so may any faint one be

# The cut, on the relative likeness.
_CLOSED_CUT, _OPEN_CUT = 0.4, 0.68
_WEAK_BELOW, _WEAK_CUT = 0.35, 0.25  # with so low a usual likeness, known rows show the same signs
_TAIL, _OPEN_TAIL = 0.03, 0.22  # scattered unknown rows put that quantile below this,
_LOW, _LOW_OVER_MIDDLE = 0.5, 1.25  # or outnumber the rows between them and the open cut
_CLUSTER_TAIL, _OPEN_CLUSTER = 0.01, 0.4  # a whole class puts that quantile of clusters' means below this
_CLUSTER_SHARE = 0.55  # the size of such a cluster, over that of a known class
_CLUSTERED_ROWS = 3000


class ByAngle(Novelty, saved_as="novelty_by_angle"):
    """Novelty for features: 1 less the greatest cosine with a class's mean.

    Each side is centred on its own, unless the target has so few classes that this would erase them.
    """

    usual: np.ndarray  # the median likeness of a labelled row to the others of its class
    correction: np.ndarray  # [columns + 1]: a linear term for the target, which is 0 from format 11 on

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, target: np.ndarray, target_group: int) -> Self:
        whitening = within_classes(x, y, WHITENED_AXES, _DAMPED_ABOVE)
        x, target = whitening.apply(x), whitening.apply(target)
        origins = np.stack([x.mean(0), target.mean(0)])
        x = x - origins[0]
        means = class_means(x, y)
        centres, others = normalize(means), normalize((np.bincount(y)[:, None] * means)[y] - x)
        usual = np.array(np.median((normalize(x) * others).sum(1)), np.float32)
        uncentred, centred = (np.quantile((normalize(target - o) @ centres.T).max(1), _BEST) for o in origins)
        origins = origins[[0, 0]] if uncentred > _UNCENTRED_ABOVE * centred else origins
        return cls(whitening, origins, centres, target_group, usual, np.zeros(x.shape[1] + 1, x.dtype))

    def features(self, x: Array, group: Array) -> Array:
        return unit_rows(super().features(x, group))

    def outputs(self, x: Array, group: Array) -> Array:
        rows = self.features(x, group)
        correction = exact_dot(rows, jnp.asarray(self.correction[:-1])) + self.correction[-1]
        novelty = 1 - exact_dot(rows, jnp.asarray(self.centres.T)).max(1)
        return (novelty + (group == self.target_group) * correction)[:, None]

    def for_target(self, x: np.ndarray, is_open: bool = False) -> tuple[Novelty, float]:
        """A `ByNeighbours`, with a cut that is strict only if the target shows signs of unknown classes."""
        x = sample(x, MOST_ROWS)
        rows = features_of(self, x, np.full(len(x), self.target_group, np.int32))
        model = ByNeighbours.among(self, rows)
        is_foreign = np.quantile((rows @ self.centres.T).max(1), _BEST) < _FOREIGN_BELOW * self.usual
        likeness = over_rows(ByNeighbours.likeness, model, rows)
        levels = _class_levels(likeness, float(self.usual) if is_foreign else 0.0)
        classes = likeness.argmax(1)
        relative = likeness.max(1) / levels[classes]
        cut = _OPEN_CUT
        if not (is_open or is_foreign):
            if self.usual < _WEAK_BELOW:
                cut = _WEAK_CUT
            elif not _shows_unknown_rows(model.neighbours, relative, classes):
                cut = _CLOSED_CUT
        return dataclasses.replace(model, levels=levels), 1 - cut


class ByNeighbours(ByAngle, saved_as="novelty_by_neighbours"):
    """Novelty on a target: 1 less the likeness of a row's neighbourhood, relative to its class's level.

    Averaging lifts the odd rows of a known class towards its typical ones, and leaves an unknown class alone.
    """

    axes: np.ndarray  # [components, columns]: the target's principal ones
    neighbours: np.ndarray  # [rows, components]: the target's rows on them, of length 1
    averages: np.ndarray  # [rows, classes + components]: their likenesses and components, averaged
    nearness: np.ndarray  # [2]: the usual cosine between neighbours, and the fall for a weight of 1 / e
    levels: np.ndarray  # [classes]

    @classmethod
    def among(cls, model: ByAngle, rows: np.ndarray) -> Self:
        """The model for a target with these `features`, with all levels 1."""
        count = min(max(_COMPONENTS, 2 * len(model.centres)), *rows.shape)
        axes = randomized_svd(rows, count, n_iter=2, random_state=0)[2]
        own, neighbours = rows @ np.vstack([model.centres, axes]).T, normalize(rows @ axes.T)
        averages, nearness = _averaged(own, neighbours) if len(rows) > 1 else (own, (1.0, _FALLS[0]))
        kept = {field.name: getattr(model, field.name) for field in dataclasses.fields(ByAngle)}
        return cls(
            **kept,
            axes=axes,
            neighbours=neighbours,
            averages=averages.astype(np.float32),
            nearness=np.array(nearness, np.float32),
            levels=np.ones(len(model.centres), np.float32),
        )

    def likeness(self, rows: Array) -> Array:
        """The cosines `[rows, classes]` of each row's weighted sum with its neighbours' averages."""
        classes, components = len(self.centres), exact_dot(rows, jnp.asarray(self.axes.T))
        cosines = exact_dot(unit_rows(components), jnp.asarray(self.neighbours.T))
        cosines, nearest = jax.lax.top_k(cosines, min(_NEIGHBOURS, len(self.neighbours)))
        weights = jnp.exp(jnp.minimum(cosines - self.nearness[0], 0) / self.nearness[1])
        own = jnp.concatenate([exact_dot(rows, jnp.asarray(self.centres.T)), components], axis=1)
        summed = _OWN_WEIGHT * own + (weights[..., None] * jnp.asarray(self.averages)[nearest]).sum(1)
        off_the_axes = _OWN_WEIGHT**2 * (1 - (components**2).sum(1))
        return summed[:, :classes] / jnp.sqrt((summed[:, classes:] ** 2).sum(1) + off_the_axes)[:, None]

    def outputs(self, x: Array, group: Array) -> Array:
        likeness = self.likeness(self.features(x, group))
        return 1 - (likeness.max(1) / jnp.asarray(self.levels)[likeness.argmax(1)])[:, None]


def _averaged(own: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """`own`, diffused over the graph of the nearest `rows`; and the `nearness` in that graph."""
    nearest = nearest_others(rows, _NEIGHBOURS)
    cosines = np.einsum("ic,ijc->ij", rows, rows[nearest])
    usual, fall = float(np.median(cosines)), float(np.clip(_FADING * cosines.std(), *_FALLS))
    edges, closeness = edges_to(nearest), edges_to(nearest, np.exp(np.minimum(cosines - usual, 0) / fall))
    edges = edges.multiply(edges.T) + _ONE_WAY_WEIGHT * (edges + edges.T)
    edges, averages = edges.multiply(closeness.maximum(closeness.T)), own
    totals = edges.sum(1)[:, None] + _OWN_WEIGHT
    for _ in range(_TURNS):
        averages = (edges @ averages + _OWN_WEIGHT * own) / totals
    return averages, (usual, fall)


def _class_levels(likeness: np.ndarray, least_best: float) -> np.ndarray:
    """The likeness to expect of each class's rows. Some classes change more between domains than others."""
    greatest, classes = likeness.max(1), likeness.argmax(1)
    best = max(float(np.quantile(greatest, _BEST)), least_best, 1e-6)
    levels, is_absent = np.zeros(likeness.shape[1]), np.ones(likeness.shape[1], bool)
    for k in np.unique(classes):
        own = greatest[classes == k] / best
        levels[k], is_absent[k] = np.quantile(own, _LEVEL_QUANTILE), own.max() < _ABSENT_BELOW
    least = np.interp(1 if least_best else is_absent.mean(), _ABSENT_SHARES, _LEAST_LEVELS)
    return (best * np.maximum(levels, least) ** _LEVEL_POWER).astype(np.float32)


def _shows_unknown_rows(rows: np.ndarray, relative: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the `relative` likeness has a very low tail, a low mode, or a low cluster of a class's size."""
    low, middle, _ = np.histogram(relative, [-np.inf, _LOW, _OPEN_CUT, np.inf])[0]
    has_low_mode = low > max(_TAIL * len(relative), _LOW_OVER_MIDDLE * (middle + 1))
    if has_low_mode or np.quantile(relative, _TAIL) < _OPEN_TAIL:
        return True
    rows, relative, classes = (sample(each, _CLUSTERED_ROWS) for each in (rows, relative, classes))
    known = classes[relative >= min(_OPEN_CUT, relative.max())]
    size = max(1, int(_CLUSTER_SHARE * np.median(np.bincount(known)[known])))
    clusters = np.argpartition(-rows @ rows.T, size - 1, axis=1)[:, :size]
    return bool(np.quantile(relative[clusters].mean(1), _CLUSTER_TAIL) < _OPEN_CLUSTER)
