"""One multi-task recipe against what a user would run instead, on held-out rows."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired, cast

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.choices import MetricName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import silenced
from hgnn_jax.data.dataset import Dataset, repeated
from hgnn_jax.estimators.base import query_of
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskEstimator, MultiTaskRegressor
from hgnn_jax.evaluation import baselines, metrics
from hgnn_jax.evaluation.baselines import BaselineSettings
from hgnn_jax.evaluation.coverage import Coverage
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.metrics import ALL_ROWS, Score
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth, answers_of, truths
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.runs import inputs
from hgnn_jax.runs.curves import Curve, thinned
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.study import Fit, Result, Study, scores

OURS, WITHOUT_TASKS = "multi-task", "without tasks"
TASKS_APART, LABELS_APART = "each task alone", "each label alone"
TRAINING = "training_"  # starts the name of a metric that was measured on the training rows

# Bounds on the cost.
_MOST_KEPT_ROWS = 20_000  # of a split, for the intervals and the plots
_MOST_TRAINING_ROWS = 2000  # that are scored
_MOST_LABELS_APART = 8
_MOST_FITS_APART = 12  # of one task alone
FEWEST_JUDGED_ROWS = 5  # held out, of a task


class _Found(Result):
    outcomes: dict[str, Sequence[np.ndarray]]  # by model
    curves: NotRequired[dict[str, Curve]]
    coverage: NotRequired[Sequence[np.ndarray] | str]  # or why there is none


class HoldoutResults(NamedTuple):
    scores: pd.DataFrame
    outcomes: dict[str, Outcomes]  # by model, over all splits
    curves: dict[str, Curve]  # of our model's losses, on the first split
    truths: list[Truth]
    holdout: Holdout
    alone: Outcomes | None  # of each label, or some tasks, trained alone; maybe on the first splits only
    coverage: Coverage | str = ""  # of our model, over all splits; or why there is none

    def shared_and_alone(self) -> tuple[Outcomes, Outcomes] | None:
        """Our model's outcomes and those `alone`, for the same rows in the same order."""
        if self.alone is None or not len(self.alone.row):
            return None
        ours, alone = (
            pd.MultiIndex.from_arrays([own.split, own.label, own.row])
            for own in (self.outcomes[OURS], self.alone)
        )
        return self.outcomes[OURS].take(ours.get_indexer(alone)), self.alone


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
        return self.holdout.splits[self.seed].training

    @property
    def held(self) -> np.ndarray:
        return self.holdout.splits[self.seed].held_out

    def _kept(self, outcomes: Outcomes) -> Outcomes:
        rows = _some(np.flatnonzero(self.held), _MOST_KEPT_ROWS // len(self.truths))
        return outcomes.take(np.isin(outcomes.row, rows))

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
        data, rows, result = self.data, np.flatnonzero(self.held), _Found(scores=[], outcomes={})
        for name, answers in by_model.items():
            outcomes = Outcomes.of_labels(answers, self.truths, rows, data.weight)
            result["scores"] += metrics.task_scores(name, self.seed, data, self.truths, outcomes)
            result["scores"] += self.overall(name, answers, rows)
            result["outcomes"][name] = self._kept(outcomes)
        return result

    def fit_baselines(
        self, plain: inputs.Prepared, settings: baselines.BaselineSettings, checkpoints: epath.Path
    ) -> _Found:
        """The baselines' results. They are not told the tasks if whole tasks are held out."""
        knows_tasks = self.holdout.way != "tasks"
        data = plain.data if knows_tasks else _as_one_task(plain.data)
        rows = baselines.encoded(data.take(self.train), data.take(self.held), settings)
        simple = baselines.simple_baselines(data) if knows_tasks else {}
        return self.found(baselines.all_answers(rows, settings.metric, simple) | self._forecasts())

    def _forecasts(self) -> dict[str, list[Answers]]:
        if (timeline := self.holdout.timeline) is None:
            return {}
        split = self.holdout.splits[self.seed]
        by_label = [timeline.forecasts(self.data.domain, truth, split) for truth in self.truths]
        return {name: [own[name] for own in by_label] for name in min(by_label, key=len)}

    def fit_ours(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        data = prepared.data
        model = self._fit(data.take(self.train), prepared, checkpoints, calibrates=True)
        result = self.found({OURS: answers_of(model, data.take(self.held))})
        rows = _some(np.flatnonzero(self.held), _MOST_KEPT_ROWS // len(self.truths))
        try:
            result["coverage"] = Coverage.of(
                query_of(model, data.take(rows).x, data.domain[rows]), self.truths, rows
            )
        except InputError as error:
            result["coverage"] = str(error)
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
        model = self._fit(data.take(self.train), prepared, checkpoints)
        return self.found({WITHOUT_TASKS: answers_of(model, data.take(self.held))})

    def fit_labels_apart(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        train, test = prepared.data.take(self.train), prepared.data.take(self.held)
        models = (self._fit(train.one_label(i)[1], prepared, None) for i in range(len(self.truths)))
        return self.found({LABELS_APART: [answers_of(model, test)[0] for model in models]})

    def fit_tasks_apart(
        self, prepared: inputs.Prepared, tasks: Sequence[str], checkpoints: epath.Path
    ) -> _Found:
        parts = []
        for task in tasks:
            train, held = (
                np.flatnonzero(own & (self.data.domain == task)) for own in (self.train, self.held)
            )
            if len(train) and len(held):
                answers = self._answers_alone(prepared, train, held)
                parts.append(Outcomes.of_labels(answers, self.truths, held, self.data.weight))
        if not parts:
            return _Found(scores=[], outcomes={})
        outcomes = Outcomes.end_to_end(parts)
        found = metrics.task_scores(TASKS_APART, self.seed, self.data, self.truths, outcomes)
        return _Found(scores=found, outcomes={TASKS_APART: self._kept(outcomes)})

    def _answers_alone(self, prepared: inputs.Prepared, train: np.ndarray, held: np.ndarray) -> list[Answers]:
        """The answers of our model on one task; or its mean label, if it has too little to fit a model to."""
        with contextlib.suppress(InputError), silenced():
            return answers_of(self._fit(prepared.data.take(train), prepared, None), prepared.data.take(held))
        known = [train[~np.isnan(truth.coded[train])] for truth in self.truths]
        return [
            truth.answers(np.tile(truth.as_answers(rows).sum(0) / max(len(rows), 1), (len(held), 1)))
            for truth, rows in zip(self.truths, known, strict=True)
        ]

    def _fit(
        self,
        rows: Dataset,
        prepared: inputs.Prepared,
        checkpoints: epath.Path | None,
        calibrates: bool = False,
    ) -> MultiTaskEstimator:
        """Our model, which answers for any task: the held-out rows may have one that training lacks."""
        given = {**prepared.given, "seed": self.seed, "unknown_task": "shared"}
        # With `auto`, the calibration also sets the probabilities, and a rival gets the same care.
        calibrates |= rows.kind == "classification" and given.get("augment", "auto") == "auto"
        return fit_multitask(rows, given if calibrates else given | inputs.UNCALIBRATED, checkpoints)


def _tasks_to_train_alone(data: Dataset, holdout: Holdout) -> list[str]:
    """The tasks that can be judged; of many, some that spread evenly from the largest to the smallest."""
    trained, held = (pd.Series(data.domain[own]).value_counts() for own in holdout.splits[0])
    times = min(len(holdout.splits), max(1, _MOST_FITS_APART // len(data.names)))
    judged = trained.index[held.reindex(trained.index, fill_value=0) * times >= FEWEST_JUDGED_ROWS]
    places = np.linspace(0, len(judged) - 1, min(len(judged), _MOST_FITS_APART))
    return list(judged[places.round().astype(int)])


def overall_task(truth: Truth, among: Sequence[Truth]) -> str:
    """What stands for the task in a score over all rows."""
    return ALL_ROWS if len(among) == 1 else f"{truth.name}: {ALL_ROWS}"


def evaluate_on_holdout(study: Study, data: Dataset, given: Given, holdout: Holdout) -> HoldoutResults:
    prepared, plain = inputs.for_many_fits(data, given), inputs.for_baselines(data, given)
    settings, known, fits = baseline_settings(plain), truths(data), []
    apart = [] if len(data.names) == 1 or prepared.encoding.finetune else _tasks_to_train_alone(data, holdout)
    key = "held out" if holdout.way == "rows" else f"held out by {holdout.way}"
    for seed in range(len(holdout.splits)):
        split = _Split(data, known, holdout, seed)
        ways = {"baselines": functools.partial(split.fit_baselines, plain, settings)}
        if len(data.names) > 1 and len(data.schema.tasks) < 2:  # several columns stay features
            ways[WITHOUT_TASKS] = functools.partial(split.fit_without_tasks, prepared)
        if apart and (seed + 1) * len(apart) <= _MOST_FITS_APART:
            ways[TASKS_APART] = functools.partial(split.fit_tasks_apart, prepared, apart)
        if (
            len(data.names) == 1
            and 1 < len(known) <= _MOST_LABELS_APART
            and not isinstance(given.get("class_weight"), list)
        ):
            ways[LABELS_APART] = functools.partial(split.fit_labels_apart, prepared)
        ways[OURS] = functools.partial(split.fit_ours, prepared)
        fits += [Fit((key, name, seed), way) for name, way in ways.items()]
    results = study.run(fits, spread=not prepared.encoding.finetune)

    by_model: dict[str, list[Outcomes]] = {}
    for fit, result in zip(fits, results, strict=True):
        for name, fields in result["outcomes"].items():
            found = Outcomes._make(map(np.array, fields))
            by_model.setdefault(name, []).append(found._replace(split=np.full(len(found.row), fit.key[-1])))
    outcomes = {name: Outcomes.end_to_end(own) for name, own in by_model.items()}
    alone = outcomes.pop(TASKS_APART, outcomes.get(LABELS_APART))
    outcomes = {name: own for name, own in outcomes.items() if len(by_model[name]) == len(holdout.splits)}
    curves = next(result["curves"] for result in results if "curves" in result)
    by_split = [result["coverage"] for result in results if "coverage" in result]
    measured = [own for own in by_split if not isinstance(own, str)]
    coverage = Coverage.end_to_end(measured) if measured else str(next(iter(by_split), ""))
    return HoldoutResults(scores(results), outcomes, curves, known, holdout, alone, coverage)
