"""The parts of a report that both commands have: the models side by side, and ours in detail."""

from collections.abc import Collection, Mapping, Sequence

from hgnn_jax.estimators.base import Estimator
from hgnn_jax.evaluation import baselines, metrics
from hgnn_jax.evaluation.intervals import Comparison
from hgnn_jax.evaluation.outcomes import Outcomes, Truth
from hgnn_jax.evaluation.timeline import LAST_VALUE, SAME_SEASON
from hgnn_jax.report import diagnostic_plots
from hgnn_jax.report.page import Report

YOURS = "your model"
MOST_RANKED = 12  # columns in a plot
_MODELS = {
    baselines.COMMONEST: "ignores the columns, and gives every row the class that was commonest in training",
    baselines.MEAN: "ignores the columns, and gives every row the mean of the training labels",
    LAST_VALUE: "ignores the columns, and repeats each task's last label before the held-out rows",
    SAME_SEASON: "repeats each task's label from the same time of training's last year, week or day",
    "logistic, per task": "a plain linear model for each task",
    "logistic, pooled": "one plain linear model for all tasks",
    "ridge, per task": "a linear model for each task",
    "ridge, pooled": "one linear model for all tasks, around each task's own mean",
    baselines.LINEAR: "logistic or ridge regression with a tuned penalty, and any known task as a column",
    baselines.BOOSTED: "scikit-learn's gradient boosting, stopped by held-out rows, given the same columns",
}


def explain(report: Report, shown: Collection[str], ours: Mapping[str, str]) -> None:
    """Adds an explanation of each model and metric that is `shown`."""
    meanings = _MODELS | dict(ours) | {own.title: own.meaning for own in metrics.METRICS.values()}
    report.terms({name: meanings[name] for name in shown if name in meanings})


def title_of(metric: metrics.Metric) -> str:
    return metric.title + ", %" * metric.is_percent


def basis(metric: metrics.Metric, truths: Sequence[Truth]) -> str:
    """What the verdict rests on, and why."""
    imbalanced = [truth.shares() for truth in truths if metrics.is_imbalanced(truth)]
    if not imbalanced or metric is metrics.ACCURACY:
        return f"The verdict rests on {metric.title}."
    shares = imbalanced[0]
    return (
        f"Always answering '{shares.index[0]}' is right for {shares.iloc[0]:.0%} of the rows, so "
        f"accuracy says little, and the verdict rests on {metric.title}."
    )


def describe_gains(
    report: Report, comparison: Comparison, outcomes: Mapping[str, Outcomes], ours: str
) -> None:
    """Adds a plot of our gain over each rival but the constant answer, which would dwarf the others."""
    rivals = [name for name in outcomes if name not in (ours, baselines.COMMONEST, baselines.MEAN)]
    if gains := {f"over {name}": comparison.gain(outcomes[ours], outcomes[name]) for name in rivals}:
        report.figure(
            diagnostic_plots.gains(gains, gain_label(comparison.metric)),
            "Your model's gain very likely (95%) lies on the line. One that crosses 0 may be chance.",
        )


def gain_label(metric: metrics.Metric) -> str:
    return f"gain in {metric.title}{', points' * metric.is_percent} (right is better)"


def describe_quality(report: Report, by_model: Mapping[str, Outcomes], truth: Truth) -> None:
    """Adds plots of the errors for one label. The first model is ours."""
    ours = next(iter(by_model.values()))
    if truth.classes is None:
        caption = "Each dot is a row that the model had not seen. On the dotted line, it is exactly right."
        report.figures((diagnostic_plots.against_truth(ours, truth), caption))
        return
    most = diagnostic_plots.MOST_CONFUSED
    which = f" These are the {most} classes with most errors." if len(truth.classes) > most else ""
    report.figures(
        (diagnostic_plots.confusion(ours, truth), f"Right answers are on the diagonal.{which}"),
        (
            diagnostic_plots.calibration(by_model, truth),
            "Can the probabilities be taken at face value? Below the dotted line, they are too high.",
        ),
    )


def settings_used(model: Estimator) -> dict[str, object]:
    """The settings as the fit resolved them, for the foot of the page."""
    used = {name: value for name, value in model.recipe_.items() if name not in ("choice", "trusted_names")}
    return {f"{name} (as used)": value for name, value in used.items()}
