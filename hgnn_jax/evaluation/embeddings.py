"""Looking inside fitted models: t-SNE of their features, attention maps, and HGNN's diagnostics."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.evaluation import multitask, plots
from hgnn_jax.evaluation.adaptation import Pair
from hgnn_jax.evaluation.evidence import sample
from hgnn_jax.evaluation.inputs import for_estimators
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.study import Fit, Result, Study, scores


def augmented_features(model: Any, X: Any, task: Any, y: Any = None) -> np.ndarray:
    """Rows as the head sees them. Without `y`, as for test rows, the *predicted* class's embedding joins."""
    parts = [model.hidden_features(X)]
    tasks = labels.lookup(task, model.tasks_, len(parts[0]), "task")
    if model.task_embeddings_ is not None:
        parts.append(model.task_embeddings_[tasks])
    if getattr(model, "class_embeddings_", None) is not None:
        classes = labels.positions(model.predict(X, task) if y is None else y, model.classes_)
        parts.append(model.class_embeddings_[tasks, classes])
    return np.concatenate(parts, axis=1)


def diagnostics(model: Any) -> dict[str, np.ndarray]:
    """For each task: a row's weight to other rows in the graph, and its class embeddings' relative spread."""
    found = {"off_diagonal_weight": model.predictor_["off_diagonal"]}
    if (classes := getattr(model, "class_embeddings_", None)) is not None:
        spread = np.linalg.norm(classes - classes.mean(1, keepdims=True), axis=2).mean(1)
        found["class_embedding_spread"] = spread / np.maximum(np.linalg.norm(classes, axis=2).mean(1), 1e-30)
    return found


def _colours(data: Dataset, rows: Dataset) -> np.ndarray:
    if data.kind == "classification":
        return labels.positions(rows.labels(), pd.unique(data.labels()))
    return (pd.Series(labels.as_targets(rows.y, len(rows))).rank(pct=True).to_numpy() * 4.999).astype(int)


def inspect_multitask(
    study: Study, report: Report, data: Dataset, settings: Mapping[str, Any], fraction: float
) -> pd.DataFrame:
    """Fits one model without and with HGNN on the first seed's split, and reports what each has learnt."""
    (inputs, common), train = for_estimators(data, settings), multitask.split(data, fraction, 0)

    def fit(augment: str, checkpoints: epath.Path) -> Result:
        old = inputs.take(train)
        model = multitask.estimator(data, **common, augment=augment, checkpoint_dir=checkpoints)
        model.fit(old.x, old.y, old.domain)
        result: Result = {"scores": [], "panels": {}, "tasks": model.tasks_}
        for side, mask in (("training", train), ("test", ~train)):
            for task in data.names[:4]:
                if len(rows := sample(inputs.take(mask & (data.domain == task)), 400)):
                    features = augmented_features(model, rows.x, task, rows.y if side == "training" else None)
                    panel = {
                        "points": plots.tsne(features),
                        "colour": _colours(data, rows),
                        "group": rows.domain,
                    }
                    result["panels"][f"{task}, {side}"] = panel
        if augment == "hgnn":
            result["scores"] = [
                {"method": "HGNN", "task": task, "seed": 0, "metric": metric, "value": float(value)}
                for metric, values in diagnostics(model).items()
                for task, value in zip(model.tasks_, values, strict=True)
            ]
            result["maps"] = {"task": (model.task_attention_, model.tasks_)}
            if (attention := model.predictor_.get("class_attention")) is not None:
                names = [f"{task}/{name}" for task in model.tasks_ for name in model.classes_][:300]
                result["maps"]["class"] = attention[:300, :300], names
        return result

    fits = [Fit(("inspect", a), functools.partial(fit, a)) for a in ("none", "hgnn")]
    results = study.run(fits, spread=not inputs.is_images)
    table = scores(results)
    report.heading("Diagnostics")
    report.text("Off-diagonal weight: a row's summed weight to other rows in the graph; its self-loop is 1.")
    report.text("Spread: the class embeddings' mean distance from their centre, over their length.")
    report.table(table.pivot_table("value", "task", "metric", sort=False).map("{:.2g}".format))
    for level, (matrix, names) in results[1]["maps"].items():
        report.figure(plots.heat_maps({f"{level} attention": matrix}, names), "First layer; rows sum to 1.")
    for name, result in zip(("without", "with"), results, strict=True):
        report.heading(f"t-SNE {name} HGNN", printed=False)
        caption = "Coloured by true label. With HGNN, a test row carries its predicted class's embedding."
        report.figure(plots.scatters(result["panels"], min(4, len(data.names))), caption)
    return table


def inspect_adaptation(
    study: Study, report: Report, data: Dataset, pair: Pair, settings: Mapping[str, Any], method: str
) -> pd.DataFrame:
    """t-SNE of source and target in the features of source only and of `method`."""
    inputs, common = for_estimators(data, settings)
    source, target = inputs.take(pair.source), inputs.take(pair.target)

    def fit(name: str, checkpoints: epath.Path) -> Result:
        model = DomainAdapter(name, **common, checkpoint_dir=checkpoints).fit(source.x, source.y, target.x)
        sides, accuracy = [sample(source, 800), sample(target, 800)], 100 * model.score(target.x, target.y)
        panel = {
            "points": plots.tsne(np.concatenate([model.transform(side.x) for side in sides])),
            "colour": np.repeat([0, 1], [len(side) for side in sides]),
            "group": np.concatenate([side.domain for side in sides]),
        }
        row = {"method": name, "task": pair.name, "seed": 0, "metric": "accuracy", "value": accuracy}
        return {"scores": [row], "title": f"{name}: {accuracy:.1f}% on the target", "panel": panel}

    fits = [Fit(("inspect", m), functools.partial(fit, m)) for m in ("source_only", method)]
    results = study.run(fits, spread=not inputs.is_images)
    figure = plots.scatters({result["title"]: result["panel"] for result in results})
    report.heading(f"{pair.name} before and after adaptation")
    report.text("; ".join(result["title"] for result in results))
    report.figure(figure, "t-SNE of the bottleneck's features, coloured by domain.")
    study.write("tsne.png", figure)
    return scores(results)
