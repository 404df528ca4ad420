"""Every metric: how it is measured, and how it is shown."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth
from hgnn_jax.methods.multitask.decisions import f1_classes

_IMBALANCED = 0.6  # if one class has more of the rows, accuracy mostly counts that class
_MOST_RANKED_CLASSES = 200
MOST_LISTED_TASKS = 2000  # the largest


class Score(TypedDict):
    """A row of results.csv."""

    method: str
    task: str
    seed: int
    metric: str
    value: float


ALL_ROWS = "all rows"  # in place of a task's name


class Metric(NamedTuple):
    title: str
    meaning: str
    of_label: Callable[[Outcomes, Truth], float] | None = None  # None: it needs every class's probability
    higher_is_better: bool = True
    is_percent: bool = False

    def __call__(self, outcomes: Outcomes, truths: Sequence[Truth]) -> float:
        """The mean over the labels."""
        assert self.of_label is not None
        if len(truths) == 1:
            return self.of_label(outcomes, truths[0])
        found = [
            self.of_label(outcomes.take(outcomes.label == i), truths[i]) for i in np.unique(outcomes.label)
        ]
        return float(np.mean(found))

    def show(self, value: float, like: float | None = None) -> str:
        """The value as text, with the digits that suit a number `like` this."""
        if self.is_percent:
            return f"{value:.1f}"
        size = abs(value if like is None else like)
        return f"{value:,.{max(0, 2 - int(np.floor(np.log10(size)))) if 0 < size < np.inf else 3}f}"

    def amount(self, value: float) -> str:
        return self.show(value) + "%" * self.is_percent


def _mean(values: np.ndarray, outcomes: Outcomes) -> float:
    return float(values @ outcomes.weight / outcomes.weight.sum())


def _counts(outcomes: Outcomes, truth: Truth) -> list[np.ndarray]:
    """Each class's weight among the true labels, among the predictions, and among the right ones."""
    assert truth.classes is not None
    hits = np.where(outcomes.truth == outcomes.predicted, outcomes.truth, -1)
    return [
        np.bincount(codes.astype(int) + 1, outcomes.weight, len(truth.classes) + 1)[1:]
        for codes in (outcomes.truth, outcomes.predicted, hits)
    ]


def _balanced_accuracy(outcomes: Outcomes, truth: Truth) -> float:
    rows, _, hits = _counts(outcomes, truth)
    return 100 * float(np.sum(hits[rows > 0] / rows[rows > 0]) / max((rows > 0).sum(), 1))


def _counted_classes(truth: Truth) -> np.ndarray:
    """The classes that a metric averages over: the rarer of two, or else all."""
    assert truth.classes is not None
    return f1_classes(np.bincount(truth.coded[truth.coded >= 0].astype(int), minlength=len(truth.classes)))


def _f1(outcomes: Outcomes, truth: Truth) -> float:
    rows, called, hits = (each[_counted_classes(truth)] for each in _counts(outcomes, truth))
    return 100 * float(np.mean(2 * hits / np.where(rows + called > 0, rows + called, 1)))


def _rmse(outcomes: Outcomes, truth: Truth) -> float:
    return _mean((outcomes.predicted - outcomes.truth) ** 2, outcomes) ** 0.5


def _accuracy(outcomes: Outcomes, truth: Truth) -> float:
    return 100 * _mean(outcomes.truth == outcomes.predicted, outcomes)


ACCURACY = Metric("accuracy", "the share of rows answered rightly", _accuracy, is_percent=True)
BALANCED_ACCURACY = Metric(
    "balanced accuracy", "accuracy with every class counting equally", _balanced_accuracy, is_percent=True
)
F1 = Metric(
    "F1",
    "high only if few rows of a class are missed, and few are wrongly called so; for the rarer of two "
    "classes, or the mean over more",
    _f1,
    is_percent=True,
)
AUC = Metric(
    "AUC", "the chance that a row of a class is ranked above a row of another; 0.5 is guessing, and 1 perfect"
)
AVERAGE_PRECISION = Metric(
    "average precision",
    "how many of the rows ranked highest for a class are of it; guessing gives that class's share. For the "
    "rarer of two classes, or the mean over more",
)
LOG_LOSS = Metric(
    "log loss",
    "how surprised a model is by the true answers; lower is better, and 0 is perfect",
    lambda found, _: _mean(found.loss, found),
    higher_is_better=False,
)
RMSE = Metric(
    "RMSE",
    "the typical error in the label's own units, with large errors counting more; lower is better",
    _rmse,
    higher_is_better=False,
)
MEAN_ERROR = Metric(
    "mean error",
    "the mean size of the errors, in the label's own units",
    lambda found, _: _mean(np.abs(found.predicted - found.truth), found),
    higher_is_better=False,
)
RELATIVE_RMSE = Metric(
    "relative RMSE",
    "RMSE over the label's standard deviation; 1 is no better than the mean, and 0 perfect",
    lambda found, _: _mean(found.loss, found) ** 0.5,
    higher_is_better=False,
)

# By their names in results.csv.
FOR_CLASSES = {
    "overall_accuracy": ACCURACY,
    "overall_balanced_accuracy": BALANCED_ACCURACY,
    "overall_f1": F1,
    "auc": AUC,
    "average_precision": AVERAGE_PRECISION,
    "log_loss": LOG_LOSS,
}
FOR_VALUES = {"rmse": RMSE, "mae": MEAN_ERROR, "relative_rmse": RELATIVE_RMSE}
METRICS = FOR_CLASSES | FOR_VALUES


def applicable(truth: Truth) -> dict[str, Metric]:
    return FOR_VALUES if truth.classes is None else FOR_CLASSES


def is_imbalanced(truth: Truth) -> bool:
    return truth.classes is not None and truth.shares().iloc[0] > _IMBALANCED


def verdict_metric(truths: Sequence[Truth], metric: object = None, class_weight: object = None) -> Metric:
    """What a verdict rests on. It follows from the labels and the settings, never from a result."""
    if truths[0].classes is None:
        return RMSE if len(truths) == 1 else RELATIVE_RMSE
    if metric not in (None, "accuracy"):
        return METRICS[f"overall_{metric}"]
    if not any(map(is_imbalanced, truths)):
        return ACCURACY
    return LOG_LOSS if class_weight is None else BALANCED_ACCURACY  # such weights skew the probabilities


def measured(answers: Answers, truth: Truth, rows: np.ndarray, weight: np.ndarray | None) -> dict[str, float]:
    """Every metric that can be measured on these `rows` of one label."""
    outcomes = Outcomes.of(answers, truth, rows, weight)
    if not len(outcomes.row):
        return {}
    found = {name: own.of_label(outcomes, truth) for name, own in applicable(truth).items() if own.of_label}
    if truth.classes is None or len(truth.classes) > _MOST_RANKED_CLASSES:
        return found
    probabilities = answers.among(truth.classes)[0][~np.isnan(truth.coded[rows])]
    ranked = [k for k in _counted_classes(truth) if 0 < np.mean(outcomes.truth == k) < 1]
    for name, score in (("auc", roc_auc_score), ("average_precision", average_precision_score)):
        each = [
            score(outcomes.truth == k, probabilities[:, k], sample_weight=outcomes.weight) for k in ranked
        ]
        found |= {name: float(np.mean(each))} if each else {}
    return found


def task_names(data: Dataset, truths: Sequence[Truth], row: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The task of each of these rows. With several labels, each label of a task counts as a task."""
    if len(truths) == 1:
        return data.domain[row]
    names = np.array([truth.name for truth in truths], object)[label]
    return names if len(data.names) == 1 else names + ": " + data.domain[row]


def by_task(data: Dataset, truths: Sequence[Truth], outcomes: Outcomes) -> dict[str, dict[str, float]]:
    """Each task's accuracy and balanced accuracy, or its MSE over the labels' variance; by metric."""
    found: dict[str, dict[str, float]] = {}
    sizes = pd.Series(data.domain).value_counts(sort=False)
    listed = sizes.index[sizes.rank(method="first", ascending=False) <= MOST_LISTED_TASKS]
    for label, truth in enumerate(truths):
        own = outcomes.take(outcomes.label == label)
        names = task_names(data, truths, own.row, own.label)
        entries = pd.Series(own.row).groupby(data.domain[own.row]).indices
        # The variance of all a task's rows: that of a handful of test rows can be nearly zero.
        variances = pd.Series(truth.coded).groupby(data.domain).var(ddof=0)
        variances = variances.where(variances > 0, np.nanvar(truth.coded) or 1.0)
        for task in filter(entries.__contains__, listed):
            rows = own.take(entries[task])
            if truth.classes is None:
                values = {"nmse": _rmse(rows, truth) ** 2 / variances[task]}
            else:
                values = {
                    "accuracy": _accuracy(rows, truth),
                    "balanced_accuracy": _balanced_accuracy(rows, truth),
                }
            for metric, value in values.items():
                found.setdefault(metric, {})[names[entries[task][0]]] = value
    return found


def task_scores(
    method: str, seed: int, data: Dataset, truths: Sequence[Truth], outcomes: Outcomes
) -> list[Score]:
    """`by_task`, as rows of results.csv."""
    return [
        Score(method=method, task=task, seed=seed, metric=metric, value=value)
        for metric, values in by_task(data, truths, outcomes).items()
        for task, value in values.items()
    ]


def target_scores(answers: Answers, truth: Truth) -> dict[str, float]:
    """An adapter's RMSE, or its accuracy and, if the target has rows of no known class, its H-score.

    That is the harmonic mean of the known classes' mean accuracy and the unknown class's (Fu et al., 2020).
    """
    outcomes = Outcomes.of(answers, truth, np.arange(len(truth.coded)))
    if not isinstance(answers.target, Classes):
        return {"rmse": _rmse(outcomes, truth)}
    found, is_unknown = {"accuracy": _accuracy(outcomes, truth)}, outcomes.truth == answers.target.outputs - 1
    if answers.target.last_is_unknown and 0 < is_unknown.mean() < 1:
        known, unknown = (
            _balanced_accuracy(outcomes.take(rows), truth) for rows in (~is_unknown, is_unknown)
        )
        found["h_score"] = 2 * known * unknown / (known + unknown or 1)
    return found
