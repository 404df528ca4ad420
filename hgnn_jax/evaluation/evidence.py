"""Did adaptation help? What can be said without target labels, and the score if there are any."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hgnn_jax.data.record import Dataset, log
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.evaluation import plots
from hgnn_jax.evaluation.baselines import logistic_regression
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.splits import training_rows

PROXIES = {
    "proxy_agreement": "agreement with source only",
    "proxy_confidence": "mean confidence",
    "proxy_share_gap": "class shares' gap to the source's",
    "proxy_separability": "domain separability (50 is aligned)",
}
_SAMPLE = 1000


def sample(data: Dataset, rows: int = _SAMPLE) -> Dataset:
    return data.take(np.sort(np.random.default_rng(0).permutation(len(data))[:rows]))


def separability(model: DomainAdapter, source: Dataset, target: Dataset) -> float:
    """The held-out balanced accuracy of telling the two sides apart from the model's features."""
    sides = [sample(side, min(_SAMPLE, len(source), len(target))) for side in (source, target)]
    x = np.concatenate([model.transform(side.x) for side in sides])
    side, keys = (
        np.repeat([0, 1], len(x) // 2),
        np.concatenate([side.row_keys().astype(str) for side in sides]),
    )
    if len(set(keys[side == 0])) < 4 or len(set(keys[side == 1])) < 4:
        return np.nan
    train, x = training_rows(keys, [side], 0.5, 0), x / (x.std() + 1e-12)
    right = logistic_regression(x[train], side[train]).predict(x[~train]) == side[~train]
    return float(pd.Series(right).groupby(side[~train]).mean().mean())


def describe(
    report: Report, models: Mapping[str, DomainAdapter], source: Dataset, target: Dataset
) -> pd.DataFrame:
    """Adds the evidence to a report and returns it as scores. The first model is source only."""
    first = next(iter(models.values()))
    classes, probabilities = first.classes_, {name: m.predict_proba(target.x) for name, m in models.items()}
    plain = next(iter(probabilities.values())).argmax(1)

    def shares(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=len(classes)) / len(codes)

    counts = {"source labels": shares(labels.positions(source.labels(), classes))}
    values: dict[str, dict[str, Any]] = {}
    for name, p in probabilities.items():
        counts[name] = shares(p.argmax(1))
        gap = np.abs(counts[name] - counts["source labels"]).sum() / 2
        found = (
            (p.argmax(1) == plain).mean(),
            p.max(1).mean(),
            gap,
            separability(models[name], source, target),
        )
        values[name] = {metric: 100 * float(value) for metric, value in zip(PROXIES, found, strict=True)}
    report.heading("Did it help? Evidence without target labels, %")
    report.text(
        "These are proxies: they can improve while accuracy falls. A few labelled target rows tell more."
    )
    report.table(pd.DataFrame(values).rename(index=PROXIES).round(1))
    largest = (100 * pd.DataFrame(counts, classes)).nlargest(40, list(counts)[-1]).sort_index()
    report.figure(
        plots.bars(largest, "share of rows, %"),
        "Class shares: the source's, and those predicted on the target.",
    )
    if target.y is not None:
        known = ~pd.isna(target.y)
        if strangers := int((labels.positions(target.y[known], classes) < 0).sum()):
            log.warning("%d target labels are not among the source's classes, and count as errors", strangers)
        for name, p in probabilities.items():
            values[name]["accuracy"] = 100 * labels.accuracy(p[known], target.y[known], classes)
        report.heading(f"Accuracy on the {known.sum():,} labelled target rows, %")
        report.text("Those labels were used for this score and nothing else.")
        report.table(pd.DataFrame(values).loc[["accuracy"]].round(1))
    rows = [
        {"method": name, "task": "target", "seed": first.seed, "metric": metric, "value": value}
        for name, found in values.items()
        for metric, value in found.items()
    ]
    return pd.DataFrame(rows)


def describe_choice(report: Report, model: DomainAdapter) -> None:
    """What `auto` chose, and why."""
    if choice := model.recipe_.get("choice"):
        report.heading("The choice of method, made without target labels")
        report.text(choice["reason"])
        report.table(pd.DataFrame(choice["scores"]).round(3))
