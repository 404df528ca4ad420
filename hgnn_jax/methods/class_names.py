"""The classes' names as a prior, trusted as far as the labelled rows bear them out. In neither paper."""

import dataclasses
from typing import Self, cast

import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax import Array
from scipy.special import log_softmax
from sklearn.preprocessing import normalize

from hgnn_jax.core.numerics import AnyArray, exact_dot, unit_rows
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.whitening import weighted_sums

# Chosen on the development sets of docs/images.md.
_MOST_SHARPNESS = 100.0  # turns cosines into logits. Without a bound, names that are never wrong get any
_SHARE = 0.5  # of the names' own logits: they and the model see the same picture


class NamePrior(Model, saved_as="name_prior"):
    """Logits from a row's cosines with the names' embeddings."""

    centre: np.ndarray  # [columns]: the mean of the classes' means
    kernel: np.ndarray  # [columns, classes]
    is_trusted: np.ndarray  # [classes]

    @classmethod
    def fit(cls, problem: Problem, labelled: np.ndarray) -> Self | None:
        """The prior, by the rows in the mask `labelled`. None without two names that fit their classes.

        A name fits if its class's rows are on average nearer to it than to any other name.
        """
        if (embeddings := problem.class_embeddings) is None:
            return None
        x, y, classes = problem.x[labelled], problem.y[labelled], len(embeddings)
        counts = np.bincount(y, minlength=classes)
        centre = weighted_sums(x, y, classes, 1 / counts[y])[counts > 0].mean(0).astype(np.float32)
        cosines = normalize(x - centre) @ embeddings.T
        by_class = weighted_sums(cosines, y, classes, 1 / counts[y])
        own, others = np.diag(by_class), np.where(np.eye(classes, dtype=bool), -np.inf, by_class).max(1)
        if (is_trusted := own > others).sum() < 2:
            return None
        cosines, y = cosines[is_trusted[y]][:, is_trusted], np.cumsum(is_trusted)[y[is_trusted[y]]] - 1

        def loss(sharpness: float) -> float:
            return -log_softmax(sharpness * cosines.astype(float), axis=1)[np.arange(len(y)), y].mean()

        sharpness = scipy.optimize.minimize_scalar(loss, bounds=(0, _MOST_SHARPNESS), method="bounded").x
        return cls(centre, (_SHARE * sharpness * embeddings.T).astype(np.float32), is_trusted)

    def outputs(self, x: Array, group: Array) -> Array:
        return exact_dot(unit_rows(x - self.centre[None]), jnp.asarray(self.kernel))


def with_prior(logits: AnyArray, prior: AnyArray, is_trusted: AnyArray) -> AnyArray:
    """`logits + prior` among the trusted classes. Their total probability, and each other's, stays."""
    xp, summed = logits.__array_namespace__(), logits + prior

    def log_total(own: AnyArray) -> AnyArray:
        own = xp.where(is_trusted[None], own, -xp.inf)
        largest = own.max(1, keepdims=True)
        return largest + xp.log(xp.exp(own - largest).sum(1, keepdims=True))

    return xp.where(is_trusted[None], summed - log_total(summed) + log_total(logits), logits)


class WithNames(Model, saved_as="with_names"):
    inner: Model
    prior: NamePrior

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(x, group)

    def outputs(self, x: Array, group: Array) -> Array:
        is_trusted = jnp.asarray(self.prior.is_trusted)
        return with_prior(self.inner.outputs(x, group), self.prior.outputs(x, group), is_trusted)


def with_names(fitted: Fitted, problem: Problem, labelled: np.ndarray) -> Fitted:
    """`fitted`, with any prior that the names of the problem's classes have earned on the `labelled` rows."""
    if problem.class_embeddings is None:
        return fitted
    prior, names = NamePrior.fit(fitted.reencoded(problem), labelled), cast(Classes, problem.target).names
    return dataclasses.replace(
        fitted,
        model=fitted.model if prior is None else WithNames(fitted.model, prior),
        recipe=fitted.recipe
        | {"trusted_names": [] if prior is None else list(map(str, names[prior.is_trusted]))},
    )
