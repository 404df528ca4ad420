"""`method="auto"`: fits three candidates, and picks one without target labels. In neither paper."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from hgnn_jax.methods import selection
from hgnn_jax.methods.adversarial import Adversarial
from hgnn_jax.methods.base import Fitted, Method
from hgnn_jax.methods.centred import Centring, centre
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.projection import Projection
from hgnn_jax.methods.rada_pseudo import RadaPseudo
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class AdaptationAuto:
    settings: AdaptationSettings

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        projection = RadaPseudo(self.settings).project(problem)
        methods: dict[str, Method] = {
            "source_only": Adversarial(self.settings, "source_only"),  # first: the one to fall back on
            "rada_pseudo": RadaPseudo(self.settings, projection),
            "centred": Centring(self.settings),
        }
        frozen = trainer.for_candidates()
        fits = {name: methods[name].fit(problem, frozen) for name in ("source_only", "rada_pseudo")}
        fits["centred"] = centre(fits["source_only"], problem)  # the same network, so no third training

        target = problem.take(problem.in_target)
        answers = {
            name: problem.target.link(outputs_of(fit.model, target.x, target.group), target.group)
            for name, fit in fits.items()
        }
        choice = _choose({name: values.argmax(1) for name, values in answers.items()}, projection)
        if trainer.tuning is None:
            chosen = dataclasses.replace(fits[choice.method], source_only=fits["source_only"])
        else:  # only the winner is worth fine-tuning
            chosen = methods[choice.method].fit(problem, trainer)
        recipe = {"choice": choice._asdict()} | chosen.recipe
        return dataclasses.replace(chosen, recipe=recipe, candidates=answers)


def _choose(predicted: Mapping[str, np.ndarray], projection: Projection) -> selection.Choice:
    """`predicted` holds each candidate's classes for all of the target's rows."""
    trust = selection.pseudo_label_trust(projection.source, projection.source_labels)
    trusts = {"rada_pseudo": trust, "centred": trust._replace(loss=0.0)}  # centring uses no pseudo-labels
    sampled = {name: classes[projection.target_sample] for name, classes in predicted.items()}
    return selection.choose(sampled, projection.target, trusts)
