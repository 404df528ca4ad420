"""How unlike every labelled class a row is, and from where on a target's rows count as of no known class.

The constants were chosen on the development sets of docs/adaptation.md.
"""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy.cluster.vq
from jax import Array
from sklearn.preprocessing import normalize

from hgnn_jax.core.numerics import exact_dot, unit_rows
from hgnn_jax.core.parts import static
from hgnn_jax.methods.adaptation.shift.algebra import ridge, sample, squared_distances
from hgnn_jax.methods.adaptation.shift.neighbours import neighbour_graph, smoothed
from hgnn_jax.methods.models import Model, features_of, outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.whitening import Whitening, class_means, within_classes

_MOST_ROWS = 10_000  # from each side
_AXES = 64

# Features. Likeness is a cosine, counted from `_NO_LIKENESS`.
_FEATURES_DAMPED_ABOVE = 3
_NEIGHBOURS, _SMOOTHING = 8, 0.8
_CORRECTION_PENALTY = 0.1
_NO_LIKENESS = -0.15
_OPEN_BELOW, _CLOSED_ABOVE = 0.52, 0.58  # the target's lower level of likeness over its higher
_OPEN_CUT, _CLOSED_CUT = 0.68, 0.45  # as shares of the higher
_BEST = 0.9  # the quantile of the likeness that stands for a target's best rows
_UNCENTRED_ABOVE = 1.15  # their likeness without centring over that with it
_FOREIGN_BELOW = 0.5  # their likeness over the source's usual

# Tables.
_COLUMNS_DAMPED_ABOVE = 0.3
_ROWS_PER_CENTRE, _MOST_CENTRES = 25, 200
_NEAR, _FAR = 0.2, 0.99  # quantiles of the distances
_MARGIN, _MARGIN_IF_OPEN = 1.1, 0.9  # on the far one
_LEAST_NEAR = 0.1  # of the far one: in a table of few distinct rows, the near one is 0
_DRIFT_TURNS = 10
_DRIFT_MUST_LEAVE = 0.7  # of the near distance, or it is not believed


class Novelty(Model):
    """A model whose one output is higher for a row that is less like any class."""

    whitening: Whitening
    origins: np.ndarray  # [2, columns]: taken off the sources' whitened rows, and off the target's
    centres: np.ndarray  # [centres, columns], in the space of `features`
    target_group: int = static()

    def features(self, x: Array, group: Array) -> Array:
        side = (group == self.target_group).astype(int)
        return self.whitening.apply(x) - jnp.asarray(self.origins)[side]

    def of_target(self, x: np.ndarray) -> np.ndarray:
        return outputs_of(self, x, np.full(len(x), self.target_group, np.int32))[:, 0]

    def for_target(self, x: np.ndarray, is_open: bool = False) -> tuple[Self, float]:
        """This model adjusted to a target with the rows `x`, and the highest novelty of a known class there.

        `is_open` says that the target is known to have rows of no known class.
        """
        raise NotImplementedError


def two_levels(values: np.ndarray) -> tuple[float, float]:
    """The medians below and above the split with the most variance between its sides (Otsu's rule)."""
    values, below = np.sort(values), np.arange(1, len(values))
    if len(values) < 2:
        return values[0], values[0]
    between = np.cumsum(values - values.mean())[:-1] ** 2 / (below * (len(values) - below))
    split = 1 + between.argmax()
    return float(np.median(values[:split])), float(np.median(values[split:]))


class ByAngle(Novelty, saved_as="novelty_by_angle"):
    """Novelty for features: 1 less the greatest cosine with a class's mean.

    Each side is centred on its own, unless the target has so few classes that this would erase them.
    """

    usual: np.ndarray  # the median likeness of a labelled row to the others of its class
    correction: np.ndarray  # [columns + 1]: a linear stand-in for smoothing over the target's neighbours

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, target: np.ndarray, target_group: int) -> Self:
        whitening = within_classes(x, y, _AXES, _FEATURES_DAMPED_ABOVE)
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

    def for_target(self, x: np.ndarray, is_open: bool = False) -> tuple[Self, float]:
        """The adjusted model and its cut, which lies between Otsu's two levels only if they are far apart."""
        x = sample(x, _MOST_ROWS)
        rows, own = features_of(self, x, np.full(len(x), self.target_group, np.int32)), self.of_target(x)
        change = smoothed(neighbour_graph(rows, _NEIGHBOURS), own, _SMOOTHING) - own
        step = ridge(np.column_stack([rows, np.ones(len(rows))]), change, _CORRECTION_PENALTY)
        model = dataclasses.replace(self, correction=self.correction + step)
        low, high = two_levels(1 - model.of_target(x) - _NO_LIKENESS)
        ratio = 0 if is_open else low / high
        if np.quantile(1 - own, _BEST) < _FOREIGN_BELOW * self.usual:  # both levels are of unknown rows
            high, ratio = max(high, float(self.usual) - _NO_LIKENESS), 0
        cut = high * np.interp(ratio, [_OPEN_BELOW, _CLOSED_ABOVE], [_OPEN_CUT, _CLOSED_CUT])
        return model, float(1 - _NO_LIKENESS - cut)


def _centres(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The centres that k-means finds within each class."""
    rows_per_centre = max(_ROWS_PER_CENTRE, len(x) // _MOST_CENTRES)
    classes = (x[y == k] for k in np.unique(y))
    starts = ((rows, sample(rows, max(1, len(rows) // rows_per_centre))) for rows in classes)
    # SciPy would take a start of one number for the count of centres.
    found = (
        scipy.cluster.vq.kmeans(rows, start, thresh=0.01)[0] if start.size > 1 else rows.mean(0)[None]
        for rows, start in starts
    )
    return np.concatenate(list(found))


def _drift(target: np.ndarray, centres: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The offset that brings the target's nearer half onto the centres; or zero, if that gains little.

    The target's mean would not do: unknown rows, and other class shares, move it too.
    """
    drift = start
    for _ in range(_DRIFT_TURNS):
        nearest, distances = scipy.cluster.vq.vq(target - drift, centres)
        is_near = distances <= np.median(distances)
        drift = (target[is_near] - centres[nearest[is_near]]).mean(0)
    without, with_it = (np.quantile(scipy.cluster.vq.vq(target - d, centres)[1], _NEAR) for d in (0, drift))
    return drift * (with_it < _DRIFT_MUST_LEAVE * without)


class ByDistance(Novelty, saved_as="novelty_by_distance"):
    """Novelty for tables: the distance to the nearest of several centres in each class."""

    usual: np.ndarray  # [2]: the labelled rows' near and far distance

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, target: np.ndarray, target_group: int) -> Self:
        whitening = within_classes(x, y, _AXES, _COLUMNS_DAMPED_ABOVE)
        x, target = whitening.apply(x), whitening.apply(target)
        centres = _centres(x, y)
        drift = _drift(target, centres, target.mean(0) - x.mean(0))
        usual = np.quantile(scipy.cluster.vq.vq(x, centres)[1], [_NEAR, _FAR]).astype(np.float32)
        return cls(whitening, np.stack([0 * drift, drift]), centres, target_group, usual)

    def outputs(self, x: Array, group: Array) -> Array:
        return jnp.sqrt(squared_distances(self.features(x, group), jnp.asarray(self.centres)).min(1))[:, None]

    def for_target(self, x: np.ndarray, is_open: bool = False) -> tuple[Self, float]:
        """This model and its cut: the labelled rows' far distance, stretched as the target's near one is.

        So the nearest fifth of the target is taken to be of known classes.
        """
        near, far = self.usual
        floor = _LEAST_NEAR * far + 1e-3
        stretch = (np.quantile(self.of_target(sample(x, _MOST_ROWS)), _NEAR) + floor) / (near + floor)
        return self, float((_MARGIN_IF_OPEN if is_open else _MARGIN) * (far + 1e-3) * max(1, stretch))


def fit_novelty(problem: Problem) -> Novelty:
    """A novelty model for the source's classes, and any that only labelled target rows have."""
    is_new = problem.labelled & ~np.isin(problem.y, problem.y[~problem.in_target])
    rows = np.concatenate([sample(np.flatnonzero(~problem.in_target), _MOST_ROWS), np.flatnonzero(is_new)])
    y, target = np.unique(problem.y[rows], return_inverse=True)[1], np.flatnonzero(problem.in_target)
    kind = ByAngle if problem.are_features else ByDistance
    return kind.fit(problem.x[rows], y, problem.x[sample(target, _MOST_ROWS)], problem.groups - 1)
