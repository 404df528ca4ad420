"""The three sentences that open a report: did it help, how far can I trust that, what should I do next."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from hgnn_jax.evaluation import baselines
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.intervals import Comparison, Gain
from hgnn_jax.evaluation.metrics import LOG_LOSS
from hgnn_jax.evaluation.outcomes import Outcomes
from hgnn_jax.methods.base import Estimates
from hgnn_jax.report.page import Verdict
from hgnn_jax.runs.adaptation import UNADAPTED
from hgnn_jax.runs.multitask import LABELS_APART, OURS, WITHOUT_TASKS

FEW_ROWS = 30  # labelled, below which a verdict is called rough
# A model with so little loss, and with one column so far ahead of the next, may have been told the label.
_NEARLY_NO_LOSS, _DOMINANT = 0.02, 3
_CALLED = {
    baselines.COMMONEST: "always giving the commonest answer",
    baselines.MEAN: "always giving the mean",
    baselines.LINEAR: "a linear model",
    baselines.BOOSTED: "boosted trees",
    "logistic, per task": "a linear model for each task",
    "ridge, per task": "a linear model for each task",
    "logistic, pooled": "one linear model for all tasks",
    "ridge, pooled": "one linear model for all tasks",
}
_DO_NOT_RELY = "Do not rely on this model yet: add labelled rows, or columns that bear on the label"
_SCOPE = {
    "rows": "new rows like these",
    "tasks": "a new task like these",
    "time": "later rows, if things go on changing as they did",
}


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


def _sharing(comparison: Comparison, outcomes: Mapping[str, Outcomes]) -> str:
    for name, what in ((WITHOUT_TASKS, "knowing the tasks"), (LABELS_APART, "learning the labels together")):
        if name in outcomes:
            gain = comparison.gain(outcomes[OURS], outcomes[name])
            effect = "helped" if gain.is_better else "hurt" if gain.is_worse else "made no clear difference"
            return f"; {what} {effect}"
    return ""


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


def _advice(comparison: Comparison, ours: Outcomes, holdout: Holdout, reliance: pd.Series, tasks: int) -> str:
    """The most pressing advice on a model that is worth using."""
    if (
        len(reliance)
        and ours.loss.mean() < _NEARLY_NO_LOSS
        and reliance.iloc[0] > _DOMINANT * reliance.iloc[1]
    ):
        return f"; but first check that column '{reliance.index[0]}' does not give the label away"
    if missed := _missed(comparison, ours):
        return f"; {missed}"
    if holdout.way == "tasks":
        return "; for a new task, predict with --unknown-task shared"
    if holdout.way == "rows" and tasks > 1:
        return "; if it is meant for a task that is not among these, run again with --holdout tasks"
    return ""


def _rests_on(rows: int, what: str) -> str:
    return f"{'Hardly: it' if rows < FEW_ROWS else 'It'} rests on {rows:,} {what} row{'s' * (rows > 1)}"


def of_multitask(
    comparison: Comparison,
    outcomes: Mapping[str, Outcomes],
    holdout: Holdout,
    reliance: pd.Series,
    tasks: int,
) -> Verdict:
    constant, best = _simple(comparison, outcomes, OURS, (WITHOUT_TASKS, LABELS_APART))
    rival, match, advice = (
        _CALLED[best.rival],
        best,
        _advice(comparison, outcomes[OURS], holdout, reliance, tasks),
    )
    against = f"the best simple alternative, {rival} ({best.figures()}){_sharing(comparison, outcomes)}"
    if best.gain.is_worse:
        answer = f"No: the model did worse than {against}"
        step = _DO_NOT_RELY if best.rival == constant.rival else f"Use {rival} instead"
    elif not constant.gain.is_better:
        match, rival = constant, _CALLED[constant.rival]
        answer = f"Not that these rows show: the model did not clearly beat {rival} ({constant.figures()})"
        step = (
            _DO_NOT_RELY
            if holdout.way != "tasks"
            else "Test it on some labelled rows of a new task before relying on it there"
        )
    elif best.gain.is_better:
        answer, step = f"Yes: the model beat {against}", f"Use the saved model{advice}"
    else:
        answer = f"Not clearly: chance could explain the gap between the model and {against}"
        step = f"Use the saved model, or {rival} if you prefer{advice}"
    rests = _rests_on(outcomes[OURS].distinct_rows(), "held-out") + f" of {tasks:,} tasks" * (
        holdout.way == "tasks"
    )
    return Verdict(f"{answer}.", f"{rests} and speaks of {_SCOPE[holdout.way]}; {match.range()}.", f"{step}.")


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


def of_unscored_adaptation(change: str, estimates: Estimates | None, novel_share: float | None) -> Verdict:
    """The verdict without target labels. `change` says what adaptation did."""
    trust = "Take what follows as signs and not as proof: the answers can get worse while the signs improve."
    if estimates:
        trust = (
            f"The model expects to be right on {estimates.accuracy:.0%} of the target, but such estimates "
            f"are off by {100 * estimates.accuracy_error:.0f} points on average, and at times by 20 or more."
        )
    step = f"Label {FEW_ROWS} to 100 target rows, picked at random, and run again to get a real score"
    if novel_share is not None:
        step += f"; and as {novel_share:.0%} of the target looks like no known class, try --unknown LABEL"
    return Verdict(f"Nobody can tell without target labels; {change}.", trust, f"{step}.")
