"""`table`: each member is fitted fold by fold, and weighed by what it said of rows it had not seen."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, cast

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.methods.base import Abilities, Diagnostics, Fitted, HeldOut
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table import trees
from hgnn_jax.methods.multitask.table.bagging import Bagged, Bagging, resolve
from hgnn_jax.methods.multitask.table.blending import LabelBlend, Weights, weigh
from hgnn_jax.methods.multitask.table.coding import Recoding, folded
from hgnn_jax.methods.multitask.table.data import FOLDS, FoldedData, Member
from hgnn_jax.methods.multitask.table.later import Later, later_members, weigh_later
from hgnn_jax.methods.multitask.table.many_tasks import MemberInputs, has_many_tasks
from hgnn_jax.methods.multitask.table.new_task import NewTask, without_task_columns
from hgnn_jax.methods.multitask.table.mixed import fit_mixed
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer

_FEWEST_ROWS = 20  # four to a fold
_MOST_ANSWERS = 50_000_000  # rows times outputs, which are held as dense floats


def unmet_requirement(problem: Problem) -> str | None:
    """What this method needs and the problem lacks, if anything."""
    if len(problem.x) < _FEWEST_ROWS:
        return f"at least {_FEWEST_ROWS} rows, to hold some out"
    if len(problem.x) * problem.target.outputs > _MOST_ANSWERS:
        return f"rows times classes and labels of at most {_MOST_ANSWERS:,}"
    return None


def other_members(data: FoldedData) -> dict[str, Member]:
    """The blend's members other than the networks, by name."""
    members = {"linear": fit_mixed(without_task_columns(data))}
    if data.width <= trees.MOST_BOOSTED_CLASSES:
        members["boosted trees"] = trees.fit_boosted(data)
    return members | {"extra trees": trees.fit_randomised(data)}


def blended(
    data: FoldedData, members: Mapping[str, Member], weights: Weights, recoding: Recoding, *added: Model
) -> Fitted:
    """The blend of the members, plus any `added`. The first always stays, since the features are its."""
    group = data.group[data.validation_rows]
    outputs = recoding.shift[group] + recoding.scale[group] * weights.held_out.reshape(len(group), -1)
    kept = [i for i, own in enumerate(weights.shares) if i == 0 or own.any()]
    models = [member.model for member in members.values()]
    factors = np.vstack([weights.shares[kept], np.ones((len(added), data.labels))])
    model = LabelBlend(
        (*(models[i] for i in kept), *added),
        np.repeat(factors, data.width, axis=1).astype(np.float32),
        weights.bias.ravel().astype(np.float32),
        *recoding,
    )
    shares = weights.shares.sum(1) / (weights.shares.sum() or 1)
    recipe = {"shares": dict(zip(members, shares.round(3).tolist(), strict=True))}
    return Fitted(model, None, recipe, held_out=HeldOut(data.validation_rows, outputs))


def _can_look_ahead(problem: Problem) -> bool:
    if problem.time_column is None or problem.folds.time is None:
        return False
    return bool(problem.folds.by_time().deal(FOLDS, problem.group).max() == FOLDS - 1) and (
        problem.folds.by_time().are_forward and np.ptp(problem.x[:, problem.time_column]) > 0
    )


@dataclasses.dataclass(frozen=True)
class TableBlend:
    """A blend for each question that the model may be asked, each chosen on folds that ask the same."""

    settings: MultiTaskSettings

    abilities: ClassVar[Abilities] = Abilities(
        weights=True, several_labels=True, mixed_units=True, label_scale=True, many_tasks=True
    )

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return {"batch_size", "learning_rate", "dropout", "hidden"}

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        if trainer.tuning is not None:
            raise InputError("augment='table' cannot fine-tune a backbone")
        if needed := unmet_requirement(problem):
            raise InputError(f"augment='table' needs {needed}")
        fitted = self._blend(problem, problem.folds.within_time(), trainer)
        if _can_look_ahead(problem):
            fitted = self._with_later(fitted, problem, trainer)
        by_task = problem.folds.for_new_task(problem.group)
        # Among many small tasks, the usual folds hold out whole ones anyway.
        if (
            self.settings.unknown_task == "shared"
            and by_task.way == "tasks"
            and not has_many_tasks(problem.group)
        ):
            new = self._blend(problem, by_task, trainer)
            recipe = fitted.recipe | {"shares_for_a_new_task": new.recipe["shares"]}
            return dataclasses.replace(
                fitted, model=NewTask(fitted.model, new.model, problem.groups), recipe=recipe
            )
        return fitted

    def _networks(self, data: FoldedData, problem: Problem, trainer: Trainer) -> Bagged:
        return Bagging(without_task_columns(data), resolve(self.settings, data)).fit(problem, trainer)

    def _blend(self, problem: Problem, folds: Folds, trainer: Trainer) -> Fitted:
        data, recoding = folded(dataclasses.replace(problem, folds=folds), self.settings.seed)
        inputs = MemberInputs.of(data)
        bagged = self._networks(inputs.data, problem, trainer)
        members = inputs.for_all_tasks({"networks": bagged.member, **other_members(inputs.data)})
        fitted = blended(data, members, weigh(data, list(members.values())), recoding)
        names = {"augment": "table", "sharing": "embedding", "folds": folds.way}
        return dataclasses.replace(
            fitted,
            training=bagged.training,
            recipe=vars(resolve(self.settings, data)) | fitted.recipe | names,
            diagnostics=Diagnostics(task_attention=bagged.task_attention if inputs.merged is None else None),
        )

    def _with_later(self, within: Fitted, problem: Problem, trainer: Trainer) -> Fitted:
        data, recoding = folded(
            dataclasses.replace(problem, folds=problem.folds.by_time()), self.settings.seed
        )
        inputs, column = MemberInputs.of(data), cast(int, problem.time_column)
        members = inputs.for_all_tasks(
            later_members(inputs.data, column, lambda own: self._networks(own, problem, trainer).member)
        )
        weights, trends = weigh_later(data, column, members)
        later = blended(data, members, weights, recoding, trends)
        times = np.unique(data.x[:, column])
        last = times[-1] + np.diff(times).min() / 2  # between two steps, where rounding cannot matter
        # A drift in the labels must not pass for the bias of their scale, so numbers keep the other rows.
        is_forward = problem.folds.are_forward and data.width > 1
        return dataclasses.replace(
            within,
            model=Later(within.model, later.model, np.array(last, np.float32), column),
            recipe=within.recipe
            | {"shares_for_later_rows": later.recipe["shares"], "folds": problem.folds.way},
            held_out=later.held_out if is_forward else within.held_out,
        )
