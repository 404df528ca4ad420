"""Adaptation methods against each other on pairs of domains. Target labels only score, unless handed over."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from etils import epath

from experiments.studies import tables
from experiments.studies.plots import dots
from hgnn_jax.core.errors import InputError
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.evaluation.metrics import Score, target_scores
from hgnn_jax.evaluation.outcomes import Answers, Truth
from hgnn_jax.methods.base import Estimates
from hgnn_jax.methods.registry import ADAPTATION_METHODS
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections.training import TrainingRecord, describe_training, training_record
from hgnn_jax.runs import inputs
from hgnn_jax.runs.adaptation import fit_adapter
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.study import Fit, Result, Study, scores

CANDIDATE = "accuracy of candidate "  # starts the name of a metric of `auto`'s
_MOST_PAIR_COLUMNS = 6  # that a terminal shows
_LEAST_LOSS = 0.05  # in points: less does not show in the table


class AdaptationResult(Result, TrainingRecord):
    method: str
    pair: str
    recipe: Mapping[str, object]


def table_rows() -> dict[str, Given]:
    """What a comparison can include: every method, and RADA in its other direction."""
    rows: dict[str, Given] = {name: {"method": name} for name in ADAPTATION_METHODS}
    return rows | {"rada_y_to_d": {"method": "rada", "direction": "y_to_d"}}


class Pair(NamedTuple):
    """Masks over one data set. The source may span several domains."""

    name: str
    source: np.ndarray
    target: np.ndarray


class RowFilter(NamedTuple):
    """Masks over one data set: the rows that a domain keeps when it is on that side."""

    source: np.ndarray | bool = True
    target: np.ndarray | bool = True


ALL_ROWS = RowFilter()


def ordered_pairs(data: Dataset, only: Sequence[str] | None = None, rows: RowFilter = ALL_ROWS) -> list[Pair]:
    """Every ordered pair of domains, or `only` those written `source:target`."""
    pairs = {f"{s}:{t}": (s, t) for s, t in itertools.permutations(data.names, 2)}
    if not pairs or set(only or ()) - set(pairs):
        raise InputError(f"the pairs of domains in {data.origin} are: {', '.join(pairs) or 'none'}")
    return [
        Pair(f"{s}->{t}", (data.domain == s) & rows.source, (data.domain == t) & rows.target)
        for s, t in (pairs[name] for name in only or pairs)
    ]


def _labelled_sample(target: Dataset, count: int, seed: int) -> np.ndarray:
    """A mask of so many random rows of each class, but never its last one."""
    y = pd.Series(target.labels()).sample(frac=1, random_state=seed)
    place, size = y.groupby(y).cumcount(), y.groupby(y).transform("size")
    return (place < np.minimum(count, size - 1)).sort_index().to_numpy()


def estimate_errors(
    target: Classes, answers: np.ndarray, y: np.ndarray, estimates: Estimates | None
) -> dict[str, float]:
    """In points: how far the mean confidence is from the accuracy, and any `estimates` from the truth."""
    accuracy, truth = target.score(answers, y), target.codes(y, len(y))
    errors = {"confidence_gap": abs(answers.max(1).mean() - accuracy)}
    if estimates is not None:
        shares = np.bincount(truth + 1, minlength=target.outputs + 1) / len(truth)  # first, those of no class
        errors["accuracy_error"] = abs(estimates.accuracy - accuracy)
        errors["shares_error"] = np.abs(shares - np.append(0, estimates.class_shares)).sum() / 2
    return {name: 100 * float(error) for name, error in errors.items()}


def _measured(model: DomainAdapter, target: Dataset, scored: np.ndarray) -> dict[str, float]:
    """On the target's rows in the mask `scored`."""
    coding, y = cast(Classes, model.learnt_.target), target.labels()[scored]
    probabilities = model.predict_proba(target.take(scored).x)
    values = target_scores(Answers(coding, probabilities), Truth.for_target(coding, y)) | estimate_errors(
        coding, probabilities, y, model.estimates_
    )
    values["discriminator_size"] = model.discriminator_size_
    if "divergence" in model.history_:
        values["divergence"] = float(model.history_["divergence"][-1])
    for candidate, predicted in getattr(model, "candidate_predictions_", {}).items():
        right = coding.codes(predicted[scored], len(y)) == coding.codes(y, len(y))
        values[CANDIDATE + candidate] = 100 * float(right.mean())
    return values


def compare(
    study: Study,
    data: Dataset,
    pairs: Sequence[Pair],
    methods: Mapping[str, Given],
    given: Given,
    seeds: int,
    labels_per_class: int = 0,
) -> list[AdaptationResult]:
    """Fits every method on every pair and seed, and scores the last step on the target. All get `given`.

    So many target rows of each class, others for each seed, are handed over with their labels and not scored.
    """
    if data.kind == "regression":
        raise InputError(f"{data.origin} is labelled with numbers, and this comparison needs classes")
    prepared = inputs.for_many_fits(data, given)

    def fit(name: str, pair: Pair, seed: int, checkpoints: epath.Path) -> AdaptationResult:
        source, target = prepared.data.take(pair.source), prepared.data.take(pair.target)
        settings, labelled_target_rows = (
            {**prepared.given, **methods[name], "seed": seed, **inputs.UNCALIBRATED},
            _labelled_sample(target, labels_per_class, seed),
        )
        fit = functools.partial(
            fit_adapter, source, target, checkpoints=checkpoints, labelled_target_rows=labelled_target_rows
        )
        model = cast(DomainAdapter, inputs.without_unused(fit, settings))
        rows = [
            Score(method=name, task=pair.name, seed=seed, metric=metric, value=value)
            for metric, value in _measured(model, target, ~labelled_target_rows).items()
        ]
        record = training_record(model) if seed == 0 and pair is pairs[0] else TrainingRecord()
        return {"method": name, "pair": pair.name, "recipe": model.recipe_, "scores": rows, **record}

    fits = [
        Fit(("adaptation", data.origin, name, pair.name, seed), functools.partial(fit, name, pair, seed))
        for name in methods
        for pair in pairs
        for seed in range(seeds)
    ]
    return study.run(fits, spread=not prepared.encoding.finetune)


def describe_h_scores(report: Report, table: pd.DataFrame) -> None:
    """If any were measured."""
    if (table.metric == "h_score").any():
        report.text("H-score, %: the harmonic mean of the accuracies on known classes and on unknown rows.")
        report.table(tables.summary(table, "h_score", _MOST_PAIR_COLUMNS))


def describe(report: Report, data: Dataset, results: Sequence[AdaptationResult]) -> pd.DataFrame:
    """Adds the comparison to a report, and returns its scores."""
    table = scores(results)
    means, summary = tables.by_seed(table, "accuracy"), tables.summary(table, "accuracy")
    report.heading(f"Adaptation on {data.origin}: target accuracy at the last step, %")
    report.text(f"{tables.spread_note(len(means))}.")
    report.table(summary if summary.shape[1] - 1 <= _MOST_PAIR_COLUMNS else summary.T)
    describe_h_scores(report, table)
    other = table.pivot_table("value", "method", "metric", sort=False)
    other = other.reindex(columns=["discriminator_size", "divergence"])
    shown = {
        "discriminator parameters": other["discriminator_size"].dropna().map("{:,.0f}".format),
        "final divergence": other["divergence"].dropna().map("{:.2f}".format),
    }
    report.table(pd.DataFrame(shown, list(means)))
    if "source_only" in means:
        by_pair = table[table.metric == "accuracy"].pivot_table("value", "task", "method", sort=False)
        for name in means.columns.drop("source_only"):
            lost = by_pair.index[by_pair[name] < by_pair["source_only"] - _LEAST_LOSS]
            losses = f" Lost on {', '.join(lost)}." if len(lost) else ""
            report.text(tables.verdict(table, "accuracy", name, ["source_only"]) + losses)
    report.figure(dots(means, "target accuracy, %"), "The mean over pairs; a grey dot is one seed.")
    records = {result["method"]: result for result in results if "curves" in result}
    describe_training(report, records, f"{results[0]['pair']}, first seed")
    return table
