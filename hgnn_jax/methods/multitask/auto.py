"""`augment="auto"`: our best multi-task method for the data, unless a setting belongs to another."""

import dataclasses
from typing import get_args

from hgnn_jax.core.choices import PaperSharing
from hgnn_jax.core.notes import log
from hgnn_jax.core.settings import changed_settings
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.multitask.each_label import fit_labels
from hgnn_jax.methods.multitask.prototypes import WithPrototypes
from hgnn_jax.methods.multitask.ridge import WithRidge
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.multitask.table.method import TableBlend, unmet_requirement
from hgnn_jax.methods.multitask.temperature import CalibratedPrototypes
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer

_OF_THE_SHARED_NETWORK = {"sharing", "recipe", "optimizer", "l2"}  # settings that the table model lacks


@dataclasses.dataclass(frozen=True)
class MultiTaskAuto:
    settings: MultiTaskSettings

    @property
    def abilities(self) -> Abilities:
        is_free = not self._deciding_settings()
        return Abilities(
            weights=True,
            several_labels=True,
            mixed_units=is_free,
            label_scale=is_free,
            many_tasks=True,
            class_names=not self._wants_paper(),
        )

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return self._method(problem).used_settings(problem, trainer)

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        name, usual = self.choose(problem), MultiTaskAuto(MultiTaskSettings()).choose(problem)
        if name != usual:
            given = " and ".join(
                f"{each}={getattr(self.settings, each)!r}" for each in self._deciding_settings()
            )
            log.warning("because of %s, auto fits augment=%r and not %r", given, name, usual)
        return fit_labels(self._method(problem), problem, trainer)

    def choose(self, problem: Problem) -> str:
        """The name of the method."""
        if self._wants_paper():
            return "hgnn"
        if not (self._deciding_settings() or problem.are_features or unmet_requirement(problem)):
            return "table"
        return "prototype" if isinstance(problem.target.columns()[0], Classes) else "ridge"

    def _method(self, problem: Problem) -> SharedNetwork | TableBlend | WithPrototypes | WithRidge:
        name = self.choose(problem)
        if name == "hgnn":
            return SharedNetwork(self.settings, "hgnn")
        if name == "prototype":
            return CalibratedPrototypes(self.settings)
        return (TableBlend if name == "table" else WithRidge)(self.settings)

    def _wants_paper(self) -> bool:
        return self.settings.sharing in get_args(PaperSharing) or self.settings.recipe == "paper"

    def _deciding_settings(self) -> list[str]:
        return sorted(changed_settings(self.settings) & _OF_THE_SHARED_NETWORK)
