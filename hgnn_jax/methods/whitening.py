"""Damping the directions in which rows vary most, so that the others count in a distance too."""

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part

_MOST_ROWS = 4000  # which bounds the cost


class Whitening(Part, saved_as="whitening"):
    axes: np.ndarray  # [axes, columns]
    damping: np.ndarray  # [axes]: the share that is taken away

    def apply(self, x: AnyArray) -> AnyArray:
        return x - (x @ self.axes.T * self.damping[None]) @ self.axes


def weighted_sums(x: np.ndarray, index: np.ndarray, size: int, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of the rows for each of `size` values of `index`."""
    return np.asarray(scipy.sparse.csr_array((weights, (index, np.arange(len(x)))), (size, len(x))) @ x)


def class_means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return weighted_sums(x, y, y.max() + 1, (1 / np.bincount(y)[y]).astype(x.dtype))


def fit_whitening(residuals: np.ndarray, axes: int, damped_above: float) -> Whitening:
    """A whitening that damps those leading `axes` with `damped_above` times the typical variance, or more."""
    count = min(axes, *residuals.shape)
    _, singular_values, found = randomized_svd(residuals, count, n_iter=2, random_state=0)
    typical = (residuals**2).sum() / min(residuals.shape) + 1e-12
    return Whitening(found, 1 - (1 + singular_values**2 / (damped_above * typical)) ** -0.5)


def within_classes(x: np.ndarray, y: np.ndarray, axes: int, damped_above: float) -> Whitening:
    """Damps the directions in which rows vary within their class, which include the tasks' styles."""
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    return fit_whitening(x[rows] - class_means(x, y)[y[rows]], axes, damped_above)
