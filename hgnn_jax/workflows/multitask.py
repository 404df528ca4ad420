"""Multi-task models against each other and against simple baselines, on held-out rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import NotRequired, cast, get_args

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.choices import Form, MetricName, PaperSharing
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.evaluation import plots, tables
from hgnn_jax.evaluation.baselines import Terms
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.evaluation.metrics import METRICS, Score, measured, overall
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


def fitted(data: Dataset, given: Given, checkpoints: epath.Path) -> MultiTaskEstimator:
    model = judging(data).estimator(checkpoint_dir=checkpoints).set_params(**given)
    return model.fit(data.x, data.named_labels(), data.domain, data.weight)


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

    rule = cast(MetricName, given.get("metric", MultiTaskSettings.metric))
    terms = Terms(frozen.encoding, given.get("class_weight"), rule)
    measures = [judge.measure] if rule == MultiTaskSettings.metric else [judge.measure, overall]

    def scored(name: str, seed: int, predicted: np.ndarray) -> MultiTaskResult:
        rows = [
            Score(method=name, task=task, seed=seed, metric=metric, value=value)
            for measure in measures
            for metric, values in measured(measure, data, ~masks[seed], predicted).items()
            for task, value in values.items()
        ]
        return MultiTaskResult(method=name, seed=seed, scores=rows)

    def fit_baseline(name: str, seed: int, checkpoints: epath.Path) -> MultiTaskResult:
        train, test = frozen.data.take(masks[seed]), frozen.data.take(~masks[seed])
        return scored(name, seed, judge.baselines[name].predict(train, test, terms))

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
    fits = [
        Fit(("multitask", data.origin, fraction, name, seed), functools.partial(fit, name, seed))
        for name, fit in ways.items()
        for seed in range(seeds)
    ]
    return study.run(fits, spread=not tunes)


def describe(
    report: Report, data: Dataset, results: Sequence[MultiTaskResult], fraction: float, rule: object = None
) -> pd.DataFrame:
    """Adds the comparison to a report, and returns its scores. `rule` is the setting `metric`, if given."""
    table = scores(results)
    metric = judging(data).metric if rule in (None, MultiTaskSettings.metric) else f"overall_{rule}"
    means, title = tables.by_seed(table, metric), METRICS[metric].title
    report.heading(f"Multi-task on {data.origin}: {title}")
    report.text(f"{tables.spread_note(len(means))}, training on {fraction:.0%} of every task.")
    report.table(tables.summary(table, metric, _MOST_TASK_COLUMNS))
    for name in (name for name in means if name + _WITH_HGNN in means):
        report.text(tables.verdict(table, metric, name + _WITH_HGNN, [name]))
    if rivals := [name for name in judging(data).baselines if name in means]:
        report.text(tables.verdict(table, metric, means.columns[-1], rivals))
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


def model_summary(model: MultiTaskEstimator) -> str:
    if shares := model.recipe_.get("shares"):
        return "a blend of " + ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    return f"{model.recipe_['sharing']} + {model.recipe_['augment']}"


def describe_attention(report: Report, model: MultiTaskEstimator) -> None:
    names = list(model.tasks_)
    if model.task_pairs_ is not None:
        names = [f"{label}: {task}" if len(names) > 1 else label for label, task in model.task_pairs_]
    if model.task_attention_ is not None and len(names) > 1:
        report.heading("Task attention", printed=False)
        figure = plots.heat_maps({"task attention": model.task_attention_}, names)
        report.figure(figure, "How much each task (row) draws on each task (column). Rows sum to 1.")
