"""The report of `adapt`: a verdict, the scores on any labelled target rows, and the evidence without them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import log
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.estimators.base import raw_answers
from hgnn_jax.evaluation import intervals, metrics
from hgnn_jax.evaluation.holdouts import clusters_of
from hgnn_jax.evaluation.metrics import target_scores
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth
from hgnn_jax.methods.adaptation.target_labels import FOLDS
from hgnn_jax.report import verdicts
from hgnn_jax.report.page import Report, Verdict
from hgnn_jax.report.sections import evidence, overview, scorecards, shift
from hgnn_jax.report.sections.reliance import describe_reliance
from hgnn_jax.report.sections.training import describe_training, training_record
from hgnn_jax.runs.adaptation import UNADAPTED, AdaptationRun, LabelledAnswers, target_answers

_H_SCORE = "H-score, %"
_TRAINING_ROWS = 2000  # that are scored


def _score_table(values: evidence.Values, outcomes: Mapping[str, Outcomes], truth: Truth) -> pd.DataFrame:
    table = {}
    for name, found in values.items():
        lead = metrics.RMSE if truth.classes is None else metrics.ACCURACY
        ends = (
            intervals.rmse_range(outcomes[name], truth)
            if truth.classes is None
            else intervals.accuracy_range(outcomes[name])
        )
        cells = {scorecards.title_of(lead): "", "95% interval": " to ".join(map(lead.show, ends))}
        cells |= {_H_SCORE: f"{found['h_score']:.1f}"} if "h_score" in found else {}
        applicable = metrics.applicable(truth).items()
        table[name] = cells | {
            scorecards.title_of(own): own.show(found[key]) for key, own in applicable if key in found
        }
    return pd.DataFrame.from_dict(table, "index")


def _describe_scores(
    report: Report, run: AdaptationRun, models: dict[str, Adapter], held_out: Mapping[str, np.ndarray]
) -> tuple[evidence.Values, Verdict]:
    method, model = list(models.items())[-1]
    labelled, coding = run.target.take(run.scored_rows()), model.learnt_.target
    y, rows = labelled.labels(), np.arange(len(labelled))
    truth = Truth.for_target(coding, y, next(iter(run.source.schema.labels), "label"))
    if truth.classes is not None and (unknown := int((truth.coded < 0).sum())):
        log.warning("%d target labels are not among the source's classes, and count as errors", unknown)
    answers = {name: Answers(coding, own) for name, own in held_out.items()}
    outcomes = {name: Outcomes.of(own, truth, rows) for name, own in answers.items()}
    values = {
        name: metrics.measured(own, truth, rows, None) | target_scores(own, truth)
        for name, own in answers.items()
    }
    metric = metrics.verdict_metric([truth])
    if truth.classes is not None and len(rows) < verdicts.FEW_ROWS:  # too few to show that a class is rare
        metric = metrics.ACCURACY
    comparison = intervals.Comparison(metric, [truth], clusters_of(labelled.row_keys()))

    report.heading(
        f"{'Error' if truth.classes is None else 'Accuracy'} on the {len(y):,} labelled target rows"
    )
    use = "Those labels were used for this score and nothing else."
    if run.is_cross_validated():
        use = (
            f"Cross-validated in {FOLDS} folds: no row is scored by a model that saw its label. Every model "
            "learns from the same labels, and the saved ones from them all."
        )
    report.text(use)
    report.text(scorecards.basis(metric, [truth]))
    table = _score_table(values, outcomes, truth)
    report.table(table)
    ours = {
        method: "our adapted model",
        UNADAPTED: "our model without adaptation",
        _H_SCORE: "accuracy on the known classes and on the unknown rows, counting equally",
    }
    scorecards.explain(report, [*table.index, *(title.removesuffix(", %") for title in table), *table], ours)
    scorecards.describe_gains(report, comparison, outcomes, method)
    report.heading("Where does the model go wrong?", printed=False)
    scorecards.describe_quality(report, {name: outcomes[name] for name in reversed(models)}, truth)
    _describe_losses(report, model, run, outcomes[method], truth)
    is_adapted = len(models) > 1
    return values, verdicts.of_scored_adaptation(
        comparison, outcomes, method, is_adapted, run.is_cross_validated()
    )


def _describe_losses(
    report: Report, model: Adapter, run: AdaptationRun, held_out: Outcomes, truth: Truth
) -> None:
    seen, coding = run.source.sample(_TRAINING_ROWS), model.learnt_.target
    answers = raw_answers(model, seen.x, seen.domain)
    own_truth = Truth.for_target(coding, seen.labels(), truth.name)
    metric = metrics.RMSE if truth.classes is None else metrics.LOG_LOSS
    training = metric(Outcomes.of(Answers(coding, answers), own_truth, np.arange(len(seen))), [own_truth])
    report.text(
        f"The model's {metric.title} is {metric.show(training)} on the source rows that it "
        f"was trained on, and {metric.show(metric(held_out, [truth]))} on these target rows.",
        printed=False,
    )


def _change(answers: Mapping[str, np.ndarray]) -> str:
    if len(answers) < 2:
        return "nothing was adapted"
    before, after = answers.values()
    if before.ndim == 2:
        return f"adaptation changed {np.mean(before.argmax(1) != after.argmax(1)):.0%} of the answers"
    return f"adaptation moved the answers by {np.abs(before - after).mean():.3g} on average"


def write_adaptation_report(
    report: Report, run: AdaptationRun, models: dict[str, Adapter], held_out: LabelledAnswers
) -> tuple[Verdict, pd.DataFrame]:
    """Adds every section to `report`, and returns the verdict and the scores.

    `models` are from `AdaptationRun.both`, and `held_out` from `labelled_answers`.
    """
    source, target, _, labelled_target_rows, picked_rows = run
    method, model = list(models.items())[-1]
    classes = f" of {len(pd.unique(source.labels()))} classes" if isinstance(model, DomainAdapter) else ""
    learnt = (
        ""
        if labelled_target_rows is None
        else f", {labelled_target_rows.sum():,} of them with labels to learn from"
    )
    report.text(f"{len(source):,} source rows{classes}; {len(target):,} target rows{learnt}.")
    overview.note_unit(report, source)
    overview.note_class_names(report, model)
    novel_share = (
        evidence.warn_of_novelty(report, model, target) if isinstance(model, DomainAdapter) else None
    )
    answers, found = {name: target_answers(each, target) for name, each in models.items()}, []
    if held_out.answers and not held_out.are_doubtful:
        values, verdict = _describe_scores(report, run, models, held_out.answers)
        found.append(values)
    else:
        estimates = getattr(model, "estimates_", None)
        were_picked = held_out.are_doubtful or picked_rows is not None
        if were_picked:
            why = "are far more doubtful than the others" if held_out.are_doubtful else "were suggested"
            report.text(f"The labelled rows {why}, so they are no sample of the target, and give no score.")
        verdict = verdicts.of_unscored_adaptation(_change(answers), estimates, novel_share, were_picked)
    shift.describe_shift(report, models, source, target)
    reliance = describe_reliance(report, model, target, None)
    shift.describe_rows(report, model, answers, source, target, list(reliance.index))
    if isinstance(model, DomainAdapter):
        found.append({method: evidence.describe_estimates(report, model, answers, source)})
    found.insert(0, evidence.describe_proxies(report, models, answers, source, target))
    evidence.describe_choice(report, model, with_labels=labelled_target_rows is not None)
    describe_training(report, {name: training_record(each) for name, each in models.items()}, "this run")
    overview.describe(report, overview.with_aliases(report, source)[0])
    overview.describe_target(report, source, target)
    report.conclude(verdict)
    return verdict, evidence.as_scores(found, model.seed)
