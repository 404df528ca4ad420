"""`auto` for tables and for numbers: our strongest model without adaptation, mixed with adapted ones.

Each adapted member's share is what the evidence for it has earned, and is often none. In neither paper.
"""

import dataclasses
from collections.abc import Mapping
from typing import cast

import numpy as np

from hgnn_jax.core.types import JsonObject
from hgnn_jax.encoders.targets import Classes, Values
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.models import Blend, Mixture, outputs_of
from hgnn_jax.methods.multitask_adapters import BASELINE, ByDomain, Unadapted, as_tasks, fit_labelled
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.rada_pseudo import RadaPseudo
from hgnn_jax.methods.ridge import fit_linear
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.shift import calibration
from hgnn_jax.methods.shift.anchors import corrected, cross_validated
from hgnn_jax.methods.shift.moments import Evidence, Moments
from hgnn_jax.methods.shift.selection import Trust, pseudo_label_trust
from hgnn_jax.methods.tables.folds import answers_of
from hgnn_jax.methods.trainer import Trainer

# Chosen on the development tables of docs/adaptation.md.
_MOST_PSEUDO_SHARE = 0.6
_PSEUDO_LOSSES = (1, 5)  # points lost on held-out source rows, between which its share falls to none
_PSEUDO_STANDARDISED_ABOVE = 0.4  # the standardised model's share
_LEAST_SHARE = 0.03  # below it, a member is not worth its size and its time
_TINY = 1e-12


def _pseudo_share(trust: Trust) -> float:
    return float(_MOST_PSEUDO_SHARE * trust.weight**2 * np.interp(trust.loss, _PSEUDO_LOSSES, [1, 0]))


def _held_out(fitted: Fitted, problem: Problem) -> np.ndarray:
    """The anchors' answers, by models that had not seen their labels; NaN for any that were not judged."""
    if fitted.held_out is None:
        return _by_stand_in(cast(ByDomain, fitted.model).moments.moved(problem))
    answers = np.full((len(problem.x), problem.target.outputs), np.nan)
    answers[fitted.held_out.rows] = answers_of(fitted.held_out.outputs)
    return answers[problem.labelled & problem.in_target]


def _by_stand_in(problem: Problem) -> np.ndarray:
    """Where the model has no held-out answers, its linear part speaks for it; for classes, nothing does."""
    anchors = np.flatnonzero(problem.labelled & problem.in_target)
    if isinstance(problem.target, Classes):
        return np.full((len(anchors), problem.target.outputs), np.nan)

    def predict(kept: np.ndarray) -> np.ndarray:
        anchored = np.isin(np.arange(len(problem.x)), anchors[kept])
        tasks, task = as_tasks(dataclasses.replace(problem, anchored=anchored if kept.any() else None))
        return outputs_of(fit_linear(tasks), problem.x[anchors], task[problem.group[anchors]])

    return cross_validated(problem.y[anchors], predict)


def _reason(shares: Mapping[str, float], evidence: Evidence, anchors: int) -> str:
    mixed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share)
    reason = (
        f"Chose {mixed}: target rows are {evidence.before:.1f} times as far from the source's as those are "
        f"from each other, and {evidence.after:.1f} times once each domain is standardised."
    )
    if evidence.trial is not None:
        reason += f" Predicting each source from the others went best with {evidence.trial:.0%} standardised."
    return reason + (f" {anchors:,} cross-validated target labels corrected the shares." if anchors else "")


@dataclasses.dataclass
class _Members:
    """By name, as they are fitted."""

    fits: dict[str, Fitted] = dataclasses.field(default_factory=dict)
    shares: dict[str, float] = dataclasses.field(default_factory=dict)
    held_out: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # with anchors

    def add(self, name: str, fitted: Fitted, share: float) -> None:
        """The others make room in proportion."""
        self.fits[name] = fitted
        self.shares = {other: own * (1 - share) for other, own in self.shares.items()} | {name: share}


@dataclasses.dataclass(frozen=True)
class AdaptationMixture:
    settings: AdaptationSettings

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted:
        base = Unadapted(self.settings).fit(problem, trainer)
        problem, trainer = base.reencoded(problem), trainer.for_candidates()  # only `base` is fine-tuned
        moments, members = Moments.standardising(problem), _Members()
        evidence = Evidence.of(problem, moments.moved(problem))
        members.add("source_only", base, 1.0)
        if problem.anchored is not None or evidence.share() >= _LEAST_SHARE:
            members.add("standardised", self._standardised(base, moments, problem, trainer), evidence.share())
        if problem.anchored is not None:
            members.held_out = {name: _held_out(fit, problem) for name, fit in members.fits.items()}
        if isinstance(problem.target, Classes):
            if evidence.share() <= _PSEUDO_STANDARDISED_ABOVE:
                moments = Moments.unchanged(problem)
            self._add_pseudo(members, moments, problem, trainer)
        return _mixed(members, evidence, problem)

    def _standardised(self, base: Fitted, moments: Moments, problem: Problem, trainer: Trainer) -> Fitted:
        if problem.groups > 2 or problem.anchored is not None:
            return fit_labelled(self.settings, problem, moments, trainer, "standardised")
        # A single source stays as it is, so the same model serves.
        return dataclasses.replace(
            base, model=dataclasses.replace(cast(ByDomain, base.model), moments=moments)
        )

    def _add_pseudo(self, members: _Members, moments: Moments, problem: Problem, trainer: Trainer) -> None:
        moved = moments.moved(problem)
        projection = RadaPseudo(self.settings).project(moved)
        fitted = RadaPseudo(self.settings, projection).uncalibrated(moved, trainer.under("mixture"))
        model = ByDomain(fitted.model, moments, np.arange(problem.groups, dtype=np.int32))
        share = _pseudo_share(pseudo_label_trust(projection))
        members.add("rada_pseudo", dataclasses.replace(fitted, model=model), share)
        if problem.anchored is not None:
            answers = np.full((problem.in_target.sum(), problem.target.outputs), np.nan)
            guessed = np.eye(problem.target.outputs)[projection.held_out_guesses]
            answers[projection.target_sample[projection.anchors]] = guessed
            members.held_out["rada_pseudo"] = answers[problem.anchored[problem.in_target]]


def _judged(members: _Members, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The members' held-out answers `[members, rows, width]` and labels of the anchors that all judged."""
    labels = problem.y[problem.labelled & problem.in_target]
    if not members.held_out:
        return np.zeros((len(members.fits), 0, problem.target.outputs)), labels
    held_out = np.stack(list(members.held_out.values()))
    is_judged = ~np.isnan(held_out).any((0, 2))
    return held_out[:, is_judged], labels[is_judged]


def _mixed(members: _Members, evidence: Evidence, problem: Problem) -> Fitted:
    classifies, names = isinstance(problem.target, Classes), list(members.fits)
    held_out, labels = _judged(members, problem)
    truth = np.eye(problem.target.outputs)[labels] if classifies else labels[:, None]
    shares = np.array(list(members.shares.values()))
    shares = corrected(shares, held_out, truth) if len(labels) else shares
    shares = np.where(shares < _LEAST_SHARE, 0, shares)
    share_of = dict(zip(names, (shares / shares.sum()).tolist(), strict=True))

    scores: dict[str, JsonObject] = {name: {"share": share_of[name]} for name in names}
    unit = problem.target.spread[-1] if isinstance(problem.target, Values) else 1
    for name, own in zip(names, held_out if len(labels) else (), strict=False):
        scores[name]["cross-validated error"] = float(unit * np.sqrt(((own - truth) ** 2).sum(1).mean()))
    largest = max(names, key=share_of.__getitem__)
    choice = {"method": largest, "reason": _reason(share_of, evidence, len(labels)), "scores": scores}

    first = "rada_pseudo" if classifies else largest  # whose features and class relationships are the model's
    kept = [first] + [name for name in names if name != first and share_of[name]]
    models = tuple(members.fits[name].model for name in kept)
    target = problem.take(problem.in_target)
    candidates = {
        name: problem.target.link(outputs_of(fit.model, target.x, target.group), target.group)
        for name, fit in members.fits.items()
    }
    fitted = Fitted(
        (Mixture if classifies else Blend)(models, np.array([share_of[name] for name in kept], np.float32)),
        members.fits["rada_pseudo" if classifies else "source_only"].training,
        {"choice": choice} | members.fits[first].recipe | {"method": largest, "shares": share_of} | BASELINE,
        source_only=members.fits["source_only"],
        candidates=candidates,
    )
    if not classifies:
        return fitted
    logits, held_logits = (
        np.log(np.tensordot(list(share_of.values()), answers, 1) + _TINY)
        for answers in (np.stack(list(candidates.values())), held_out)
    )
    remoteness = evidence.before * (evidence.after / evidence.before) ** evidence.share()
    return calibration.warmed(fitted, logits, calibration.temperature_at(remoteness, held_logits, labels))
