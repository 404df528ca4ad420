"""Adaptation methods against each other on pairs of domains. Target labels only score."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.evaluation import plots, tables
from hgnn_jax.evaluation.inputs import for_estimators
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.study import Fit, Result, Study, scores

METHODS: dict[str, dict[str, Any]] = {
    "source_only": {"method": "source_only"},
    "dann": {"method": "dann"},
    "mada": {"method": "mada"},
    "multiclass": {"method": "multiclass"},
    "rada": {"method": "rada"},
    "rada_y_to_d": {"method": "rada", "direction": "y_to_d"},
    "centred": {"method": "centred"},
    "rada_pseudo": {"method": "rada_pseudo"},
    "auto": {"method": "auto"},
}
_CURVES = {"classification": "source classification loss", "domain": "discriminator loss"}


class Pair(NamedTuple):
    """Masks over one data set. The source may span several domains."""

    name: str
    source: np.ndarray
    target: np.ndarray


def ordered_pairs(data: Dataset, only: Sequence[str] | None = None, target_rows: Any = True) -> list[Pair]:
    """Every ordered pair of domains, or `only` those written `source:target`."""
    pairs = {f"{s}:{t}": (s, t) for s, t in itertools.permutations(data.names, 2)}
    if not pairs or set(only or ()) - set(pairs):
        raise InputError(f"the pairs of domains in {data.origin} are: {', '.join(pairs) or 'none'}")
    return [
        Pair(f"{s}->{t}", data.domain == s, (data.domain == t) & target_rows)
        for s, t in (pairs[name] for name in only or pairs)
    ]


def training_record(model: DomainAdapter) -> Result:
    """What the report shows of one fit."""
    record: Result = {"curves": {name: plots.thinned(values) for name, values in model.history_.items()}}
    if "divergence" in model.history_ and len(model.classes_) <= 100:
        sides = ("classifier", "discriminator")
        record["relationships"] = {
            side: model.class_relationships(side).to_numpy().round(4) for side in sides
        }
        record["classes"] = model.classes_
    return record


def compare(
    study: Study,
    data: Dataset,
    pairs: Sequence[Pair],
    methods: Mapping[str, Mapping[str, Any]],
    settings: Mapping[str, Any],
    seeds: int,
) -> list[Result]:
    """Fits every method on every pair and seed, and scores the last step on the target."""
    inputs, common = for_estimators(data, settings)

    def fit(name: str, pair: Pair, seed: int, checkpoints: epath.Path) -> Result:
        source, target = inputs.take(pair.source), inputs.take(pair.target)
        model = DomainAdapter(**{**common, **methods[name]}, seed=seed, checkpoint_dir=checkpoints)
        model.fit(source.x, source.y, X_target=target.x, domain=source.domain)
        values = {
            "accuracy": 100 * model.score(target.x, target.y),
            "discriminator_size": model.discriminator_size_,
        }
        if "divergence" in model.history_:
            values["divergence"] = float(model.history_["divergence"][-1])
        for candidate, predicted in getattr(model, "candidate_predictions_", {}).items():
            values[f"accuracy of candidate {candidate}"] = 100 * float(np.mean(predicted == target.y))
        rows = [
            {"method": name, "task": pair.name, "seed": seed, "metric": k, "value": v}
            for k, v in values.items()
        ]
        result = {"method": name, "pair": pair.name, "recipe": model.recipe_, "scores": rows}
        return result | (training_record(model) if seed == 0 and pair is pairs[0] else {})

    fits = [
        Fit(("adaptation", data.origin, name, pair.name, seed), functools.partial(fit, name, pair, seed))
        for name in methods
        for pair in pairs
        for seed in range(seeds)
    ]
    return study.run(fits, spread=not inputs.is_images)


def describe_training(report: Report, records: Mapping[str, Result], where: str) -> None:
    """Loss curves, the divergence over training, and the class relationships, by method."""
    titles = _CURVES | {"divergence": "divergence between class relationships"}
    panels = {
        title: {name: record["curves"][key] for name, record in records.items() if key in record["curves"]}
        for key, title in titles.items()
    }
    report.heading("Training", printed=False)
    report.figure(plots.curves({title: lines for title, lines in panels.items() if lines}), f"On {where}.")
    for name, record in records.items():
        if "relationships" in record:
            figure = plots.heat_maps(record["relationships"], record["classes"], signed=True)
            report.figure(
                figure, f"{name}: partial correlations between the classes at the last step, on {where}."
            )


def describe(report: Report, data: Dataset, results: Sequence[Result]) -> pd.DataFrame:
    """Adds the comparison to a report, and returns its scores."""
    table = scores(results)
    means, summary = tables.by_seed(table, "accuracy"), tables.summary(table, "accuracy")
    report.heading(f"Adaptation on {data.origin}: target accuracy at the last step, %")
    report.text(f"{tables.spread_note(len(means))}.")
    report.table(summary if summary.shape[1] <= 7 else summary.T)
    extras = table.pivot_table("value", "method", "metric", sort=False).reindex(
        columns=["discriminator_size", "divergence"]
    )
    formats = {"discriminator parameters": "{:,.0f}".format, "final divergence": "{:.2f}".format}
    report.table(
        pd.DataFrame(
            {k: extras.iloc[:, i].dropna().map(f) for i, (k, f) in enumerate(formats.items())}, list(means)
        )
    )
    if "source_only" in means:
        by_pair = table[table.metric == "accuracy"].pivot_table("value", "task", "method", sort=False)
        for name in means.columns.drop("source_only"):
            lost = by_pair.index[by_pair[name] < by_pair["source_only"] - 0.05]
            losses = f" Lost on {', '.join(lost)}." if len(lost) else ""
            report.text(tables.verdict(table, "accuracy", name, ["source_only"]) + losses)
    report.figure(plots.dots(means, "target accuracy, %"), "The mean over pairs; a grey dot is one seed.")
    records = {result["method"]: result for result in results if "curves" in result}
    describe_training(report, records, f"{results[0]['pair']}, first seed")
    return table
