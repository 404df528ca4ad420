"""The source-only network, trained with an `Alignment`: CORAL, DAN, CDAN, MCC, or a researcher's own."""

import dataclasses

import numpy as np

from hgnn_jax.adaptation.alignment import AlignedObjective, Alignment, DomainBatch
from hgnn_jax.methods.adaptation.adversarial import Adversarial, fit_bottleneck
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.training.job import Job, initial_params


@dataclasses.dataclass(frozen=True)
class Aligned:
    settings: AdaptationSettings
    alignment: Alignment

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        return self._base().used_settings(problem, trainer) | {"alignment_weight"}

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        return fit_bottleneck(self.job(problem), problem, trainer, self.settings.method)

    def job(self, problem: Problem) -> Job:
        settings, job = self.settings, self._base().job(problem)
        weight = self.alignment.weight if settings.alignment_weight is None else settings.alignment_weight
        rows, widths = settings.batch_size, (settings.bottleneck, problem.target.outputs)
        features, logits = (np.zeros((rows, width), np.float32) for width in widths)
        example = DomainBatch(features, logits, np.ones(rows, bool))  # type: ignore[arg-type]
        own = initial_params(self.alignment, settings.seed, example, example, np.float32(0))
        return job._replace(
            objective=AlignedObjective(self._base().objective(problem), self.alignment, weight),
            params=job.params | ({"alignment": own} if own else {}),
            name="aligned",
        )

    def _base(self) -> Adversarial:
        return Adversarial(self.settings, "source_only")
