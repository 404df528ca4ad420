"""The report of `adapt`: a verdict, the scores on any labelled target rows, and the evidence without them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import log
from hgnn_jax.data import labels
from hgnn_jax.encoders.targets import Classes, Target
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.evaluation import criteria, intervals
from hgnn_jax.evaluation.holdouts import clusters_of
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth
from hgnn_jax.evaluation.target_scores import target_scores
from hgnn_jax.methods.shift.anchors import FOLDS
from hgnn_jax.workflows import adaptation, evidence, inputs, overview, scorecards, shift_report, verdicts
from hgnn_jax.workflows.report import Judged, Report, Verdict
from hgnn_jax.workflows.sides import UNADAPTED, Sides, labelled_answers
from hgnn_jax.workflows.study import Study

_H_SCORE = "H-score, %"
_TRAINING_ROWS = 2000  # that are scored


def _truth(coding: Target, y: np.ndarray, name: str) -> Truth:
    if isinstance(coding, Classes):
        return Truth(name, coding.codes(y, len(y)).astype(float), coding.names)
    return Truth(name, labels.as_values(y, len(y)), None)


def _score_table(values: evidence.Values, outcomes: Mapping[str, Outcomes], truth: Truth) -> pd.DataFrame:
    table = {}
    for name, found in values.items():
        lead = criteria.RMSE if truth.classes is None else criteria.ACCURACY
        ends = (
            intervals.rmse_range(outcomes[name], truth)
            if truth.classes is None
            else intervals.accuracy_range(outcomes[name])
        )
        cells = {scorecards.title_of(lead): "", "95% interval": " to ".join(map(lead.show, ends))}
        cells |= {_H_SCORE: f"{found['h_score']:.1f}"} if "h_score" in found else {}
        suited = criteria.suited(truth).items()
        table[name] = cells | {
            scorecards.title_of(own): own.show(found[key]) for key, own in suited if key in found
        }
    return pd.DataFrame.from_dict(table, "index")


def _describe_scores(
    study: Study, report: Report, sides: Sides, models: dict[str, Adapter]
) -> tuple[evidence.Values, Verdict]:
    method, model = list(models.items())[-1]
    labelled, coding = sides.target.take(pd.notna(sides.target.labels())), model.learnt_.target
    y, rows = labelled.labels(), np.arange(len(labelled))
    truth = _truth(coding, y, sides.source.options.label or "label")
    if truth.classes is not None and (strangers := int((truth.coded < 0).sum())):
        log.warning("%d target labels are not among the source's classes, and count as errors", strangers)
    answers = {name: Answers(coding, own) for name, own in labelled_answers(study, sides, models).items()}
    outcomes = {name: Outcomes.of(own, truth, rows) for name, own in answers.items()}
    values = {
        name: criteria.measured(own, truth, rows, None) | target_scores(coding, own.values, y)
        for name, own in answers.items()
    }
    criterion = criteria.deciding([truth])
    if truth.classes is not None and len(rows) < verdicts.FEW_ROWS:  # too few to show that a class is rare
        criterion = criteria.ACCURACY
    judge = intervals.Judge(criterion, [truth], clusters_of(labelled.row_keys()))

    report.heading(
        f"{'Error' if truth.classes is None else 'Accuracy'} on the {len(y):,} labelled target rows"
    )
    use = "Those labels were used for this score and nothing else."
    if sides.handed is not None:
        use = (
            f"Cross-validated in {FOLDS} folds: no row is scored by a model that saw its label. Every model "
            "learns from the same labels, and the saved ones from them all."
        )
    report.text(use)
    report.text(scorecards.basis(criterion, [truth]))
    table = _score_table(values, outcomes, truth)
    report.table(table)
    ours = {
        method: "our adapted model",
        UNADAPTED: "our model without adaptation",
        _H_SCORE: "accuracy on the known classes and on the unknown rows, counting equally",
    }
    scorecards.explain(report, [*table.index, *(title.removesuffix(", %") for title in table), *table], ours)
    scorecards.describe_gains(report, judge, outcomes, method)
    report.heading("Where does the model go wrong?", printed=False)
    scorecards.describe_quality(report, {name: outcomes[name] for name in reversed(models)}, truth)
    _describe_losses(report, model, sides, outcomes[method], truth)
    is_adapted = len(models) > 1
    return values, verdicts.of_scored_adaptation(
        judge, outcomes, method, is_adapted, sides.handed is not None
    )


def _describe_losses(report: Report, model: Adapter, sides: Sides, held_out: Outcomes, truth: Truth) -> None:
    seen, coding = sides.source.sample(_TRAINING_ROWS), model.learnt_.target
    answers = getattr(model, "predict_proba", model.predict)(seen.x, seen.domain)
    own_truth = _truth(coding, seen.labels(), truth.name)
    criterion = criteria.RMSE if truth.classes is None else criteria.LOG_LOSS
    training = criterion(Outcomes.of(Answers(coding, answers), own_truth, np.arange(len(seen))), [own_truth])
    report.text(
        f"The model's {criterion.title} is {criterion.show(training)} on the source rows that it "
        f"was trained on, and {criterion.show(criterion(held_out, [truth]))} on these target rows.",
        printed=False,
    )


def _change(answers: Mapping[str, np.ndarray]) -> str:
    if len(answers) < 2:
        return "nothing was adapted"
    before, after = answers.values()
    if before.ndim == 2:
        return f"adaptation changed {np.mean(before.argmax(1) != after.argmax(1)):.0%} of the answers"
    return f"adaptation moved the answers by {np.abs(before - after).mean():.3g} on average"


def judge_adaptation(study: Study, report: Report, sides: Sides, models: dict[str, Adapter]) -> Judged:
    """`models` are what `Sides.both` returned."""
    sides = sides.in_one_form()
    source, target, given, handed = sides
    method, model = list(models.items())[-1]
    classes = f" of {len(pd.unique(source.labels()))} classes" if isinstance(model, DomainAdapter) else ""
    learnt = "" if handed is None else f", {handed.sum():,} of them with labels to learn from"
    report.text(f"{len(source):,} source rows{classes}; {len(target):,} target rows{learnt}.")
    novel_share = (
        evidence.warn_of_novelty(report, model, target) if isinstance(model, DomainAdapter) else None
    )
    answers, found = {name: adaptation.answers(each, target) for name, each in models.items()}, []
    if target.y is not None and pd.notna(target.y).any():
        values, verdict = _describe_scores(study, report, sides, models)
        found.append(values)
    else:
        estimates = getattr(model, "estimates_", None)
        verdict = verdicts.of_unscored_adaptation(_change(answers), estimates, novel_share)
    shift_report.describe_shift(report, models, source, target)
    reliance = scorecards.describe_reliance(
        report, model, target, np.full(len(target), len(model.domains_), np.int32)
    )
    shift_report.describe_rows(report, model, answers, source, target, list(reliance.index))
    if isinstance(model, DomainAdapter):
        found.append({method: evidence.describe_estimates(report, model, answers, source)})
    found.insert(0, evidence.describe_proxies(report, models, answers, source, target))
    evidence.describe_choice(report, model, with_labels=handed is not None)
    adaptation.describe_training(
        report, {name: adaptation.training_record(each) for name, each in models.items()}, "this run"
    )
    prepared = inputs.Prepared(source, given)
    overview.describe(report, prepared)
    overview.describe_target(report, prepared, target)
    report.conclude(verdict)
    return Judged(verdict, evidence.as_scores(found, model.seed))
