"""Novelty for tables. The constants were chosen on the development sets of docs/adaptation.md."""

from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy.cluster.vq
from jax import Array

from hgnn_jax.methods.adaptation.novelty.base import MOST_ROWS, WHITENED_AXES, Novelty
from hgnn_jax.methods.adaptation.shift.algebra import sample, squared_distances
from hgnn_jax.methods.whitening import within_classes

_COLUMNS_DAMPED_ABOVE = 0.3
_ROWS_PER_CENTRE, _MOST_CENTRES = 25, 200
_NEAR, _FAR = 0.2, 0.99  # quantiles of the distances
_MARGIN, _MARGIN_IF_OPEN = 1.1, 0.9  # on the far one
_LEAST_NEAR = 0.1  # of the far one: in a table of few distinct rows, the near one is 0
_DRIFT_TURNS = 10
_DRIFT_MUST_LEAVE = 0.7  # of the near distance, or it is not believed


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
        whitening = within_classes(x, y, WHITENED_AXES, _COLUMNS_DAMPED_ABOVE)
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
        stretch = (np.quantile(self.of_target(sample(x, MOST_ROWS)), _NEAR) + floor) / (near + floor)
        return self, float((_MARGIN_IF_OPEN if is_open else _MARGIN) * (far + 1e-3) * max(1, stretch))
