"""`unknown`: any classifying method, for a target with rows of no class that the source has."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.methods.adaptation.novelty.base import MOST_ROWS, Novelty
from hgnn_jax.methods.adaptation.novelty.features import ByAngle
from hgnn_jax.methods.adaptation.novelty.tables import ByDistance
from hgnn_jax.methods.adaptation.shift.algebra import sample
from hgnn_jax.methods.base import Diagnostics, Fitted
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem

_DOUBT = 0.03  # of the cut: so much more novelty makes "unknown" e times as likely


def fit_novelty(problem: Problem) -> Novelty:
    """A novelty model for the source's classes, and any that only labelled target rows have."""
    is_new = problem.labelled & ~np.isin(problem.y, problem.y[~problem.in_target])
    rows = np.concatenate([sample(np.flatnonzero(~problem.in_target), MOST_ROWS), np.flatnonzero(is_new)])
    y, target = np.unique(problem.y[rows], return_inverse=True)[1], np.flatnonzero(problem.in_target)
    kind = ByAngle if problem.are_features else ByDistance
    return kind.fit(problem.x[rows], y, problem.x[sample(target, MOST_ROWS)], problem.groups - 1)


class Gated(Model, saved_as="gated"):
    """`inner`'s logits, and one more that is the largest exactly where the novelty exceeds the `cut`."""

    inner: Model
    novelty: Novelty
    cut: np.ndarray

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(x, group)

    def outputs(self, x: Array, group: Array) -> Array:
        known, excess = self.inner.outputs(x, group), self.novelty.outputs(x, group) / self.cut - 1
        return jnp.concatenate([known, known.max(1, keepdims=True) + excess / _DOUBT], axis=1)


class Gate(NamedTuple):
    """Which of a target's rows are of known classes."""

    novelty: Novelty
    cut: float
    is_known: np.ndarray  # for all of the problem's rows

    @classmethod
    def of(cls, novelty: Novelty, problem: Problem, unknown_class_rows: np.ndarray) -> "Gate":
        """The gate for this target. `unknown_class_rows` masks the rows labelled as of no known class."""
        novelty, cut = novelty.for_target(
            problem.x[problem.in_target], is_open=bool(unknown_class_rows.any())
        )
        is_known = problem.labelled.copy()
        target, own = np.flatnonzero(problem.in_target), novelty.of_target(problem.x[problem.in_target])
        is_known[target] |= (own <= cut) & ~unknown_class_rows[target]
        if not is_known[target].any():  # a method needs a target
            is_known[target[own.argmin()]] = True
        return cls(novelty, cut, is_known)

    def around(self, fitted: Fitted, problem: Problem) -> Fitted:
        """The fit to the whole `problem`, with the unknown class last, from a fit to the known rows."""
        is_known, candidates = self.is_known[problem.in_target], {}
        for name, known in (fitted.candidates or {}).items():
            candidates[name] = np.zeros((len(is_known), known.shape[1] + 1), known.dtype)
            candidates[name][is_known, :-1], candidates[name][~is_known, -1] = known, 1
        if estimates := fitted.diagnostics.estimates:
            shares = np.append(is_known.mean() * estimates.class_shares, 1 - is_known.mean())
            estimates = dataclasses.replace(estimates, class_shares=shares)
        return dataclasses.replace(
            fitted,
            model=Gated(fitted.model, self.novelty, np.array(self.cut, np.float32)),
            diagnostics=Diagnostics(estimates=estimates),
            source_only=fitted.source_only and self.around(fitted.source_only, problem),
            candidates=candidates or None,
        )
