"""`table`: each member is fitted fold by fold, and weighed by what it said of rows it had not seen."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Self, TypeAlias, cast

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.threads import Submit, side_thread
from hgnn_jax.methods.base import Abilities, Diagnostics, Fitted, HeldOut
from hgnn_jax.methods.folds import Folds, Way
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table import trees
from hgnn_jax.methods.multitask.table.bagging import Bagged, Bagging, resolve
from hgnn_jax.methods.multitask.table.blending import LabelBlend, Weights, weigh
from hgnn_jax.methods.multitask.table.coding import Recoding, folded
from hgnn_jax.methods.multitask.table.data import FOLDS, FoldedData, Member
from hgnn_jax.methods.multitask.table.later import Later, later_members, weigh_later
from hgnn_jax.methods.multitask.table.many_tasks import MemberInputs, has_many_tasks
from hgnn_jax.methods.multitask.table.mixed import fit_mixed
from hgnn_jax.methods.multitask.table.new_task import ForNewTask, pooled_rows, weigh_pooled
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


_FitMember: TypeAlias = Callable[[FoldedData], Member]


def other_members(data: FoldedData) -> dict[str, _FitMember]:
    """How to fit the blend's members other than the networks, by name."""
    boosted = {"boosted trees": trees.fit_boosted} if data.width <= trees.MOST_BOOSTED_CLASSES else {}
    return {"linear": fit_mixed, **boosted, "extra trees": trees.fit_randomised}


def _trees_alone(data: FoldedData) -> dict[str, _FitMember]:
    return {"trees": trees.fit_boosted if data.width <= trees.MOST_BOOSTED_CLASSES else trees.fit_randomised}


def _started(
    data: FoldedData, fits: Mapping[str, _FitMember], submit: Submit
) -> Callable[[], dict[str, Member]]:
    """Starts the fits. The function that this returns finishes them, from the last one back."""
    results = {name: submit(functools.partial(fit, data)) for name, fit in fits.items()}

    def finish() -> dict[str, Member]:
        found = {name: results[name]() for name in reversed(results)}
        return {name: found[name] for name in results}

    return finish


class _Blended(NamedTuple):
    model: LabelBlend
    shares: dict[str, float]  # by member
    held_out: HeldOut

    @classmethod
    def of(
        cls,
        data: FoldedData,
        members: Mapping[str, Member],
        weights: Weights,
        recoding: Recoding,
        *added: Model,
    ) -> Self:
        """The blend of the members, plus any models that are `added` to it."""
        factors = np.vstack([weights.shares, np.ones((len(added), data.labels))])
        model = LabelBlend(
            (*(member.model for member in members.values()), *added),
            np.repeat(factors, data.width, axis=1).astype(np.float32),
            weights.bias.ravel().astype(np.float32),
            *recoding,
        )
        group = data.group[data.validation_rows]
        outputs = recoding.shift[group] + recoding.scale[group] * weights.held_out.reshape(len(group), -1)
        shares = (weights.shares.sum(1) / (weights.shares.sum() or 1)).round(3).tolist()
        by_name = dict(zip(members, shares, strict=True))
        return cls(model.without_idle_members(), by_name, HeldOut(data.validation_rows, outputs))


def _has_periods(problem: Problem) -> bool:
    """Whether the rows have a time, with enough distinct values for the forward folds."""
    if problem.time_column is None or problem.folds.time is None:
        return False
    varies = bool(np.ptp(problem.x[:, problem.time_column]))  # the scaling may have bounded it to one value
    return varies and pd.Series(problem.folds.time).nunique() >= FOLDS


@dataclasses.dataclass(frozen=True)
class TableBlend:
    """A blend for each question that the model may be asked, chosen on folds that ask the same."""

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
        by_task, are_many = problem.folds.for_new_task(problem.group), has_many_tasks(problem.group)
        # With many tasks the usual folds hold out whole ones anyway, so trees only measure those errors.
        is_pooled = by_task.way == "tasks" and not (are_many and self.settings.calibration == "none")
        # On so few rows no member keeps a second core busy, so the others are fitted beside the networks.
        with side_thread(len(problem.x) <= trees.MANY_ROWS) as submit:
            finish_usual = self._usual_blend(problem, trainer, submit)
            finish_pooled = is_pooled and self._pooled_blend(problem, by_task, are_many, submit)
            usual, bagged = finish_usual()
            later = self._blend_for_later(problem, trainer) if _has_periods(problem) else None
            pooled = finish_pooled() if finish_pooled else None
        model: Model = usual.model
        recipe = vars(bagged.settings) | {"augment": "table", "sharing": "embedding", "shares": usual.shares}
        by_way: dict[Way, HeldOut] = {problem.folds.within_time().actual_way: usual.held_out}
        if pooled:
            by_way["tasks"] = pooled.held_out
        if pooled and not are_many:
            width = problem.target.outputs // len(problem.target.columns())
            model = ForNewTask.of(model, pooled.model, problem.groups, width)
            recipe["shares_for_a_new_task"] = pooled.shares
        held_out = usual.held_out
        if later:
            model = Later.of(model, later.model, problem, cast(int, problem.time_column))
            recipe["shares_for_later_rows"] = later.shares
            by_way["time"] = later.held_out
            # Numbers keep the other rows, or a drift in the labels would pass for the bias of their scale.
            if problem.folds.are_forward and problem.target.columns()[0].kind == "classification":
                held_out = later.held_out
        diagnostics = Diagnostics(task_attention=None if are_many else bagged.task_attention)
        return Fitted(model, bagged.training, recipe, diagnostics, held_out, by_way)

    def _folded(self, problem: Problem, folds: Folds) -> tuple[FoldedData, Recoding]:
        return folded(dataclasses.replace(problem, folds=folds), self.settings.seed)

    def _networks(self, data: FoldedData, problem: Problem, trainer: Trainer) -> Bagged:
        return Bagging(data, resolve(self.settings, data), trainer.resumes_older_fit).fit(problem, trainer)

    def _usual_blend(
        self, problem: Problem, trainer: Trainer, submit: Submit
    ) -> Callable[[], tuple[_Blended, Bagged]]:
        """Starts the blend. The function that this returns trains the networks, and finishes it."""
        data, recoding = self._folded(problem, problem.folds.within_time())
        inputs = MemberInputs.of(data)
        others = _started(inputs.data, other_members(data), submit)

        def finish() -> tuple[_Blended, Bagged]:
            bagged = self._networks(inputs.data, problem, trainer)
            members = inputs.for_all_tasks({"networks": bagged.member, **others()})
            return _Blended.of(data, members, weigh(data, list(members.values())), recoding), bagged

        return finish

    def _pooled_blend(
        self, problem: Problem, by_task: Folds, has_only_trees: bool, submit: Submit
    ) -> Callable[[], _Blended]:
        """Starts a blend that is told no task. Networks would double its cost, and gained nothing in it."""
        data, recoding = self._folded(problem, by_task)
        (data, rows), for_new_task = pooled_rows(data), Recoding(recoding.shift[-1:], recoding.scale[-1:])
        started = _started(data, _trees_alone(data) if has_only_trees else other_members(data), submit)

        def finish() -> _Blended:
            members = started()
            blended = _Blended.of(data, members, weigh_pooled(data, list(members.values())), for_new_task)
            return blended._replace(held_out=blended.held_out._replace(rows=rows[blended.held_out.rows]))

        return finish

    def _blend_for_later(self, problem: Problem, trainer: Trainer) -> _Blended:
        data, recoding = self._folded(problem, problem.folds.by_time())
        inputs, column = MemberInputs.of(data), cast(int, problem.time_column)
        members = inputs.for_all_tasks(
            later_members(inputs.data, column, lambda own: self._networks(own, problem, trainer).member)
        )
        weights, trends = weigh_later(data, column, members)
        return _Blended.of(data, members, weights, recoding, trends)
