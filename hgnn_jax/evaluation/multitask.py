"""Multi-task models against each other and against simple baselines, on held-out rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.evaluation import plots, tables
from hgnn_jax.evaluation.baselines import predict_baseline
from hgnn_jax.evaluation.inputs import for_estimators, frozen_features, frozen_settings
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.splits import training_rows
from hgnn_jax.evaluation.study import Fit, Result, Study, scores

Methods = Mapping[str, Mapping[str, Any]]  # a name to show, and the estimator's settings
_TITLES = {"accuracy": "test accuracy, %", "nmse": "test MSE over target variance"}


def paper_models(forms: Sequence[str] = ("tucker",)) -> dict[str, dict[str, Any]]:
    """DMTL, DMTRL and TNRMTL, each without and with HGNN."""
    models = {"DMTL": {"sharing": "dmtl"}}
    for sharing in ("dmtrl", "tnrmtl"):
        for form in forms:
            name = sharing.upper() + ("" if list(forms) == ["tucker"] else f" ({form})")
            models[name] = {"sharing": sharing, "form": form}
    return {
        name + suffix: model | {"augment": augment}
        for name, model in models.items()
        for suffix, augment in (("", "none"), (" + HGNN", "hgnn"))
    }


def estimator(data: Dataset, **settings: Any) -> MultiTaskClassifier | MultiTaskRegressor:
    return (MultiTaskClassifier if data.kind == "classification" else MultiTaskRegressor)(**settings)


def metric_of(data: Dataset) -> str:
    return "accuracy" if data.kind == "classification" else "nmse"


def baseline_names(data: Dataset) -> list[str]:
    model = "logistic" if data.kind == "classification" else "ridge"
    return [f"{model}, per task", f"{model}, pooled"]


def split(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    strata = [data.domain, data.labels()] if data.kind == "classification" else [data.domain]
    return training_rows(data.row_keys(), strata, fraction, seed)


def _task_scores(data: Dataset, test: np.ndarray, predicted: np.ndarray) -> list[dict[str, Any]]:
    y, tasks = data.labels(), data.domain[test]
    if data.kind == "classification":
        rows = pd.DataFrame({"task": tasks, "label": y[test], "value": 100.0 * (predicted == y[test])})
        by_class = rows.groupby(["task", "label"], sort=False).value.mean()
        found = {
            "accuracy": rows.groupby("task", sort=False).value.mean(),
            "balanced_accuracy": by_class.groupby("task", sort=False).mean(),
        }
    else:
        targets = labels.as_targets(y, len(y))
        errors = pd.Series((predicted - targets[test]) ** 2).groupby(tasks, sort=False).mean()
        # The variance of all a task's rows: that of a handful of test rows can be nearly zero.
        variance = pd.Series(targets).groupby(data.domain).var(ddof=0)[errors.index]
        found = {"nmse": errors / variance.where(variance > 0, targets.var() or 1.0)}
    return [
        {"task": t, "metric": metric, "value": v}
        for metric, values in found.items()
        for t, v in values.reindex(data.names).dropna().items()
    ]


def compare(
    study: Study,
    data: Dataset,
    methods: Methods,
    settings: Mapping[str, Any],
    seeds: int,
    fraction: float,
    baselines: bool = True,
) -> list[Result]:
    """Fits every method on every seed's split. `settings` go to all of them."""
    masks = [split(data, fraction, seed) for seed in range(seeds)]
    inputs, common = for_estimators(data, settings)
    frozen = frozen_features(data, settings) if baselines and inputs.is_images else inputs
    scaling = frozen_settings(data, settings).get("scaling", "auto")

    def fit(name: str, seed: int, checkpoints: epath.Path) -> Result:
        train, result = masks[seed], {"method": name, "seed": seed}
        if name in methods:
            old, new = inputs.take(train), inputs.take(~train)
            model = estimator(data, **{**common, **methods[name]}, seed=seed, checkpoint_dir=checkpoints)
            predicted = model.fit(old.x, old.y, old.domain).predict(new.x, new.domain)
            extra = {"loss": plots.thinned(model.history_["prediction"])}
        else:
            pooled, extra = name.endswith("pooled"), {}
            predicted = predict_baseline(frozen.take(train), frozen.take(~train), pooled, scaling)
        rows = [
            {"method": name, "task": r["task"], "seed": seed} | r
            for r in _task_scores(data, ~train, predicted)
        ]
        return result | extra | {"scores": rows}

    names = (baseline_names(data) if baselines else []) + list(methods)
    fits = [
        Fit(("multitask", data.origin, fraction, name, seed), functools.partial(fit, name, seed))
        for name in names
        for seed in range(seeds)
    ]
    return study.run(fits, spread=not inputs.is_images)


def describe(report: Report, data: Dataset, results: Sequence[Result], fraction: float) -> pd.DataFrame:
    """Adds the comparison to a report, and returns its scores."""
    table, metric = scores(results), metric_of(data)
    means = tables.by_seed(table, metric)
    report.heading(f"Multi-task on {data.origin}: {_TITLES[metric]}")
    report.text(f"{tables.spread_note(len(means))}, training on {fraction:.0%} of every task.")
    report.table(tables.summary(table, metric, most_tasks=8))
    for name in (name for name in means if name.endswith(" + HGNN") and name[:-7] in means):
        report.text(tables.verdict(table, metric, name, [name[:-7]]))
    rivals = [name for name in baseline_names(data) if name in means]
    if rivals:
        report.text(tables.verdict(table, metric, means.columns[-1], rivals))
    report.figure(plots.dots(means, _TITLES[metric]), "The mean over tasks; a grey dot is one seed.")
    if len(data.names) > 8:
        report.heading("Each task", printed=False)
        report.table(tables.summary(table, metric).T, printed=False)
    if metric == "accuracy":
        report.heading("Balanced accuracy (every class counts equally), %", printed=False)
        report.table(tables.summary(table, "balanced_accuracy", most_tasks=8), printed=False)
    losses = {r["method"]: r["loss"] for r in results if r["seed"] == 0 and "loss" in r}
    report.figure(plots.curves({"training loss": losses}), "The prediction loss in training, first seed.")
    return table


def describe_attention(report: Report, model: MultiTaskClassifier | MultiTaskRegressor) -> None:
    if model.task_attention_ is not None and len(model.tasks_) > 1:
        report.heading("Task attention", printed=False)
        figure = plots.heat_maps({"task attention": model.task_attention_}, list(model.tasks_))
        report.figure(figure, "How much each task (row) draws on each task (column). Rows sum to 1.")
