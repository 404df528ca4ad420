"""Adaptation methods against each other on pairs of domains. Target labels only score, unless handed over."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict, cast, get_args

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.errors import InputError
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.encoders.targets import Classes
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter, DomainRegressor
from hgnn_jax.evaluation import plots, tables
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.evaluation.target_scores import estimate_errors, target_scores
from hgnn_jax.methods.adversarial import ClassLayer
from hgnn_jax.methods.registry import ADAPTATION_METHODS
from hgnn_jax.workflows import inputs
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.report import Report
from hgnn_jax.workflows.study import Fit, Result, Study, scores

CANDIDATE = "accuracy of candidate "  # starts the name of a metric of `auto`'s
_CURVES = {
    "classification": "source classification loss",
    "regression": "source regression loss",
    "domain": "discriminator loss",
    "divergence": "divergence between class relationships",
}
_MOST_CLASSES_MAPPED = 100  # that a heat map can show
_MOST_PAIR_COLUMNS = 6  # that a terminal shows
_LEAST_LOSS = 0.05  # in points: less does not show in the table


class TrainingRecord(TypedDict, total=False):
    """What the report shows of one fit."""

    curves: dict[str, plots.Curve]
    relationships: dict[str, np.ndarray]  # of the classifier and of the discriminator
    classes: list[object]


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


class Kept(NamedTuple):
    """Masks over one data set: the rows that a domain keeps when it is on that side."""

    source: np.ndarray | bool = True
    target: np.ndarray | bool = True


ALL_ROWS = Kept()


def ordered_pairs(data: Dataset, only: Sequence[str] | None = None, rows: Kept = ALL_ROWS) -> list[Pair]:
    """Every ordered pair of domains, or `only` those written `source:target`."""
    pairs = {f"{s}:{t}": (s, t) for s, t in itertools.permutations(data.names, 2)}
    if not pairs or set(only or ()) - set(pairs):
        raise InputError(f"the pairs of domains in {data.origin} are: {', '.join(pairs) or 'none'}")
    return [
        Pair(f"{s}->{t}", (data.domain == s) & rows.source, (data.domain == t) & rows.target)
        for s, t in (pairs[name] for name in only or pairs)
    ]


def fitted(
    source: Dataset,
    target: Dataset,
    given: Given,
    checkpoints: epath.Path | None,
    handed: np.ndarray | None = None,
) -> Adapter:
    """`handed` is a mask of the target's rows whose labels may be learnt from."""
    y, y_target = source.labels(), None
    if handed is not None and handed.any():
        y_target = np.where(handed, target.labels(), None)  # type: ignore[call-overload]
    model = (DomainRegressor if source.kind == "regression" else DomainAdapter)(checkpoint_dir=checkpoints)
    if isinstance(model, DomainAdapter) and labels.are_measurements(y):  # but said to be classes
        y = y.astype(str)
    return model.set_params(**given).fit(source.x, y, target.x, source.domain, y_target)


def answers(model: Adapter, target: Dataset) -> np.ndarray:
    """Probabilities, or values."""
    return getattr(model, "predict_proba", model.predict)(target.x)


def _handed(target: Dataset, count: int, seed: int) -> np.ndarray:
    """A mask of so many random rows of each class, but never its last one."""
    y = pd.Series(target.labels()).sample(frac=1, random_state=seed)
    place, size = y.groupby(y).cumcount(), y.groupby(y).transform("size")
    return (place < np.minimum(count, size - 1)).sort_index().to_numpy()


def training_record(model: Adapter) -> TrainingRecord:
    record = TrainingRecord(curves={name: plots.thinned(values) for name, values in model.history_.items()})
    if (
        isinstance(model, DomainAdapter)
        and "divergence" in model.history_
        and len(model.classes_) <= _MOST_CLASSES_MAPPED
    ):
        frames = {layer: model.class_relationships(layer) for layer in get_args(ClassLayer)}
        record["relationships"] = {layer: frame.to_numpy().round(4) for layer, frame in frames.items()}
        record["classes"] = list(frames["classifier"])
    return record


def _measured(model: DomainAdapter, target: Dataset, scored: np.ndarray) -> dict[str, float]:
    """On the target's rows in the mask `scored`."""
    coding, y = cast(Classes, model.learnt_.target), target.labels()[scored]
    probabilities = model.predict_proba(target.take(scored).x)
    values = target_scores(coding, probabilities, y) | estimate_errors(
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
        settings, handed = (
            {**prepared.given, **methods[name], "seed": seed},
            _handed(target, labels_per_class, seed),
        )
        model = cast(DomainAdapter, fitted(source, target, settings, checkpoints, handed))
        rows = [
            Score(method=name, task=pair.name, seed=seed, metric=metric, value=value)
            for metric, value in _measured(model, target, ~handed).items()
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


def describe_training(report: Report, records: Mapping[str, TrainingRecord], where: str) -> None:
    """Loss curves, the divergence over training, and the class relationships, by method."""
    panels = {
        title: {name: record["curves"][key] for name, record in records.items() if key in record["curves"]}
        for key, title in _CURVES.items()
    }
    if panels := {title: lines for title, lines in panels.items() if lines}:
        report.heading("Training", printed=False)
        report.figure(plots.curves(panels), f"On {where}.")
    for name, record in records.items():
        if "relationships" in record:
            figure = plots.heat_maps(record["relationships"], record["classes"], signed=True)
            report.figure(
                figure, f"{name}: partial correlations between the classes at the last step, on {where}."
            )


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
    report.figure(plots.dots(means, "target accuracy, %"), "The mean over pairs; a grey dot is one seed.")
    records = {result["method"]: result for result in results if "curves" in result}
    describe_training(report, records, f"{results[0]['pair']}, first seed")
    return table
