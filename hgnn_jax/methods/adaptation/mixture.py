"""`auto` for tables and for numbers: our strongest model without adaptation, mixed with adapted ones.

Each adapted member's share is what the evidence for it has earned, and is often none. In neither paper.
"""

import dataclasses
from typing import NamedTuple, cast

import numpy as np

from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.methods.adaptation.multitask_adapters import (
    ByDomain,
    Unadapted,
    fit_labelled,
    held_out_target_answers,
)
from hgnn_jax.methods.adaptation.rada_pseudo import RadaPseudo
from hgnn_jax.methods.adaptation.shift import calibration, shares
from hgnn_jax.methods.adaptation.shift.moments import Evidence, Moments
from hgnn_jax.methods.adaptation.shift.projection import Projection
from hgnn_jax.methods.adaptation.shift.selection import pseudo_label_trust
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.models import Blend, Mixture, outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.trainer import Trainer

_PSEUDO_STANDARDISED_ABOVE = 0.4  # the standardised model's share
_TINY = 1e-12


class _Member(NamedTuple):
    fitted: Fitted
    answers: np.ndarray  # for the target's rows
    held_out: np.ndarray  # [labelled target rows, width], as from `held_out_target_answers`

    @classmethod
    def of(cls, fitted: Fitted, problem: Problem, held_out: np.ndarray | None = None) -> "_Member":
        target = problem.take(problem.in_target)
        answers = problem.target.link(outputs_of(fitted.model, target.x, target.group), target.group)
        return cls(
            fitted, answers, held_out_target_answers(fitted, problem) if held_out is None else held_out
        )


@dataclasses.dataclass(frozen=True)
class AdaptationMixture:
    settings: AdaptationSettings

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        base = Unadapted(self.settings).fit(problem, trainer)
        problem, trainer = base.reencoded(problem), trainer.for_candidates()  # only `base` is fine-tuned
        moments, members = Moments.standardising(problem), {"source_only": _Member.of(base, problem)}
        evidence, share_of = Evidence.of(problem, moments.moved(problem)), {"source_only": 1.0}
        if problem.anchored is not None or evidence.share() >= shares.LEAST:
            members["standardised"] = _Member.of(self._standardised(base, moments, problem, trainer), problem)
            share_of = shares.with_member(share_of, "standardised", evidence.share())
        if isinstance(problem.target, Classes):
            moments = moments if evidence.share() > _PSEUDO_STANDARDISED_ABOVE else Moments.unchanged(problem)
            members["rada_pseudo"], projection = self._pseudo(moments, problem, trainer)
            predicted = {
                name: own.answers[projection.target_sample].argmax(1) for name, own in members.items()
            }
            trust = pseudo_label_trust(projection)
            share_of = shares.with_member(share_of, "rada_pseudo", shares.of_pseudo_labels(trust))
            share_of = shares.by_neighbours(share_of, predicted, projection.target.graph, trust)
        return _mixed(members, share_of, evidence, problem)

    def _standardised(self, base: Fitted, moments: Moments, problem: Problem, trainer: Trainer) -> Fitted:
        if problem.groups > 2 or problem.anchored is not None:
            return fit_labelled(self.settings, problem, moments, trainer, "standardised")
        # A single source stays as it is, so the same model serves.
        model = dataclasses.replace(cast(ByDomain, base.model), moments=moments)
        return dataclasses.replace(base, model=model)

    def _pseudo(self, moments: Moments, problem: Problem, trainer: Trainer) -> tuple[_Member, Projection]:
        moved = moments.moved(problem)
        projection = RadaPseudo(self.settings).project(moved)
        fitted = RadaPseudo(self.settings, projection).uncalibrated(moved, trainer.under("mixture"))
        model = ByDomain(fitted.model, moments, np.arange(problem.groups, dtype=np.int32))
        guessed = np.full((problem.in_target.sum(), problem.target.outputs), np.nan)
        guessed[projection.target_sample[projection.labelled_target_rows]] = np.eye(guessed.shape[1])[
            projection.held_out_guesses
        ]
        held_out = guessed[problem.labelled[problem.in_target]]
        return _Member.of(dataclasses.replace(fitted, model=model), problem, held_out), projection


def _reason(share_of: shares.Shares, evidence: Evidence, label_count: int) -> str:
    mixed = ", ".join(f"{name} {share:.0%}" for name, share in share_of.items() if share)
    reason = (
        f"Chose {mixed}: target rows are {evidence.before:.1f} times as far from the source's as those are "
        f"from each other, and {evidence.after:.1f} times once each domain is standardised."
    )
    if evidence.trial is not None:
        reason += f" Predicting each source from the others went best with {evidence.trial:.0%} standardised."
    if "rada_pseudo" in share_of:
        reason += " The share of rada_pseudo grows with how far classes follow neighbouring rows."
    return reason + (
        f" {label_count:,} cross-validated target labels corrected the shares." if label_count else ""
    )


def _method_name(share_of: shares.Shares) -> str:
    """`mixture`, unless one method has it all. The member without adaptation is `unadapted`."""
    first, *others = (name for name, share in share_of.items() if share)
    return "mixture" if others else "unadapted" if first == "source_only" else first


def _mixed(
    members: dict[str, _Member], share_of: shares.Shares, evidence: Evidence, problem: Problem
) -> Fitted:
    target, held_out = problem.target, np.stack([member.held_out for member in members.values()])
    is_held_out = ~np.isnan(held_out).any((0, 2))
    held_out, labels = held_out[:, is_held_out], problem.y[problem.labelled & problem.in_target][is_held_out]
    truth = np.eye(target.outputs)[labels] if isinstance(target, Classes) else labels[:, None]
    share_of = shares.pruned(shares.by_target_labels(share_of, held_out, truth) if len(labels) else share_of)

    scores = {name: {"share": share} for name, share in share_of.items()}
    if len(labels):
        unit = target.spread[-1] if isinstance(target, Values) else 1
        for name, own in zip(members, held_out, strict=True):
            scores[name]["cross-validated error"] = float(unit * np.sqrt(((own - truth) ** 2).sum(1).mean()))
    largest = max(share_of, key=share_of.__getitem__)
    choice = {"method": largest, "reason": _reason(share_of, evidence, len(labels)), "scores": scores}

    # The most adapted member's features and weights are the ones shown.
    first = "rada_pseudo" if "rada_pseudo" in members else [name for name in members if share_of[name]][-1]
    kept = [first] + [name for name in members if name != first and share_of[name]]
    models, weights = tuple(members[name].fitted.model for name in kept), [share_of[name] for name in kept]
    fitted = Fitted(
        (Mixture if isinstance(target, Classes) else Blend)(models, np.array(weights, np.float32)),
        members.get("rada_pseudo", members["source_only"]).fitted.training,
        {"choice": choice}
        | members[first].fitted.recipe
        | {"method": _method_name(share_of), "shares": share_of, "baseline": "unadapted"},
        source_only=members["source_only"].fitted,
        candidates={name: member.answers for name, member in members.items()},
    )
    if not isinstance(target, Classes):
        return fitted
    logits, held_logits = (
        np.log(np.tensordot(list(share_of.values()), answers, 1) + _TINY)
        for answers in (np.stack([member.answers for member in members.values()]), held_out)
    )
    distance_ratio = evidence.before * (evidence.after / evidence.before) ** evidence.share()
    by_source = "shares_for_a_new_task" in members["source_only"].fitted.recipe
    return calibration.with_temperature(
        fitted, logits, calibration.temperature_at(distance_ratio, held_logits, labels, by_source)
    )
