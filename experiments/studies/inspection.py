"""Reports on the inside of fitted models: t-SNE of their features, attention maps, and HGNN's diagnostics."""

import functools

import numpy as np
import pandas as pd
from etils import epath

from experiments.studies import adaptation, multitask, tables
from experiments.studies.embeddings import augmented_features, diagnostics
from experiments.studies.plots import Scatter, scatters
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.evaluation.proxies import features_of_both
from hgnn_jax.report import plots
from hgnn_jax.report.page import Report
from hgnn_jax.runs import inputs
from hgnn_jax.runs.adaptation import fit_adapter
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.multitask import fit_multitask
from hgnn_jax.runs.study import Fit, Result, Study, scores
from hgnn_jax.schema import labels

# As much as a page can show.
_MOST_TASKS = 4
_POINTS_PER_TASK = 400
_POINTS_PER_SIDE = 800
_MOST_CLASS_NODES = 300
_VALUE_COLOURS = 5

Maps = dict[str, tuple[np.ndarray, list[str]]]  # by level: the attention, and its nodes' names


class _TasksSeen(Result):
    panels: dict[str, Scatter]
    maps: Maps


class _SidesSeen(Result):
    title: str
    panel: Scatter


def _colours(whole: Dataset, rows: Dataset) -> np.ndarray:
    """An index for each of the `rows`: its class, or the quantile of its value."""
    if whole.kind != "regression":
        return labels.positions(rows.labels(), pd.unique(whole.labels()))
    ranks = pd.Series(labels.as_values(rows.labels(), len(rows))).rank(pct=True).to_numpy()
    return np.ceil(ranks * _VALUE_COLOURS).astype(int) - 1


def _attention_maps(model: MultiTaskEstimator) -> Maps:
    found, maps = model.learnt_.diagnostics, Maps()
    if found.task_attention is not None:
        maps["task"] = found.task_attention, list(model.tasks_)
    if found.class_attention is not None:
        names, shown = (
            [f"{task}/{name}" for task in model.tasks_ for name in model.classes_],
            _MOST_CLASS_NODES,
        )
        maps["class"] = found.class_attention[:shown, :shown], names[:shown]
    return maps


def inspect_multitask(
    study: Study, report: Report, data: Dataset, given: Given, fraction: float
) -> pd.DataFrame:
    """Fits one model without and with HGNN on the first seed's split, and reports what each has learnt."""
    prepared, train = inputs.for_many_fits(data, given), multitask.split(data, fraction, 0)

    def fit(augment: str, checkpoints: epath.Path) -> _TasksSeen:
        rows, settings = (
            prepared.data.take(train),
            {**prepared.given, "augment": augment, **inputs.UNCALIBRATED},
        )
        model = inputs.without_unused(
            functools.partial(fit_multitask, rows, checkpoints=checkpoints), settings
        )
        panels = {}
        for side, mask in (("training", train), ("test", ~train)):
            for task in data.names[:_MOST_TASKS]:
                if len(rows := prepared.data.take(mask & (data.domain == task)).sample(_POINTS_PER_TASK)):
                    features = augmented_features(model, rows.x, task, rows.y if mask is train else None)
                    panels[f"{task}, {side}"] = Scatter(
                        points=plots.tsne(features),
                        colour=_colours(data, rows),
                        group=rows.domain,
                    )
        found = [
            Score(method="HGNN", task=task, seed=0, metric=metric, value=float(value))
            for metric, values in diagnostics(model).items()
            for task, value in zip(model.tasks_, values, strict=True)
        ]
        return _TasksSeen(scores=found, panels=panels, maps=_attention_maps(model))

    fits = [Fit(("inspect", augment), functools.partial(fit, augment)) for augment in ("none", "hgnn")]
    without, with_hgnn = study.run(fits, spread=not prepared.encoding.finetune)
    table = scores([with_hgnn])
    report.heading("Diagnostics")
    report.text("Off-diagonal weight: a row's summed weight to other rows in the graph; its self-loop is 1.")
    report.text("Spread: the class embeddings' mean distance from their centre, over their length.")
    report.table(table.pivot_table("value", "task", "metric", sort=False).map("{:.2g}".format))
    for level, (matrix, names) in with_hgnn["maps"].items():
        report.figure(plots.heat_maps({f"{level} attention": matrix}, names), "First layer; rows sum to 1.")
    for name, result in (("without", without), ("with", with_hgnn)):
        report.heading(f"t-SNE {name} HGNN", printed=False)
        caption = "Coloured by true label. With HGNN, a test row carries its predicted class's embedding."
        report.figure(scatters(result["panels"], min(_MOST_TASKS, len(data.names))), caption)
    return table


def inspect_adaptation(
    study: Study, report: Report, data: Dataset, pair: adaptation.Pair, given: Given, method: str
) -> pd.DataFrame:
    """t-SNE of source and target in the features of source only and of `method`."""
    prepared = inputs.for_many_fits(data, given)
    source, target = prepared.data.take(pair.source), prepared.data.take(pair.target)

    def fit(name: str, checkpoints: epath.Path) -> _SidesSeen:
        fit = functools.partial(fit_adapter, source, target, checkpoints=checkpoints)
        model = inputs.without_unused(fit, {**prepared.given, "method": name})
        sides = source.sample(_POINTS_PER_SIDE), target.sample(_POINTS_PER_SIDE)
        panel = Scatter(
            points=plots.tsne(features_of_both(model, *sides)),
            colour=np.repeat([0, 1], [len(side) for side in sides]),
            group=np.concatenate([side.domain for side in sides]),
        )
        accuracy = 100 * model.score(target.x, target.labels())
        score = Score(method=name, task=pair.name, seed=0, metric="accuracy", value=accuracy)
        return _SidesSeen(scores=[score], title=f"{name}: {accuracy:.1f}% on the target", panel=panel)

    names = dict.fromkeys(("source_only", method))
    fits = [Fit(("inspect", name), functools.partial(fit, name)) for name in names]
    results = study.run(fits, spread=not prepared.encoding.finetune)
    figure = scatters({result["title"]: result["panel"] for result in results})
    report.heading(f"{pair.name} before and after adaptation")
    report.text("Target accuracy, %.")
    report.table(tables.summary(scores(results), "accuracy").drop(columns="mean"))
    report.figure(figure, "t-SNE of the bottleneck's features, coloured by domain.")
    study.write("tsne.png", figure)
    return scores(results)
