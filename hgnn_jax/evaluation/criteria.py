"""What the reports judge by, over all held-out rows together; and how to say it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth
from hgnn_jax.methods.decisions import f1_classes

_LOPSIDED = 0.6  # if one class has more of the rows, accuracy mostly counts that class
_MOST_RANKED_CLASSES = 200


class Criterion(NamedTuple):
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
        """With the digits that suit a number `like` this."""
        if self.is_percent:
            return f"{value:.1f}"
        size = abs(value if like is None else like)
        return f"{value:,.{max(0, 2 - int(np.floor(np.log10(size)))) if 0 < size < np.inf else 3}f}"

    def amount(self, value: float) -> str:
        return self.show(value) + "%" * self.is_percent


def _mean(values: np.ndarray, outcomes: Outcomes) -> float:
    return float(values @ outcomes.weight / outcomes.weight.sum())


def _counts(outcomes: Outcomes, truth: Truth) -> list[np.ndarray]:
    """For each class: its rows, the rows that were called so, and the rows that are both."""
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
    """The rarer of two, or all of more."""
    assert truth.classes is not None
    return f1_classes(np.bincount(truth.coded[truth.coded >= 0].astype(int), minlength=len(truth.classes)))


def _f1(outcomes: Outcomes, truth: Truth) -> float:
    rows, called, hits = (each[_counted_classes(truth)] for each in _counts(outcomes, truth))
    return 100 * float(np.mean(2 * hits / np.where(rows + called > 0, rows + called, 1)))


def _rmse(outcomes: Outcomes, truth: Truth) -> float:
    return _mean((outcomes.predicted - outcomes.truth) ** 2, outcomes) ** 0.5


def _accuracy(outcomes: Outcomes, truth: Truth) -> float:
    return 100 * _mean(outcomes.truth == outcomes.predicted, outcomes)


ACCURACY = Criterion("accuracy", "the share of rows answered rightly", _accuracy, is_percent=True)
BALANCED_ACCURACY = Criterion(
    "balanced accuracy", "accuracy with every class counting equally", _balanced_accuracy, is_percent=True
)
F1 = Criterion(
    "F1",
    "high only if few rows of a class are missed, and few are wrongly called so; for the rarer of two "
    "classes, or the mean over more",
    _f1,
    is_percent=True,
)
AUC = Criterion(
    "AUC", "the chance that a row of a class is ranked above a row of another; 0.5 is guessing, and 1 perfect"
)
AVERAGE_PRECISION = Criterion(
    "average precision",
    "how many of the rows ranked highest for a class are of it; guessing gives that class's share. For the "
    "rarer of two classes, or the mean over more",
)
LOG_LOSS = Criterion(
    "log loss",
    "how surprised a model is by the true answers; lower is better, and 0 is perfect",
    lambda found, _: _mean(found.loss, found),
    higher_is_better=False,
)
RMSE = Criterion(
    "RMSE",
    "the typical error in the label's own units, with large errors counting more; lower is better",
    _rmse,
    higher_is_better=False,
)
MEAN_ERROR = Criterion(
    "mean error",
    "the mean size of the errors, in the label's own units",
    lambda found, _: _mean(np.abs(found.predicted - found.truth), found),
    higher_is_better=False,
)
RELATIVE_RMSE = Criterion(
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
CRITERIA = FOR_CLASSES | FOR_VALUES


def suited(truth: Truth) -> dict[str, Criterion]:
    return FOR_VALUES if truth.classes is None else FOR_CLASSES


def is_lopsided(truth: Truth) -> bool:
    return truth.classes is not None and truth.shares().iloc[0] > _LOPSIDED


def deciding(truths: Sequence[Truth], metric: object = None, class_weight: object = None) -> Criterion:
    """What a verdict rests on. It follows from the labels and the settings, never from a result."""
    if truths[0].classes is None:
        return RMSE if len(truths) == 1 else RELATIVE_RMSE
    if metric not in (None, "accuracy"):
        return CRITERIA[f"overall_{metric}"]
    if not any(map(is_lopsided, truths)):
        return ACCURACY
    return LOG_LOSS if class_weight is None else BALANCED_ACCURACY  # such weights skew the probabilities


def measured(answers: Answers, truth: Truth, rows: np.ndarray, weight: np.ndarray | None) -> dict[str, float]:
    """Every criterion that can be measured on these `rows` of one label."""
    outcomes = Outcomes.of(answers, truth, rows, weight)
    if not len(outcomes.row):
        return {}
    found = {name: own.of_label(outcomes, truth) for name, own in suited(truth).items() if own.of_label}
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
