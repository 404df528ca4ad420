"""`prototype` as `auto` fits it: with the classes' names, and with a temperature for each task."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.optimize
from jax import Array
from scipy.special import log_softmax

from hgnn_jax.core.io.files import digest
from hgnn_jax.core.notes import silenced
from hgnn_jax.methods.base import Fitted, HeldOut
from hgnn_jax.methods.class_names import with_names
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.multitask.prototypes import WithPrototypes
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import Trainer

_FOLDS = 5
_ENOUGH_ROWS = 400  # held out; no more folds are then fitted
_FEWEST_ROWS = 20  # fewer would hardly move a temperature
# Of the logs of the common temperature and of a task's own part. Chosen on the sets of docs/defaults.md.
_COMMON_DEVIATION, _TASK_DEVIATION = 0.3, 0.2


class Tempered(Model, saved_as="tempered"):
    inner: Model
    temperatures: np.ndarray  # [tasks]

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(x, group)

    def outputs(self, x: Array, group: Array) -> Array:
        return self.inner.outputs(x, group) / jnp.asarray(self.temperatures)[group][:, None]


def fit_temperatures(problem: Problem, held_out: HeldOut) -> np.ndarray:
    """Each task's temperature with the least held-out log loss, drawn to a common one, and that to 1."""
    rows, logits = held_out.rows, held_out.outputs.astype(float)
    group, weight = problem.group[rows], problem.label_columns()[1][rows, 0]
    truth = np.eye(logits.shape[1])[problem.y[rows]]

    def log_temperatures(scores: np.ndarray) -> np.ndarray:
        return _COMMON_DEVIATION * scores[0] + _TASK_DEVIATION * scores[1:]

    def loss_and_slope(scores: np.ndarray) -> tuple[float, np.ndarray]:
        tempered = logits / np.exp(log_temperatures(scores))[group, None]
        logs = log_softmax(tempered, axis=1)
        slopes = np.bincount(group, weight * ((truth - np.exp(logs)) * tempered).sum(1), problem.groups)
        slope = scores + np.append(_COMMON_DEVIATION * slopes.sum(), _TASK_DEVIATION * slopes)
        return scores @ scores / 2 - weight @ (truth * logs).sum(1), slope

    found = scipy.optimize.minimize(loss_and_slope, np.zeros(problem.groups + 1), jac=True, method="L-BFGS-B")
    return np.exp(log_temperatures(found.x)).astype(np.float32)


def _first_copies(problem: Problem) -> np.ndarray:
    """Each row's first copy, whose fold it shares: a photo that is there twice would vouch for itself."""
    if not problem.are_features or problem.folds.keys is not None:
        return np.arange(len(problem.x))
    _, first, copies = np.unique([digest(row) for row in problem.x], return_index=True, return_inverse=True)
    return first[copies]


@dataclasses.dataclass(frozen=True)
class CalibratedPrototypes(WithPrototypes):
    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        fitted = self._with_names(problem, trainer)
        is_wanted = self.settings.calibration != "none" and len(problem.x) >= _FEWEST_ROWS
        if not is_wanted or (held_out := self._cross_validated(problem, trainer)) is None:
            return fitted
        temperatures = fit_temperatures(problem, held_out)
        outputs = held_out.outputs / temperatures[problem.group[held_out.rows], None]
        return dataclasses.replace(
            fitted, model=Tempered(fitted.model, temperatures), held_out=HeldOut(held_out.rows, outputs)
        )

    def _with_names(self, problem: Problem, trainer: Trainer) -> Fitted:
        return with_names(super().fit(problem, trainer), problem, np.ones(len(problem.x), bool))

    def _cross_validated(self, problem: Problem, trainer: Trainer) -> HeldOut | None:
        """The outputs for as many folds as it takes. Every task and every class keeps a row to train on."""
        parts: list[HeldOut] = []
        splits = problem.folds.splits(_FOLDS, problem.y, problem.group, seed=self.settings.seed)
        first = _first_copies(problem)
        for i, split in enumerate(splits):
            is_kept, is_held = split.training[first], split.held_out[first]
            for column in (problem.group, problem.y):
                is_kept[pd.Series(column)[~np.isin(column, column[is_kept])].drop_duplicates().index] = True
            if not (is_held := is_held & ~is_kept).any():
                continue
            with silenced():  # the fit itself has made the same notes
                trial = self._with_names(problem.take(is_kept), trainer.for_trials().under(f"fold{i}"))
            held = trial.reencoded(problem.take(is_held))
            parts.append(HeldOut(np.flatnonzero(is_held), outputs_of(trial.model, held.x, held.group)))
            if sum(len(part.rows) for part in parts) >= _ENOUGH_ROWS:
                break
        return HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
