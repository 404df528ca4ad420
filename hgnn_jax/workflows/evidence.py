"""Did adaptation help? What can be said without target labels, and the score if there are any."""

from collections.abc import Mapping
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import log
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset
from hgnn_jax.encoders.targets import Classes
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.evaluation import plots
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.evaluation.proxies import class_shares, separability
from hgnn_jax.evaluation.target_scores import target_scores
from hgnn_jax.methods.shift.anchors import FOLDS
from hgnn_jax.workflows.report import Report

Values: TypeAlias = dict[str, dict[str, float]]  # by method and metric

_TITLES = {
    "proxy_agreement": "agreement with source only",
    "proxy_confidence": "mean confidence",
    "proxy_share_gap": "class shares' gap to the source's",
    "proxy_mean": "mean prediction",
    "proxy_deviation": "its deviation",
    "proxy_change": "typical change from source only",
    "proxy_separability": "domain separability (50 is aligned)",
    "h_score": "H-score (known and unknown rows count equally)",
    "rmse": "RMSE",
}
_MOST_BARS = 40  # classes whose names can be read in one plot
_MUCH_NOVELTY = 0.2  # of the target's rows; closed sets of images stayed well below it


def _shown(values: Values, classifies: bool) -> pd.DataFrame:
    table = pd.DataFrame(values).rename(index=_TITLES)
    return table.round(1) if classifies else table.map("{:.4g}".format)


def _class_proxies(answers: Mapping[str, np.ndarray], source_shares: np.ndarray) -> Values:
    unadapted, classes = next(iter(answers.values())).argmax(1), len(source_shares)
    return {
        name: {
            "proxy_agreement": 100 * float((p.argmax(1) == unadapted).mean()),
            "proxy_confidence": 100 * float(p.max(1).mean()),
            "proxy_share_gap": 50 * float(np.abs(class_shares(p.argmax(1), classes) - source_shares).sum()),
        }
        for name, p in answers.items()
    }


def _value_proxies(answers: Mapping[str, np.ndarray]) -> Values:
    unadapted = next(iter(answers.values()))
    return {
        name: {
            "proxy_mean": float(values.mean()),
            "proxy_deviation": float(values.std()),
            "proxy_change": float(np.sqrt(np.mean((values - unadapted) ** 2))),
        }
        for name, values in answers.items()
    }


def _source_shares(model: DomainAdapter, source: Dataset) -> np.ndarray:
    return class_shares(labels.positions(source.labels(), model.classes_), len(model.classes_))


def describe_proxies(
    report: Report,
    models: Mapping[str, Adapter],
    answers: Mapping[str, np.ndarray],
    source: Dataset,
    target: Dataset,
) -> Values:
    """The first model is source only. `answers` has each one's for the `target`."""
    model = list(models.values())[-1]
    classifies = isinstance(model, DomainAdapter)
    if isinstance(model, DomainAdapter):
        values = _class_proxies(answers, _source_shares(model, source))
    else:
        values = _value_proxies(answers)
    for name, each in models.items():
        values[name]["proxy_separability"] = 100 * separability(each, source, target)
    report.heading("Did it help? Evidence without target labels" + (", %" if classifies else ""))
    report.text(
        "These are proxies: they can improve while answers worsen. A few labelled target rows tell more."
    )
    report.table(_shown(values, classifies))
    return values


def describe_estimates(
    report: Report, model: DomainAdapter, answers: Mapping[str, np.ndarray], source: Dataset
) -> dict[str, float]:
    """What the model expects of the target, and the class shares that each method's `answers` have."""
    classes, estimates = model.classes_, model.estimates_
    shares = {"source labels": _source_shares(model, source)}
    shares |= {name: class_shares(p.argmax(1), len(classes)) for name, p in answers.items()}
    shares |= {"estimated": estimates.class_shares} if estimates else {}
    table = 100 * pd.DataFrame(shares, classes)
    report.heading("What to expect on the target", printed=estimates is not None)
    if estimates:
        rows = "the rows that it takes for known" if model.unknown is not None else "the target"
        largest = ", ".join(f"'{name}' {share:.0f}%" for name, share in table.estimated.nlargest(5).items())
        report.text(
            f"Estimated accuracy on {rows}: {estimates.accuracy:.0%}. On the development data, such an "
            f"estimate was off by {100 * estimates.accuracy_error:.0f} points on average, and in single "
            "cases by 20 or more."
        )
        report.text(
            f"Estimated class shares: {largest}{', ...' if len(classes) > 5 else '.'} On the development "
            f"data, such estimates put {estimates.shares_error:.0%} of the rows into the wrong share."
        )
    shown = table[table.index.isin(table.nlargest(_MOST_BARS, table.columns[-1]).index)]
    report.figure(plots.bars(shown, "share of rows, %"), "Class shares: the source's, and the target's.")
    return {"estimated_accuracy": 100 * estimates.accuracy} if estimates else {}


def warn_of_novelty(report: Report, model: DomainAdapter, target: Dataset) -> None:
    if (
        model.unknown is None
        and model.learnt_.novelty
        and (share := model.novel_share(target.x)) >= _MUCH_NOVELTY
    ):
        warning = (
            f"{share:.0%} of the rows of {target.origin} look like no class of the source, yet each is given "
            "one, and the confidence and the estimates do not allow for that. If the target may have other "
            "classes, run again with --unknown LABEL"
        )
        log.warning("%s", warning)
        report.text(f"Warning: {warning}.", printed=False)


def describe_scores(
    report: Report, model: Adapter, answers: Mapping[str, np.ndarray], y: np.ndarray, cross_validated: bool
) -> Values:
    """`answers` has each method's for the target's labelled rows, whose labels are `y`."""
    coding, classifies = model.learnt_.target, isinstance(model, DomainAdapter)
    if classifies and (strangers := int((cast(Classes, coding).codes(y, len(y)) < 0).sum())):
        log.warning("%d target labels are not among the source's classes, and count as errors", strangers)
    values = {name: target_scores(coding, own, y) for name, own in answers.items()}
    rows = f"the {len(y):,} labelled target rows"
    report.heading(f"Accuracy on {rows}, %" if classifies else f"Error on {rows}, in the label's units")
    report.text(
        f"Cross-validated in {FOLDS} folds: no row is scored by a model that saw its label. Source only "
        "learns from the same labels. The saved models have learnt from them all."
        if cross_validated
        else "Those labels were used for this score and nothing else."
    )
    report.table(_shown(values, classifies))
    return values


def as_scores(parts: list[Values], seed: int) -> pd.DataFrame:
    return pd.DataFrame(
        Score(method=name, task="target", seed=seed, metric=metric, value=value)
        for values in parts
        for name, found in values.items()
        for metric, value in found.items()
    )


def describe_choice(report: Report, model: Adapter, with_labels: bool) -> None:
    """What `auto` chose, and why."""
    if choice := model.recipe_.get("choice"):
        report.heading(f"The choice of method, made {'with' if with_labels else 'without'} target labels")
        report.text(choice["reason"])
        report.table(pd.DataFrame(choice["scores"]).round(3))
