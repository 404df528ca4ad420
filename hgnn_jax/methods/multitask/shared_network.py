"""DMTL, DMTRL, TNRMTL and our offset head, with or without HGNN: a shared layer and a head for each task."""

import dataclasses
from typing import ClassVar

import numpy as np

from hgnn_jax.core.choices import PaperAugment
from hgnn_jax.core.collectives import AXIS
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.objective import Weighted
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.multitask.recipes import Recipe, resolve
from hgnn_jax.methods.multitask.task_heads import fold
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.multitask.heads import Head
from hgnn_jax.multitask.hgnn import HGNN
from hgnn_jax.multitask.network import MultiTaskNetwork
from hgnn_jax.multitask.objective import MultiTaskObjective
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.job import Job, initial_params
from hgnn_jax.training.optimisers import Optimiser

MAX_CLASS_NODES = 10_000  # tasks times classes: attention among them is quadratic
MAX_WEIGHTS = 400_000_000  # 6.4 GB with their gradients and Adam's moments


@dataclasses.dataclass(frozen=True)
class SharedNetwork:
    settings: MultiTaskSettings
    embeddings: PaperAugment = "none"
    fixed_recipe: Recipe | None = None  # None: worked out from whichever problem is fitted

    abilities: ClassVar[Abilities] = Abilities(weights=True)

    def fit(self, problem: Problem, trainer: Trainer, name: str = "training") -> Fitted:
        training = trainer.run(self.job(problem)._replace(name=name), problem)
        model, diagnostics = fold(self.network(problem), training.params, training.problem)
        recipe = vars(self.recipe(problem)) | {"augment": self.embeddings}
        return Fitted(model, training, recipe, diagnostics)

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        used = {"sharing", "recipe", "batch_size", "learning_rate", "l2", "dropout", "optimizer", "hidden"}
        used |= {"form"} if self.settings.sharing in ("dmtrl", "tnrmtl") else set()
        used |= {"graph_layers", "pooling"} if self.embeddings != "none" else set()
        used |= {"task_size"} if self.embeddings in ("hgnn", "task") else set()
        has_classes = problem.target.columns()[0].kind == "classification"
        return used | ({"class_size"} if has_classes and self.embeddings in ("hgnn", "class") else set())

    def recipe(self, problem: Problem) -> Recipe:
        return self.fixed_recipe or resolve(self.settings, problem, with_hgnn=self.embeddings != "none")

    def with_recipe_of(self, problem: Problem) -> "SharedNetwork":
        """A copy that keeps this problem's recipe, also when it is fitted on a part of the rows."""
        return dataclasses.replace(self, fixed_recipe=self.recipe(problem))

    def network(self, problem: Problem) -> MultiTaskNetwork:
        recipe, hgnn = self.recipe(problem), None
        if self.embeddings != "none":
            hgnn = HGNN(
                problem.target.outputs if isinstance(problem.target, Classes) else None,
                task_size=0 if self.embeddings == "class" else self.settings.task_size,
                class_size=0 if self.embeddings == "task" else self.settings.class_size,
                layers=recipe.graph_layers,
                pooling=self.settings.pooling,
                axis_name=AXIS,
            )
        form = self.settings.form
        head = Head(problem.groups, problem.target.outputs, recipe.sharing, form, recipe.offset_scale)
        return MultiTaskNetwork(head, hgnn, recipe.hidden)

    def check_size(self, problem: Problem, other_weights: int = 0) -> None:
        """Refuses a model that would not fit in memory. `other_weights` are those of what joins it."""
        hgnn, tasks, columns = self.network(problem).hgnn, problem.groups, problem.columns
        if hgnn and hgnn.classes and hgnn.class_size and tasks * hgnn.classes > MAX_CLASS_NODES:
            raise InputError(
                f"{tasks} tasks of {hgnn.classes} classes exceed HGNN's limit of {MAX_CLASS_NODES:,} class "
                "embeddings; set augment to 'auto', 'task' or 'none'"
            )
        graph_inputs = hgnn.layers * tasks * columns if hgnn else 0
        head_outputs = tasks * problem.target.outputs
        weights = self.recipe(problem).hidden * (columns + graph_inputs + head_outputs) + other_weights
        if weights > MAX_WEIGHTS:
            raise InputError(
                f"{tasks} tasks of {columns:,} columns need {weights:,} weights, over the limit of "
                f"{MAX_WEIGHTS:,}; set augment to 'none', or lower `hidden`"
            )

    def job(self, problem: Problem) -> Job:
        self.check_size(problem)
        recipe, network, seed = self.recipe(problem), self.network(problem), self.settings.seed
        objective = MultiTaskObjective(
            network, recipe.l2, dropout=recipe.dropout, margin_weight=recipe.margin_weight, axis_name=AXIS
        )
        optimiser = Optimiser(
            self.settings.optimizer,
            recipe.learning_rate,
            recipe.decay,
            recipe.steps,
            epoch_steps=recipe.epoch_steps,
        )
        strata = problem.target.strata(problem.y) if recipe.by_class else None
        one_row_each = (
            np.zeros((problem.groups, 1, problem.columns), np.float32),
            np.zeros((problem.groups, 1), problem.y.dtype),
            np.ones((problem.groups, 1), bool),
        )
        sampler = Sampler(problem.group, recipe.batch_size, seed, strata)
        labels = None if problem.weight is None else Weighted(problem.y, problem.weight)
        return Job(objective, optimiser, sampler, initial_params(network, seed, *one_row_each), labels=labels)
