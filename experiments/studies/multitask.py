"""Multi-task models against each other and against simple baselines, on held-out rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import NotRequired, get_args

import numpy as np
import pandas as pd
from etils import epath

from experiments.studies import tables
from experiments.studies.plots import dots
from hgnn_jax.core.choices import Form, PaperAugment, PaperSharing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.baselines import encoded, simple_baselines
from hgnn_jax.evaluation.metrics import Score, task_scores
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, answers_of, truths
from hgnn_jax.evaluation.splits import strata_of, training_rows
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.report import plots
from hgnn_jax.report.page import Report
from hgnn_jax.runs import inputs
from hgnn_jax.runs.curves import Curve, thinned
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.multitask import baseline_settings, fit_multitask
from hgnn_jax.runs.study import Fit, Result, Study, scores

_WITH_HGNN = " + HGNN"  # ends the name of a model that is set against the same one without
_MOST_TASK_COLUMNS = 8  # that a terminal shows


class MultiTaskResult(Result):
    method: str
    seed: int
    loss: NotRequired[Curve]


def paper_models(forms: Sequence[Form] = (MultiTaskSettings.form,)) -> dict[str, Given]:
    """DMTL, DMTRL and TNRMTL, each without and with HGNN, by the name to show."""
    plain, *factorised = get_args(PaperSharing)
    models = {plain.upper(): {"sharing": plain}}
    for sharing in factorised:
        for form in forms:
            suffix = "" if list(forms) == [MultiTaskSettings.form] else f" ({form})"
            models[sharing.upper() + suffix] = {"sharing": sharing, "form": form}
    return {
        name + suffix: model | {"augment": augment}
        for name, model in models.items()
        for suffix, augment in (("", "none"), (_WITH_HGNN, "hgnn"))
    }


def main_metric(data: Dataset) -> str:
    return "nmse" if data.kind == "regression" else "accuracy"


def split(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    return training_rows(data.row_keys(), strata_of(data), fraction, seed)


def compare(
    study: Study,
    data: Dataset,
    models: Mapping[str, Given],
    given: Given,
    seeds: int,
    fraction: float,
    baselines: bool = True,
    with_confidence: bool = False,
) -> list[MultiTaskResult]:
    """Fits every one of `models`, named as it is to be shown, on every seed's split. All get `given`."""
    known, masks = truths(data), [split(data, fraction, seed) for seed in range(seeds)]
    prepared = inputs.for_many_fits(data, given)
    tunes = prepared.encoding.finetune
    frozen = inputs.frozen(data, given) if baselines and tunes else prepared

    terms = baseline_settings(frozen)

    def scored(name: str, seed: int, answers: Sequence[Answers]) -> MultiTaskResult:
        outcomes = Outcomes.of_labels(answers, known, np.flatnonzero(~masks[seed]), data.weight)
        found = task_scores(name, seed, data, known, outcomes)
        if with_confidence and data.kind == "classification" and len(known) == 1:
            excess = pd.Series(outcomes.confidence - (outcomes.predicted == outcomes.truth))
            found += [
                Score(method=name, task=str(task), seed=seed, metric="confidence_gap", value=100 * abs(gap))
                for task, gap in excess.groupby(data.domain[outcomes.row], sort=False).mean().items()
            ]
        return MultiTaskResult(method=name, seed=seed, scores=found)

    def fit_baseline(name: str, seed: int, checkpoints: epath.Path) -> MultiTaskResult:
        by_label = encoded(frozen.data.take(masks[seed]), frozen.data.take(~masks[seed]), terms)
        baseline = simple_baselines(data)[name]
        return scored(name, seed, [baseline.answers(rows, terms.metric) for rows in by_label])

    def fit_model(name: str, seed: int, checkpoints: epath.Path) -> MultiTaskResult:
        train, test = prepared.data.take(masks[seed]), prepared.data.take(~masks[seed])
        settings = {**prepared.given, **models[name], "seed": seed}
        settings |= {} if with_confidence else inputs.UNCALIBRATED
        model = inputs.without_unused(lambda own: fit_multitask(train, own, checkpoints), settings)
        result = scored(name, seed, answers_of(model, test))
        if (loss := model.history_.get("prediction", model.history_.get("loss"))) is not None:
            result["loss"] = thinned(loss)
        return result

    ways = dict.fromkeys(simple_baselines(data) if baselines else (), fit_baseline) | dict.fromkeys(
        models, fit_model
    )
    # The others may use scikit-learn's threads, which wait on each other when they share the cores.
    networks = {name for name, model in models.items() if model.get("augment") in get_args(PaperAugment)}
    fits = [
        Fit(
            ("multitask", data.origin, fraction, name, seed),
            functools.partial(fit, name, seed),
            turn=seed if name in networks else None,
        )
        for name, fit in ways.items()
        for seed in range(seeds)
    ]
    return study.run(fits, spread=not tunes)


def describe(
    report: Report, data: Dataset, results: Sequence[MultiTaskResult], fraction: float
) -> pd.DataFrame:
    """Adds the comparison to a report, and returns its scores."""
    table = scores(results)
    metric = main_metric(data)
    means, title = tables.by_seed(table, metric), tables.FORMATS[metric].title
    report.heading(f"Multi-task on {data.origin}: {title}")
    report.text(f"{tables.spread_note(len(means))}, training on {fraction:.0%} of every task.")
    report.table(tables.summary(table, metric, _MOST_TASK_COLUMNS))
    for name in (name for name in means if name + _WITH_HGNN in means):
        report.text(tables.verdict(table, metric, name + _WITH_HGNN, [name], fraction))
    if rivals := [name for name in simple_baselines(data) if name in means]:
        report.text(tables.verdict(table, metric, means.columns[-1], rivals, fraction))
    report.figure(dots(means, title), "The mean over tasks; a grey dot is one seed.")
    if table[table.metric == metric].task.nunique() > _MOST_TASK_COLUMNS:
        report.heading("Each task", printed=False)
        report.table(tables.summary(table, metric).T, printed=False)
    for other in (name for name in table.metric.unique() if name != metric):
        report.heading(tables.FORMATS[other].title, printed=False)
        report.table(tables.summary(table, other, _MOST_TASK_COLUMNS), printed=False)
    if losses := {r["method"]: r["loss"] for r in results if r["seed"] == 0 and "loss" in r}:
        report.figure(plots.curves({"training loss": losses}), "The prediction loss in training, first seed.")
    return table
