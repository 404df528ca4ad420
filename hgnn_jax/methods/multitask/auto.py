"""`augment="auto"`: our best multi-task method for the data, unless the user has named a part of another."""

import dataclasses
from typing import get_args

from hgnn_jax.core.choices import PaperSharing
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import Abilities, Fitted, Method
from hgnn_jax.methods.multitask.each_label import fit_labels
from hgnn_jax.methods.multitask.prototypes import WithPrototypes
from hgnn_jax.methods.multitask.ridge import WithRidge
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.multitask.table.method import TableBlend, unmet_requirement
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class MultiTaskAuto:
    settings: MultiTaskSettings

    @property
    def abilities(self) -> Abilities:
        return Abilities(weights=True, several_labels=True, mixed_units=self.settings.leaves_network_open())

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        return fit_labels(self.choose(problem), problem, trainer)

    def choose(self, problem: Problem) -> Method:
        if self.settings.sharing in get_args(PaperSharing) or self.settings.recipe == "paper":
            return SharedNetwork(self.settings, "hgnn")
        if (
            self.settings.leaves_network_open()
            and not problem.are_features
            and not unmet_requirement(problem)
        ):
            return TableBlend(self.settings)
        classifies = isinstance(problem.target.columns()[0], Classes)
        return WithPrototypes(self.settings) if classifies else WithRidge(self.settings)
