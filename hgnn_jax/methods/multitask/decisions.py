"""The rule that turns probabilities into classes, set for a metric from held-out predictions."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.optimize
from jax import Array

from hgnn_jax.core.choices import MetricName
from hgnn_jax.core.notes import silenced
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.methods.base import Fitted, HeldOut, Method
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.multitask.each_label import fit_labels
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import Trainer

_HELD_OUT_PART = 5
_SOFTNESS = 0.25  # in logits. A hard count of a few rare rows would put the threshold on one of them
_PRIOR_ROWS = 0.1  # the pull towards the rule that theory gives, which fades as the rarest class grows
_TINY = 1e-9


def f1_classes(totals: np.ndarray) -> np.ndarray:
    """The classes over which F1 is averaged, given their sizes: the rarer of two, or all of more."""
    if len(totals) == 2:
        return np.array([int(totals[1] <= totals[0])])
    return np.arange(len(totals))


def fit_decision_factors(
    probabilities: np.ndarray, y: np.ndarray, weight: np.ndarray, shares: np.ndarray, metric: MetricName
) -> np.ndarray:
    """The factors on the probabilities whose largest product does best by a smoothed `metric`.

    `shares` are the classes' in training. Dividing calibrated probabilities by them is the best rule for
    balanced accuracy, and the search starts there; for F1 it starts halfway.
    """
    start = -np.log(shares + _TINY) * (1 if metric == "balanced_accuracy" else 0.5)
    truth = weight[:, None] * (y[:, None] == np.arange(len(shares)))
    totals, logits = truth.sum(0), np.log(probabilities + _TINY)
    counted = np.flatnonzero(totals) if metric == "balanced_accuracy" else f1_classes(totals)
    if not totals[counted].any():
        return np.exp(start - start.max())
    pull = _PRIOR_ROWS / np.unique(y, return_counts=True)[1].min()

    def shortfall(shift: Array, logits: Array, truth: Array) -> Array:
        chosen = jax.nn.softmax((logits + shift[None]) / _SOFTNESS)
        hits, called = (chosen * truth).sum(0), (chosen * truth.sum(1, keepdims=True)).sum(0)
        out_of = totals if metric == "balanced_accuracy" else (totals + called) / 2
        return pull * jnp.sum((shift - start) ** 2) - jnp.mean((hits / (out_of + _TINY))[counted])

    with_slope = jax.jit(jax.value_and_grad(shortfall))

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = with_slope(shift, logits, truth)
        return float(value), np.asarray(slope, float)

    shift = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B").x
    return np.exp(shift - shift.max())


def held_out_fifth(problem: Problem, seed: int) -> np.ndarray:
    """A mask that leaves every task a row of each of its classes, for each label."""
    columns = problem.y.reshape(len(problem.x), -1)
    is_held = problem.folds.splits(_HELD_OUT_PART, columns[:, 0], seed=seed)[0].held_out
    for column in columns.T:
        column = column if isinstance(problem.target.columns()[0], Classes) else np.isnan(column)
        cells = pd.DataFrame({"task": problem.group, "class": column, "is_held": is_held})
        firsts = cells.sort_values("is_held", kind="stable").drop_duplicates(["task", "class"])
        is_held[firsts.index] = False
    return is_held


def held_out_of(method: Method, fitted: Fitted, problem: Problem, trainer: Trainer, seed: int) -> HeldOut:
    """The fit's own held-out predictions, or else those of a `trial_fit`."""
    return fitted.held_out or trial_fit(method, problem, trainer, seed)


def trial_fit(method: Method, problem: Problem, trainer: Trainer, seed: int) -> HeldOut:
    """The outputs for a fifth of the rows, as the problem's folds hold them out, by a fit without them."""
    is_held = held_out_fifth(problem, seed)
    if not is_held.any():
        return HeldOut(np.zeros(0, int), np.zeros((0, problem.target.outputs)))
    with silenced():  # the fit itself has made the same notes
        trial = fit_labels(method, problem.take(~is_held), trainer.for_trials())
    held = trial.reencoded(problem.take(is_held))
    return HeldOut(np.flatnonzero(is_held), outputs_of(trial.model, held.x, held.group))


def with_decision_rule(problem: Problem, held_out: HeldOut, metric: MetricName) -> Target:
    """The problem's target, deciding as suits `metric`. That counts rows by their own weights alone."""
    parts = cast(tuple[Classes, ...], problem.target.columns())
    columns, trained_weight = problem.label_columns()
    weight = np.ones(len(columns)) if problem.sample_weight is None else problem.sample_weight
    outputs = held_out.outputs.reshape(len(held_out.rows), len(parts), problem.target.outputs // len(parts))
    decided = []
    for i, part in enumerate(parts):
        totals = np.bincount(columns[:, i].astype(int), trained_weight[:, i], part.outputs)
        known = trained_weight[held_out.rows, i] > 0
        rows = held_out.rows[known]
        probabilities = part.link(outputs[known, i, : part.outputs], problem.group[rows])
        own_weight = weight[rows] / weight.mean()
        factors = fit_decision_factors(
            probabilities, columns[rows, i], own_weight, totals / totals.sum(), metric
        )
        decided.append(dataclasses.replace(part, leaning=factors))
    return problem.target.with_columns(decided)
