"""What can be said of adaptation without target labels."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.evaluation.proxies import class_shares, separability
from hgnn_jax.report import plots
from hgnn_jax.report.page import Report
from hgnn_jax.schema import labels

Values: TypeAlias = dict[str, dict[str, float]]  # by method and metric

# By the name in results.csv or in `recipe_["choice"]`: the name to show, and its meaning.
_TERMS = {
    "proxy_agreement": ("agreement", "the target rows that get the same class as without adaptation"),
    "proxy_confidence": (
        "confidence",
        "the mean probability of the predicted class; worry if it is near chance",
    ),
    "proxy_share_gap": (
        "change in the mix",
        "the share of rows by which the predicted classes differ from the source's mix",
    ),
    "proxy_mean": ("mean", "of the predictions; compare it with what you know of the target"),
    "proxy_deviation": ("deviation", "the predictions' standard deviation"),
    "proxy_change": ("change", "how far a typical prediction is from the one without adaptation"),
    "proxy_separability": (
        "separability",
        "how often, in percent, a linear model tells source from target by the features; 50 is chance",
    ),
    "neighbours agree beyond chance": (
        "neighbours agree",
        "how far similar target rows get the same class; 0 is chance, and 100 always",
    ),
    "weight of its gain": (
        "faith in that sign",
        "from 0 to 1, how far the source's true classes follow their neighbours",
    ),
    "loss on held-out source": (
        "cost in a trial",
        "the points of accuracy that the method lost in a trial on the source",
    ),
    "cross-validated accuracy": ("accuracy in a trial", "of a quick stand-in, on the labelled target rows"),
    "lead": (
        "net gain",
        "the gain in agreement, times the faith, less the cost and a margin; the highest wins",
    ),
    "share": ("share", "its weight in the mixture that was saved"),
    "cross-validated error": ("error in a trial", "on labelled target rows that it had not seen"),
}
_METHODS = {
    "source_only": "no adaptation",
    "standardised": "each domain's columns are moved onto common means and deviations",
    "centred": "the target's rows are moved onto the source's mean",
    "rada_pseudo": "RADA, which also trains on its best guesses at the target's labels",
}
_MOST_BARS = 40  # classes whose names can be read in one plot
_MUCH_NOVELTY = 0.25  # of the target's rows; closed sets of images seldom reach it


def _show(report: Report, table: pd.DataFrame, more: Mapping[str, str]) -> None:
    """Adds the table, and what its rows mean."""
    report.table(table.rename(index={name: title for name, (title, _) in _TERMS.items()}))
    report.terms(dict(_TERMS[name] for name in table.index if name in _TERMS) | dict(more))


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
    """Adds, and returns, the signs that need no target labels. The first model is the unadapted one."""
    model = list(models.values())[-1]
    classifies = isinstance(model, DomainAdapter)
    if isinstance(model, DomainAdapter):
        values = _class_proxies(answers, _source_shares(model, source))
    else:
        values = _value_proxies(answers)
    for name, each in models.items():
        values[name]["proxy_separability"] = 100 * separability(each, source, target)
    report.heading("Signs that need no target labels" + (", %" if classifies else ""))
    report.text("These are only proxies for accuracy: they can improve while the answers get worse.")
    _show(report, pd.DataFrame(values).map(("{:.1f}" if classifies else "{:.4g}").format, "ignore"), {})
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


def warn_of_novelty(report: Report, model: DomainAdapter, target: Dataset) -> float | None:
    """Returns the share of rows that it warned of, if any."""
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
        return share
    return None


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
        scores = pd.DataFrame(choice["scores"]).round(2)
        _show(report, scores, {name: _METHODS[name] for name in scores if name in _METHODS})
