"""`method="auto"`: for classes of features, one of three candidates; else a mixture. In neither paper."""

import dataclasses
from typing import ClassVar

import numpy as np

from hgnn_jax.core.notes import log
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.adaptation.adversarial import Adversarial
from hgnn_jax.methods.adaptation.centred import Centring, centre
from hgnn_jax.methods.adaptation.mixture import AdaptationMixture
from hgnn_jax.methods.adaptation.rada_pseudo import RadaPseudo, calibrated
from hgnn_jax.methods.adaptation.shift import selection
from hgnn_jax.methods.adaptation.target_labels import joined
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.class_names import with_names
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer


def _answers(fits: dict[str, Fitted], rows: Problem) -> dict[str, np.ndarray]:
    return {
        name: rows.target.link(outputs_of(fit.model, rows.x, rows.group), rows.group)
        for name, fit in fits.items()
    }


@dataclasses.dataclass(frozen=True)
class AdaptationAuto:
    settings: AdaptationSettings

    abilities: ClassVar[Abilities] = Abilities(
        mixed_units=True, anchors=True, label_scale=True, class_names=True
    )

    def used_settings(self, problem: Problem, trainer: Trainer) -> set[str]:
        if trainer.starts_from_scratch:
            return self._adversarial(problem).used_settings(problem, trainer)
        has_classes = isinstance(problem.target, Classes)
        return RadaPseudo(self.settings).used_settings(problem, trainer) if has_classes else set()

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        if trainer.starts_from_scratch:  # the other ways, and the choice among them, need good features first
            method = self._adversarial(problem)
            log.warning("because the encoder is not trained yet, auto fits method=%r", method.adversary)
            return method.fit(joined(problem), trainer)
        if problem.are_features and isinstance(problem.target, Classes):
            return self._chosen(problem, trainer)
        return AdaptationMixture(self.settings).fit(problem, trainer)

    def _adversarial(self, problem: Problem) -> Adversarial:
        return Adversarial(self.settings, "rada" if isinstance(problem.target, Classes) else "dann")

    def _chosen(self, problem: Problem, trainer: Trainer) -> Fitted:
        projection = RadaPseudo(self.settings).project(problem)
        ways = {
            "source_only": self._source_only,  # first: the one to fall back on
            "rada_pseudo": RadaPseudo(self.settings, projection).uncalibrated,
            "centred": Centring(self.settings).fit,
        }
        frozen = trainer.for_candidates()
        fits = {name: ways[name](problem, frozen) for name in ("source_only", "rada_pseudo")}
        if problem.anchored is None:  # the same network, so no third training
            fits["centred"] = centre(fits["source_only"], problem)
        else:
            fits["centred"] = ways["centred"](problem, frozen)

        target = problem.take(problem.in_target)
        named = {name: with_names(fit, problem, problem.labelled) for name, fit in fits.items()}
        answers = _answers(named, target)
        # Names would hide how much better one candidate fits the target's clusters than another.
        unnamed = answers if problem.class_embeddings is None else _answers(fits, target)
        right, trust = selection.held_out_right(projection), selection.pseudo_label_trust(projection)
        trusts = {"rada_pseudo": trust, "centred": trust._replace(loss=0.0)}  # centring uses no pseudo-labels
        predicted = {name: own[projection.target_sample].argmax(1) for name, own in unnamed.items()}
        choice = selection.choose(predicted, projection.target.graph, trusts, right)
        if trainer.tuning is None:
            chosen = dataclasses.replace(named[choice.method], source_only=fits["source_only"])
        else:  # only the winner is worth fine-tuning
            chosen = with_names(ways[choice.method](problem, trainer), problem, problem.labelled)
        chosen = calibrated(chosen, problem, projection, trust, right[choice.method])
        recipe = {"choice": choice._asdict()} | chosen.recipe
        return dataclasses.replace(chosen, recipe=recipe, candidates=answers)

    def _source_only(self, problem: Problem, trainer: Trainer) -> Fitted:
        return Adversarial(self.settings, "source_only").fit(joined(problem), trainer)
