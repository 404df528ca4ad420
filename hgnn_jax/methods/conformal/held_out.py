"""Held-out answers for a calibration: those that a fit made anyway, or else those of a trial fit."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import silenced
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.adaptation.fitting import adapt
from hgnn_jax.methods.base import Fitted, HeldOut, Method
from hgnn_jax.methods.effects import for_known_subjects
from hgnn_jax.methods.folds import Way, stratified_folds
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.multitask.decisions import trial_fit
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import Trainer

# With fewer, a trial could not promise even 80%.
_FEWEST_ROWS, _FEWEST_HELD_TARGET_ROWS = 20, 4


def of_multitask(
    method: Method,
    fitted: Fitted,
    problem: Problem,
    trainer: Trainer,
    seed: int,
    usual: Callable[[], HeldOut],
) -> dict[Way, HeldOut]:
    """By the way in which the rows were held out, the least demanding first. `usual` follows the folds."""
    if len(problem.x) < _FEWEST_ROWS:
        return {}
    found = dict(fitted.held_out_by_way or {problem.folds.actual_way: usual()})
    by_time = problem.folds.by_time()
    if "time" not in found and problem.time_column is not None and by_time.are_forward:
        forward = dataclasses.replace(problem, folds=by_time)
        with contextlib.suppress(InputError):  # the earlier rows alone may be too few for the method
            found["time"] = trial_fit(method, forward, trainer.under("later"), seed)
    if "subjects" in found and len((known := for_known_subjects(found["subjects"], problem)).rows):
        return {"rows": known, **found}
    return found


def of_adapter(
    method: Method,
    problem: Problem,
    trainer: Trainer,
    unknown_class_rows: np.ndarray | None,
    is_picked: np.ndarray,
    seed: int,
) -> HeldOut:
    """The outputs for half of the labelled target rows, by a fit that had only the others' labels.

    Rows in the mask `is_picked` are no sample of the target, so they are never held out.
    """
    is_unknown = np.zeros(len(problem.x), bool) if unknown_class_rows is None else unknown_class_rows
    rows = np.flatnonzero((is_unknown | (problem.labelled & problem.in_target)) & ~is_picked)
    is_held = np.zeros(len(problem.x), bool)
    is_held[rows] = stratified_folds(2, np.zeros(len(rows)), seed=seed) == 0
    if isinstance(problem.target, Classes):  # each class that the source lacks keeps a row to learn from
        classes, first = np.unique(problem.y[rows], return_index=True)
        is_held[rows[first[~np.isin(classes, problem.y[~problem.in_target])]]] = False
    if is_held.sum() < _FEWEST_HELD_TARGET_ROWS:
        return HeldOut(np.zeros(0, int), np.zeros((0, 0)))
    anchored = problem.labelled & problem.in_target & ~is_held
    rest = dataclasses.replace(problem, y=problem.y * ~is_held, anchored=anchored if anchored.any() else None)
    unknown_kept = None if unknown_class_rows is None else is_unknown & ~is_held
    with silenced():  # the fit itself has made the same notes
        trial = adapt(method, rest, trainer.for_trials().under("calibration"), unknown_kept).fitted
    held = trial.reencoded(rest.take(is_held))
    return HeldOut(np.flatnonzero(is_held), outputs_of(trial.model, held.x, held.group))
