"""The three sentences that open a report: did it help, how far can I trust that, what should I do next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hgnn_jax.evaluation import baselines
from hgnn_jax.evaluation.intervals import Comparison, Gain
from hgnn_jax.evaluation.metrics import ACCURACY, LOG_LOSS, RMSE
from hgnn_jax.evaluation.outcomes import Outcomes
from hgnn_jax.evaluation.timeline import LAST_VALUE, SAME_SEASON
from hgnn_jax.methods.base import Estimates
from hgnn_jax.report.page import Verdict
from hgnn_jax.runs.adaptation import UNADAPTED
from hgnn_jax.runs.multitask import LABELS_APART, OURS, WITHOUT_TASKS, HoldoutResults

FEW_ROWS = 30  # labelled, below which a verdict is called rough
_CALLED = {
    baselines.COMMONEST: "always giving the commonest answer",
    baselines.MEAN: "always giving the mean",
    baselines.LINEAR: "a linear model",
    baselines.BOOSTED: "boosted trees",
    LAST_VALUE: "repeating the last value",
    SAME_SEASON: "repeating the same season before",
    "logistic, per task": "a linear model for each task",
    "ridge, per task": "a linear model for each task",
    "logistic, pooled": "one linear model for all tasks",
    "ridge, pooled": "one linear model for all tasks",
}
_DO_NOT_RELY = "Do not rely on this model yet: add labelled rows, or columns that bear on the label"


class _Match(NamedTuple):
    """Our model against one other."""

    comparison: Comparison
    rival: str
    scores: tuple[float, float]
    gain: Gain

    @classmethod
    def of(cls, comparison: Comparison, outcomes: Mapping[str, Outcomes], ours: str, rival: str) -> "_Match":
        scores = comparison.score(outcomes[ours]), comparison.score(outcomes[rival])
        return cls(comparison, rival, scores, comparison.gain(outcomes[ours], outcomes[rival]))

    def figures(self) -> str:
        metric = self.comparison.metric
        ours, theirs = map(metric.amount, self.scores)
        direction = "" if metric.higher_is_better else ", where lower is better"
        if metric is LOG_LOSS:
            return f"log loss, a score of the probabilities, {ours} against {theirs}{direction}"
        return f"{metric.title} {ours} against {theirs}{direction}"

    def range(self) -> str:
        metric, (value, margin) = self.comparison.metric, self.gain
        if margin == float("inf"):
            return "that is too little to tell a difference from chance"

        def end(amount: float) -> str:
            size = metric.show(min(abs(amount), 100) if metric.is_percent else abs(amount), 10 * margin)
            return f"{size}{' points' * metric.is_percent} {'better' if amount >= 0 else 'worse'}"

        ends = f"{end(value - margin)} and {end(value + margin)}"
        return f"the true gap in {metric.title} very likely (95%) lies between {ends}"


def _simple(
    comparison: Comparison, outcomes: Mapping[str, Outcomes], ours: str, others: tuple[str, ...]
) -> tuple[_Match, _Match]:
    """Our model against the constant answer, and against the best of the baselines."""
    rivals = {name: own for name, own in outcomes.items() if name not in (ours, *others)}
    constant = baselines.COMMONEST if baselines.COMMONEST in rivals else baselines.MEAN
    return _Match.of(comparison, outcomes, ours, constant), _Match.of(
        comparison, outcomes, ours, comparison.best(rivals)
    )


class Circumstances(NamedTuple):
    """What a multi-task verdict says beside the scores."""

    question: str  # the rows that it speaks of
    basis: str = ""  # what the held-out rows come from, such as " of 12 patients"
    hint: str = ""  # on other questions
    alone: str = "each task"  # what was also trained alone
    leak: str | None = None  # a column that may give the label away


def _in_plain_words(comparison: Comparison, ours: Outcomes) -> str:
    """How well the model does, in the label's own units."""
    truth, *others = comparison.truths
    ours = ours.take(ours.label == 0)
    which = f" for '{truth.name}'" * bool(others)
    if truth.classes is None:
        return f"is typically off by {RMSE.show(RMSE(ours, [truth]))} in '{truth.name}' (its RMSE)"
    rare = truth.shares().index[-1]
    is_rare, is_called = (own == list(truth.classes).index(rare) for own in (ours.truth, ours.predicted))
    if comparison.metric is ACCURACY or len(truth.classes) > 2 or not is_rare.any():
        return f"is right{which} in {ACCURACY(ours, [truth]):.0f}% of the rows"
    if not is_called.any():
        return f"never answers '{rare}'{which}"
    found, right = (
        np.average((is_rare & is_called)[own], weights=ours.weight[own]) for own in (is_rare, is_called)
    )
    return f"finds {found:.0%} of the '{rare}' rows{which}, and {right:.0%} of its '{rare}' answers are right"


def _sharing(comparison: Comparison, results: HoldoutResults, alone: str) -> str:
    if (pair := results.shared_and_alone()) is None:
        return ""
    gain = comparison.gain(*pair)
    effect = "helped" if gain.is_better else "hurt" if gain.is_worse else "made no clear difference"
    return f" Against training {alone} alone, sharing {effect}."


def _missed(comparison: Comparison, ours: Outcomes) -> str:
    """A remark on a rare class that the model seldom predicts; or nothing."""
    truth, *others = comparison.truths
    if others or truth.classes is None or comparison.metric is not LOG_LOSS:
        return ""
    shares = truth.shares()
    rare = ours.take(ours.truth == list(truth.classes).index(shares.index[-1]))
    if not len(rare.row) or (found := (rare.predicted == rare.truth).mean()) >= 0.5:
        return ""
    return (
        f"its answers miss {1 - found:.0%} of the '{shares.index[-1]}' rows, so rank rows by their "
        "probabilities, or run again with --metric balanced_accuracy"
    )


def _rests_on(rows: int, what: str) -> str:
    return f"{'Hardly: it' if rows < FEW_ROWS else 'It'} rests on {rows:,} {what} row{'s' * (rows > 1)}"


def of_multitask(comparison: Comparison, results: HoldoutResults, about: Circumstances) -> Verdict:
    outcomes = results.outcomes
    constant, best = _simple(comparison, outcomes, OURS, (WITHOUT_TASKS, LABELS_APART))
    rival, match, advice = _CALLED[best.rival], best, _missed(comparison, outcomes[OURS]) or about.hint
    against, advice = f"the best simple alternative, {rival} ({best.figures()})", f"; {advice}" * bool(advice)
    if best.gain.is_worse:
        word, finding = "No", f"It did worse than {against}"
        step = _DO_NOT_RELY if best.rival == constant.rival else f"Use {rival} instead"
    elif not constant.gain.is_better:
        match, word = constant, "Not that these rows show"
        finding, step = (
            f"It did not clearly beat {_CALLED[constant.rival]} ({constant.figures()})",
            _DO_NOT_RELY,
        )
        if results.holdout.way == "tasks":
            step = "Test it on some labelled rows of a new task before relying on it there"
    elif best.gain.is_better:
        word, finding, step = "Yes", f"It beat {against}", f"Use the saved model{advice}"
    else:
        word, finding = "Not clearly", f"Chance could explain the gap between it and {against}"
        step = f"Use the saved model, or {rival} if you prefer{advice}"
    rests = _rests_on(outcomes[OURS].distinct_rows(), "held-out") + about.basis
    trust = f"{rests}, which the model had not seen; {match.range()}"
    if about.leak is not None:
        word = "Too good to be true"
        trust = f"Not yet: column '{about.leak}' alone gives the label almost exactly, so it may be a leak"
        step = (
            f"Do not rely on this model until you have checked that '{about.leak}' is known in advance; "
            "if it is not, leave it out with --ignore and run again"
        )
    plain = _in_plain_words(comparison, outcomes[OURS])
    answer = f"{word}: on {about.question}, your model {plain}. {finding}."
    return Verdict(answer + _sharing(comparison, results, about.alone), f"{trust}.", f"{step}.")


def of_scored_adaptation(
    comparison: Comparison,
    outcomes: Mapping[str, Outcomes],
    ours: str,
    is_adapted: bool,
    were_trained_on: bool,
) -> Verdict:
    """The verdict from the `outcomes` on the target's labelled rows."""
    rows, (constant, best) = outcomes[ours].distinct_rows(), _simple(comparison, outcomes, ours, (UNADAPTED,))
    match, rival = (
        _Match.of(comparison, outcomes, ours, UNADAPTED) if is_adapted else best,
        _CALLED[best.rival],
    )
    against, step = f"the same model without adaptation ({match.figures()})", "Use the saved model"
    if not is_adapted:
        answer = f"Nothing was adapted, so the model is set against {rival} ({match.figures()})"
    elif match.gain.is_better:
        answer = f"Yes: on the target, the adapted model beat {against}"
    elif match.gain.is_worse:
        answer = f"No: on the target, the adapted model did worse than {against}"
        step = "Use the model without adaptation, which is saved as source_only"
    else:
        answer = f"Not clearly: chance could explain the gap between the adapted model and {against}"
        step = "Keep the adapted model, though these rows cannot tell the two apart"
    if best.gain.is_worse:
        answer += f", but {rival} did clearly better ({comparison.metric.amount(best.scores[1])})"
        step = f"Consider {rival} instead"
    elif not constant.gain.is_better:
        step = f"Do not rely on the model yet, since it did not clearly beat {_CALLED[constant.rival]}"
    if rows < FEW_ROWS:
        step = (
            f"Label more target rows, picked at random: {FEW_ROWS} give a rough score, and 100 a useful one"
        )
    elif not were_trained_on:
        step += "; to learn from the target's labels as well, add --use-target-labels"
    trust = f"{_rests_on(rows, 'labelled target')}; if those are typical of the target, {match.range()}"
    return Verdict(f"{answer}.", f"{trust}.", f"{step}.")


def of_unscored_adaptation(
    change: str, estimates: Estimates | None, novel_share: float | None, were_picked: bool = False
) -> Verdict:
    """The verdict without target labels, or with only picked ones. `change` says what adaptation did."""
    trust = "Take what follows as signs and not as proof: the answers can get worse while the signs improve."
    if estimates:
        trust = (
            f"The model expects to be right on {estimates.accuracy:.0%} of the target, but such estimates "
            f"are off by {100 * estimates.accuracy_error:.0f} points on average, and at times by 20 or more."
        )
    step = f"Label {FEW_ROWS} to 100 target rows, picked at random, and run again to get a real score"
    if novel_share is not None:
        step += f"; and as {novel_share:.0%} of the target looks like no known class, try --unknown LABEL"
    lacking = "labels of rows picked at random" if were_picked else "target labels"
    return Verdict(f"Nobody can tell without {lacking}; {change}.", trust, f"{step}.")
