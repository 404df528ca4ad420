"""One multi-task recipe against what a user would run instead, on held-out rows."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired, cast

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.choices import MetricName
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskEstimator, MultiTaskRegressor
from hgnn_jax.evaluation import baselines, metrics
from hgnn_jax.evaluation.baselines import BaselineSettings
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.metrics import ALL_ROWS, Score
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth, answers_of, truths
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.runs import inputs
from hgnn_jax.runs.curves import Curve, thinned
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.study import Fit, Result, Study, scores

OURS, WITHOUT_TASKS, LABELS_APART = "multi-task", "without tasks", "each label alone"
TRAINING = "training_"  # starts the name of a metric that was measured on the training rows

# Bounds on the cost.
_MOST_KEPT_ROWS = 20_000  # of a split, for the intervals and the plots
_MOST_TRAINING_ROWS = 2000  # that are scored
_MOST_LABELS_APART = 8


class _Found(Result):
    outcomes: dict[str, Sequence[np.ndarray]]  # by model
    curves: NotRequired[dict[str, Curve]]


class HoldoutResults(NamedTuple):
    scores: pd.DataFrame
    outcomes: dict[str, Outcomes]  # by model, over all splits
    curves: dict[str, Curve]  # of our model's losses, on the first split
    truths: list[Truth]
    holdout: Holdout


def fit_multitask(data: Dataset, given: Given, checkpoints: epath.Path | None) -> MultiTaskEstimator:
    """The estimator for these labels, fitted with the `given` settings."""
    estimator = MultiTaskRegressor if data.kind == "regression" else MultiTaskClassifier
    model = estimator(checkpoint_dir=checkpoints).set_params(**given)
    return model.fit(data.x, data.named_labels(), data.domain, data.weight)


def baseline_settings(prepared: inputs.Prepared) -> BaselineSettings:
    metric = cast(MetricName, prepared.given.get("metric", MultiTaskSettings.metric))
    return BaselineSettings(prepared.encoding, prepared.given.get("class_weight"), metric)


def _as_one_task(data: Dataset) -> Dataset:
    return dataclasses.replace(data, domain=repeated("all", len(data)))


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


class _Split(NamedTuple):
    data: Dataset
    truths: list[Truth]
    holdout: Holdout
    seed: int

    @property
    def train(self) -> np.ndarray:
        return self.holdout.training[self.seed]

    def overall(
        self, name: str, answers: Sequence[Answers], rows: np.ndarray, prefix: str = ""
    ) -> list[Score]:
        """Each label's metrics over these rows."""
        return [
            Score(
                method=name,
                task=overall_task(truth, self.truths),
                seed=self.seed,
                metric=prefix + metric,
                value=value,
            )
            for own, truth in zip(answers, self.truths, strict=True)
            for metric, value in metrics.measured(own, truth, rows, self.data.weight).items()
        ]

    def found(self, by_model: Mapping[str, Sequence[Answers]]) -> _Found:
        """The scores and outcomes of each model's answers for the held-out rows."""
        data, rows, result = self.data, np.flatnonzero(~self.train), _Found(scores=[], outcomes={})
        kept = _some(rows, _MOST_KEPT_ROWS // len(self.truths))
        for name, answers in by_model.items():
            outcomes = Outcomes.of_labels(answers, self.truths, rows, data.weight)
            result["scores"] += metrics.task_scores(name, self.seed, data, self.truths, outcomes)
            result["scores"] += self.overall(name, answers, rows)
            result["outcomes"][name] = outcomes.take(np.isin(outcomes.row, kept))
        return result

    def fit_baselines(
        self, plain: inputs.Prepared, settings: baselines.BaselineSettings, checkpoints: epath.Path
    ) -> _Found:
        """The baselines' results. They are not told the tasks if whole tasks are held out."""
        knows_tasks = self.holdout.way != "tasks"
        data = plain.data if knows_tasks else _as_one_task(plain.data)
        rows = baselines.encoded(data.take(self.train), data.take(~self.train), settings)
        simple = baselines.simple_baselines(data) if knows_tasks else {}
        return self.found(baselines.all_answers(rows, settings.metric, simple))

    def fit_ours(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        data = prepared.data
        model = fit_multitask(data.take(self.train), self._given(prepared), checkpoints)
        result = self.found({OURS: answers_of(model, data.take(~self.train))})
        seen = _some(np.flatnonzero(self.train), _MOST_TRAINING_ROWS)
        result["scores"] += self.overall(OURS, answers_of(model, data.take(seen)), seen, TRAINING)
        history = model.history_
        losses = {
            "training rows": history.get("prediction", history.get("loss")),
            "held-out rows": history.get("held_out"),
        }
        result["curves"] = {name: thinned(loss) for name, loss in losses.items() if loss is not None}
        return result

    def fit_without_tasks(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        data = _as_one_task(prepared.data)
        model = fit_multitask(data.take(self.train), self._given(prepared), checkpoints)
        return self.found({WITHOUT_TASKS: answers_of(model, data.take(~self.train))})

    def fit_labels_apart(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        train, test = prepared.data.take(self.train), prepared.data.take(~self.train)
        given = self._given(prepared)
        models = (fit_multitask(train.one_label(i)[1], given, None) for i in range(len(self.truths)))
        return self.found({LABELS_APART: [answers_of(model, test)[0] for model in models]})

    def _given(self, prepared: inputs.Prepared) -> Given:
        return {**prepared.given, "seed": self.seed, "unknown_task": "shared"}


def overall_task(truth: Truth, among: Sequence[Truth]) -> str:
    """What stands for the task in a score over all rows."""
    return ALL_ROWS if len(among) == 1 else f"{truth.name}: {ALL_ROWS}"


def evaluate_on_holdout(study: Study, data: Dataset, given: Given, holdout: Holdout) -> HoldoutResults:
    prepared, plain = inputs.for_many_fits(data, given), inputs.for_baselines(data, given)
    settings, known, fits = baseline_settings(plain), truths(data), []
    for seed in range(len(holdout.training)):
        split = _Split(data, known, holdout, seed)
        ways = {"baselines": functools.partial(split.fit_baselines, plain, settings)}
        if len(data.names) > 1:
            ways[WITHOUT_TASKS] = functools.partial(split.fit_without_tasks, prepared)
        elif 1 < len(known) <= _MOST_LABELS_APART and not isinstance(given.get("class_weight"), list):
            ways[LABELS_APART] = functools.partial(split.fit_labels_apart, prepared)
        ways[OURS] = functools.partial(split.fit_ours, prepared)
        fits += [Fit(("held out", name, seed), way) for name, way in ways.items()]
    results = study.run(fits, spread=not prepared.encoding.finetune)

    by_model: dict[str, list[Outcomes]] = {}
    for result in results:
        for name, fields in result["outcomes"].items():
            by_model.setdefault(name, []).append(Outcomes._make(map(np.array, fields)))
    outcomes = {
        name: Outcomes.joined(own, "split")
        for name, own in by_model.items()
        if len(own) == len(holdout.training)
    }
    curves = next(result["curves"] for result in results if "curves" in result)
    return HoldoutResults(scores(results), outcomes, curves, known, holdout)
