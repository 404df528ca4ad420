"""Did adaptation help? What can be said without target labels, and the score if there are any."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import log
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.evaluation import plots
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.evaluation.proxies import class_shares, separability
from hgnn_jax.workflows.report import Report

_TITLES = {
    "proxy_agreement": "agreement with source only",
    "proxy_confidence": "mean confidence",
    "proxy_share_gap": "class shares' gap to the source's",
    "proxy_separability": "domain separability (50 is aligned)",
}
_MOST_BARS = 40  # classes whose names can be read in one plot


def describe(
    report: Report, models: Mapping[str, DomainAdapter], source: Dataset, target: Dataset
) -> pd.DataFrame:
    """Adds the evidence to a report and returns it as scores. The first model is source only."""
    first = next(iter(models.values()))
    classes, probabilities = first.classes_, {name: m.predict_proba(target.x) for name, m in models.items()}
    unadapted = next(iter(probabilities.values())).argmax(1)
    source_shares = class_shares(labels.positions(source.labels(), classes), len(classes))
    shares, values = {"source labels": source_shares}, {}
    for name, p in probabilities.items():
        shares[name] = class_shares(p.argmax(1), len(classes))
        found = {
            "proxy_agreement": (p.argmax(1) == unadapted).mean(),
            "proxy_confidence": p.max(1).mean(),
            "proxy_share_gap": np.abs(shares[name] - source_shares).sum() / 2,
            "proxy_separability": separability(models[name], source, target),
        }
        values[name] = {metric: 100 * float(value) for metric, value in found.items()}
    report.heading("Did it help? Evidence without target labels, %")
    report.text(
        "These are proxies: they can improve while accuracy falls. A few labelled target rows tell more."
    )
    report.table(pd.DataFrame(values).rename(index=_TITLES).round(1))
    largest = (100 * pd.DataFrame(shares, classes)).nlargest(_MOST_BARS, list(shares)[-1]).sort_index()
    report.figure(
        plots.bars(largest, "share of rows, %"),
        "Class shares: the source's, and those predicted on the target.",
    )
    if target.y is not None:
        known = ~pd.isna(target.y)
        if strangers := int((labels.positions(target.y[known], classes) < 0).sum()):
            log.warning("%d target labels are not among the source's classes, and count as errors", strangers)
        for name, p in probabilities.items():
            values[name]["accuracy"] = 100 * first.learnt_.target.score(p[known], target.y[known])
        report.heading(f"Accuracy on the {known.sum():,} labelled target rows, %")
        report.text("Those labels were used for this score and nothing else.")
        report.table(pd.DataFrame(values).loc[["accuracy"]].round(1))
    return pd.DataFrame(
        Score(method=name, task="target", seed=first.seed, metric=metric, value=value)
        for name, found in values.items()
        for metric, value in found.items()
    )


def describe_choice(report: Report, model: DomainAdapter) -> None:
    """What `auto` chose, and why."""
    if choice := model.recipe_.get("choice"):
        report.heading("The choice of method, made without target labels")
        report.text(choice["reason"])
        report.table(pd.DataFrame(choice["scores"]).round(3))
