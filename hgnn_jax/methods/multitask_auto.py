"""`augment="auto"`: our best multi-task method, unless the user has named a part of the paper's."""

import dataclasses
from typing import get_args

from hgnn_jax.core.choices import PaperSharing
from hgnn_jax.encoders.targets import Classes, Target
from hgnn_jax.methods.base import Fitted, Method
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.prototypes import WithPrototypes
from hgnn_jax.methods.ridge import WithRidge
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.shared_network import SharedNetwork
from hgnn_jax.methods.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class MultiTaskAuto:
    settings: MultiTaskSettings

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        return self.choose(problem.target).fit(problem, trainer)

    def choose(self, target: Target) -> Method:
        if self.settings.sharing in get_args(PaperSharing) or self.settings.recipe == "paper":
            return SharedNetwork(self.settings, "hgnn")
        return WithPrototypes(self.settings) if isinstance(target, Classes) else WithRidge(self.settings)
