"""Our multi-task default as an adapter: as it is, on standardised domains, or on reweighted rows.

In neither paper. Labelled target rows become a task of their own.
"""

import dataclasses
import functools
from typing import ClassVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.labels.targets import Values
from hgnn_jax.methods.adaptation.shift.importance import importance_weights
from hgnn_jax.methods.adaptation.shift.moments import Moments
from hgnn_jax.methods.adaptation.target_labels import cross_validated
from hgnn_jax.methods.base import Abilities, Fitted, HeldOut
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.methods.multitask.auto import MultiTaskAuto
from hgnn_jax.methods.multitask.ridge import fit_linear
from hgnn_jax.methods.multitask.table.data import answers_of
from hgnn_jax.methods.multitask.table.method import unmet_requirement
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer


class ByDomain(Model, saved_as="by_domain"):
    """`inner`, after each domain's rows have been moved, and given the task that `inner` knows them by."""

    inner: Model
    moments: Moments
    task: np.ndarray  # [domains]

    def features(self, x: Array, group: Array) -> Array:
        return self.inner.features(self.moments.apply(x, group), jnp.asarray(self.task)[group])

    def outputs(self, x: Array, group: Array) -> Array:
        return self.inner.outputs(self.moments.apply(x, group), jnp.asarray(self.task)[group])


def _is_later(problem: Problem) -> bool:
    """Whether the target is unlabelled, and has rows that lie after all the source's."""
    if problem.time_column is None or problem.anchored is not None:
        return False
    return bool(problem.in_target[problem.x[:, problem.time_column].argmax()])


def as_tasks(problem: Problem) -> tuple[Problem, np.ndarray]:
    """The labelled rows as a multi-task problem, and each domain's task.

    The table model has a task for each source, and answers an unlabelled target as it does a new task.
    For any other model the sources are one task.
    """
    labelled, sources = problem.take(problem.labelled), problem.groups - 1
    if sources > 1 and not problem.are_features and not unmet_requirement(labelled):
        task = np.arange(problem.groups, dtype=np.int32)
    else:
        task = np.array([0] * sources + [problem.anchored is not None], np.int32)
    group, target = task[labelled.group], problem.target
    if isinstance(target, Values):  # all domains share one coding already
        target = Values(np.zeros(group.max() + 1), np.ones(group.max() + 1))
    time = problem.time_column if _is_later(problem) else None
    return dataclasses.replace(labelled, group=group, target=target, anchored=None, time_column=time), task


def fit_labelled(
    settings: AdaptationSettings, problem: Problem, moments: Moments, trainer: Trainer, name: str
) -> Fitted:
    """Our multi-task default, fitted to the labelled rows as the adaptation method of that `name`."""
    tasks, task = as_tasks(moments.moved(problem))
    # The adapter sets a temperature of its own, for its target, and weighs the classes' names itself.
    method = MultiTaskAuto(MultiTaskSettings(steps=settings.steps, seed=settings.seed, calibration="none"))
    fitted = method.fit(dataclasses.replace(tasks, class_embeddings=None), trainer.under(name))
    held_out = fitted.held_out
    recipe = {"method": name, "model": fitted.recipe["augment"], "baseline": "unadapted"}
    if problem.anchored is None and "shares_for_a_new_task" in fitted.recipe:
        recipe["shares_for_a_new_task"] = fitted.recipe["shares_for_a_new_task"]
    return Fitted(
        ByDomain(fitted.model, moments, task),
        fitted.training,
        recipe,
        held_out=held_out and HeldOut(np.flatnonzero(problem.labelled)[held_out.rows], held_out.outputs),
    )


def held_out_target_answers(fitted: Fitted, problem: Problem) -> np.ndarray:
    """The out-of-fold answers of a `fit_labelled` for the labelled target rows, or NaN."""
    labelled_target_rows = np.flatnonzero(problem.labelled & problem.in_target)
    answers = np.full((len(labelled_target_rows), problem.target.outputs), np.nan)
    if fitted.held_out is not None:
        _, places, found = np.intersect1d(labelled_target_rows, fitted.held_out.rows, return_indices=True)
        answers[places] = answers_of(fitted.held_out.outputs[found])
    elif len(labelled_target_rows) and isinstance(
        problem.target, Values
    ):  # the model's linear part speaks for it
        moved = cast(ByDomain, fitted.model).moments.moved(problem)
        return cross_validated(
            problem.y[labelled_target_rows], functools.partial(_by_ridge, moved, labelled_target_rows)
        )
    return answers


def _by_ridge(problem: Problem, labelled_target_rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    anchored = np.isin(np.arange(len(problem.x)), labelled_target_rows[kept])
    tasks, task = as_tasks(dataclasses.replace(problem, anchored=anchored if kept.any() else None))
    return outputs_of(
        fit_linear(tasks), problem.x[labelled_target_rows], task[problem.group[labelled_target_rows]]
    )


@dataclasses.dataclass(frozen=True)
class Unadapted:
    settings: AdaptationSettings

    abilities: ClassVar[Abilities] = Abilities(mixed_units=True, anchors=True, label_scale=True)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return set()  # the adapter's batch size and learning rate are for SGD

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        return fit_labelled(self.settings, problem, Moments.unchanged(problem), trainer, "unadapted")


class Standardised(Unadapted):
    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        if trainer.tuning is not None:
            raise InputError("method='standardised' cannot fine-tune a backbone; 'centred' can")
        return fit_labelled(self.settings, problem, Moments.standardising(problem), trainer, "standardised")


class Reweighted(Unadapted):
    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        weighted = dataclasses.replace(problem, weight=importance_weights(problem))
        return fit_labelled(self.settings, weighted, Moments.unchanged(problem), trainer, "weighted")
