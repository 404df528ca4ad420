"""Multi-task models against each other and against simple baselines, on held-out rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import NotRequired, cast, get_args

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.choices import Form, MetricName, PaperAugment, PaperSharing
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation import plots, tables
from hgnn_jax.evaluation.baselines import Terms, encoded
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.evaluation.metrics import METRICS, Score, measured
from hgnn_jax.evaluation.splits import training_rows
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.workflows import inputs
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.report import Report
from hgnn_jax.workflows.study import Fit, Result, Study, scores

_WITH_HGNN = " + HGNN"  # ends the name of a model that is set against the same one without
_MOST_TASK_COLUMNS = 8  # that a terminal shows


class MultiTaskResult(Result):
    method: str
    seed: int
    loss: NotRequired[plots.Curve]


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


def fitted(data: Dataset, given: Given, checkpoints: epath.Path | None) -> MultiTaskEstimator:
    model = judging(data).estimator(checkpoint_dir=checkpoints).set_params(**given)
    return model.fit(data.x, data.named_labels(), data.domain, data.weight)


def terms_of(prepared: inputs.Prepared) -> Terms:
    metric = cast(MetricName, prepared.given.get("metric", MultiTaskSettings.metric))
    return Terms(prepared.encoding, prepared.given.get("class_weight"), metric)


def split(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    return training_rows(data.row_keys(), judging(data).strata(data), fraction, seed)


def compare(
    study: Study,
    data: Dataset,
    models: Mapping[str, Given],
    given: Given,
    seeds: int,
    fraction: float,
    baselines: bool = True,
) -> list[MultiTaskResult]:
    """Fits every one of `models`, named as it is to be shown, on every seed's split. All get `given`."""
    judge, masks = judging(data), [split(data, fraction, seed) for seed in range(seeds)]
    prepared = inputs.for_many_fits(data, given)
    tunes = prepared.encoding.finetune
    frozen = inputs.frozen(data, given) if baselines and tunes else prepared

    terms = terms_of(frozen)

    def scored(name: str, seed: int, predicted: np.ndarray) -> MultiTaskResult:
        rows = [
            Score(method=name, task=task, seed=seed, metric=metric, value=value)
            for metric, values in measured(judge.measure, data, ~masks[seed], predicted).items()
            for task, value in values.items()
        ]
        return MultiTaskResult(method=name, seed=seed, scores=rows)

    def fit_baseline(name: str, seed: int, checkpoints: epath.Path) -> MultiTaskResult:
        train, test = frozen.data.take(masks[seed]), frozen.data.take(~masks[seed])
        by_label = encoded(train, test, judge.estimator.target_type, terms)
        decided = [judge.baselines[name].answers(rows, terms.metric).decided() for rows in by_label]
        return scored(name, seed, decided[0] if len(decided) == 1 else np.stack(decided, 1, dtype=object))

    def fit_model(name: str, seed: int, checkpoints: epath.Path) -> MultiTaskResult:
        train, test = prepared.data.take(masks[seed]), prepared.data.take(~masks[seed])
        model = fitted(train, {**prepared.given, **models[name], "seed": seed}, checkpoints)
        result = scored(name, seed, model.predict(test.x, test.domain))
        if (loss := model.history_.get("prediction", model.history_.get("loss"))) is not None:
            result["loss"] = plots.thinned(loss)
        return result

    ways = dict.fromkeys(judge.baselines if baselines else (), fit_baseline) | dict.fromkeys(
        models, fit_model
    )
    # The others may use scikit-learn's threads, which wait on each other when they share the cores.
    networks = {name for name, model in models.items() if model.get("augment") in get_args(PaperAugment)}
    fits = [
        Fit(
            ("multitask", data.origin, fraction, name, seed),
            functools.partial(fit, name, seed),
            heat=seed if name in networks else None,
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
    metric = judging(data).metric
    means, title = tables.by_seed(table, metric), METRICS[metric].title
    report.heading(f"Multi-task on {data.origin}: {title}")
    report.text(f"{tables.spread_note(len(means))}, training on {fraction:.0%} of every task.")
    report.table(tables.summary(table, metric, _MOST_TASK_COLUMNS))
    for name in (name for name in means if name + _WITH_HGNN in means):
        report.text(tables.verdict(table, metric, name + _WITH_HGNN, [name], fraction))
    if rivals := [name for name in judging(data).baselines if name in means]:
        report.text(tables.verdict(table, metric, means.columns[-1], rivals, fraction))
    report.figure(plots.dots(means, title), "The mean over tasks; a grey dot is one seed.")
    if table[table.metric == metric].task.nunique() > _MOST_TASK_COLUMNS:
        report.heading("Each task", printed=False)
        report.table(tables.summary(table, metric).T, printed=False)
    for other in (name for name in table.metric.unique() if name != metric):
        report.heading(METRICS[other].title, printed=False)
        report.table(tables.summary(table, other, _MOST_TASK_COLUMNS), printed=False)
    if losses := {r["method"]: r["loss"] for r in results if r["seed"] == 0 and "loss" in r}:
        report.figure(plots.curves({"training loss": losses}), "The prediction loss in training, first seed.")
    return table
