"""`table`: each member is fitted fold by fold, and weighed by what it said of rows it had not seen."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.methods.base import Abilities, Diagnostics, Fitted, HeldOut
from hgnn_jax.methods.multitask.table import trees
from hgnn_jax.methods.multitask.table.bagging import Bagging, resolve
from hgnn_jax.methods.multitask.table.blending import LabelBlend, weigh
from hgnn_jax.methods.multitask.table.coding import Recoding, folded
from hgnn_jax.methods.multitask.table.data import FoldedData, Member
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
    members = {"linear": fit_mixed(data)}
    if data.width <= trees.MOST_BOOSTED_CLASSES:
        members["boosted trees"] = trees.fit_boosted(data)
    return members | {"extra trees": trees.fit_randomised(data)}


def blended(data: FoldedData, members: Mapping[str, Member], recoding: Recoding) -> Fitted:
    """The blend of the members. The first always stays, since the model's features are its."""
    weights, bias = weigh(data, list(members.values()))
    held_out = np.einsum("ml,mnlk->nlk", weights, np.stack([m.held_out for m in members.values()])) + bias
    group = data.group[data.validation_rows]
    outputs = recoding.shift[group] + recoding.scale[group] * held_out.reshape(len(group), -1)
    kept = [i for i, own in enumerate(weights) if i == 0 or own.any()]
    models = [member.model for member in members.values()]
    model = LabelBlend(
        tuple(models[i] for i in kept),
        np.repeat(weights[kept], data.width, axis=1).astype(np.float32),
        bias.ravel().astype(np.float32),
        *recoding,
    )
    shares = weights.sum(1) / (weights.sum() or 1)
    recipe = {"shares": dict(zip(members, shares.round(3).tolist(), strict=True))}
    return Fitted(model, None, recipe, held_out=HeldOut(data.validation_rows, outputs))


@dataclasses.dataclass(frozen=True)
class TableBlend:
    settings: MultiTaskSettings

    abilities: ClassVar[Abilities] = Abilities(
        weights=True, several_labels=True, mixed_units=True, label_scale=True
    )

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return {"batch_size", "learning_rate", "dropout", "hidden"}

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        if trainer.tuning is not None:
            raise InputError("augment='table' cannot fine-tune a backbone")

        if needed := unmet_requirement(problem):
            raise InputError(f"augment='table' needs {needed}")
        data, recoding = folded(problem, self.settings.seed)
        recipe = resolve(self.settings, data)
        bagged = Bagging(data, recipe).fit(problem, trainer)
        fitted = blended(data, {"networks": bagged.member, **other_members(data)}, recoding)
        return dataclasses.replace(
            fitted,
            training=bagged.training,
            recipe=vars(recipe) | fitted.recipe | {"augment": "table", "sharing": "embedding"},
            diagnostics=Diagnostics(task_attention=bagged.task_attention),
        )
