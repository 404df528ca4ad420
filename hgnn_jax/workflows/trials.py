"""One multi-task recipe against what a user would run instead, on held-out rows."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.data.record import Dataset, repeated
from hgnn_jax.evaluation import baselines, criteria, plots
from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.evaluation.metrics import ALL_ROWS, Score, measured
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth, answers_of, truths
from hgnn_jax.workflows import inputs, multitask
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.study import Fit, Result, Study, scores

OURS, WITHOUT_TASKS, LABELS_APART = "multi-task", "without tasks", "each label alone"
TRAINING = "training_"  # starts the name of a metric that was measured on the training rows

# Bounds on the cost.
_MOST_KEPT_ROWS = 20_000  # of a split, for the intervals and the plots
_MOST_TRAINING_ROWS = 2000  # that are scored
_MOST_LABELS_APART = 8


class _Found(Result):
    outcomes: dict[str, Sequence[np.ndarray]]  # by model
    curves: NotRequired[dict[str, plots.Curve]]


class Trial(NamedTuple):
    scores: pd.DataFrame
    outcomes: dict[str, Outcomes]  # by model, over all splits
    curves: dict[str, plots.Curve]  # of our model's losses, on the first split
    truths: list[Truth]
    holdout: Holdout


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
        """Each label's criteria over these rows."""
        return [
            Score(
                method=name,
                task=overall_task(truth, self.truths),
                seed=self.seed,
                metric=prefix + metric,
                value=value,
            )
            for own, truth in zip(answers, self.truths, strict=True)
            for metric, value in criteria.measured(own, truth, rows, self.data.weight).items()
        ]

    def found(self, by_model: Mapping[str, Sequence[Answers]]) -> _Found:
        """From each model's answers for the held-out rows."""
        data, rows, result = self.data, np.flatnonzero(~self.train), _Found(scores=[], outcomes={})
        kept = _some(rows, _MOST_KEPT_ROWS // len(self.truths))
        for name, answers in by_model.items():
            decided = np.stack([own.decided() for own in answers], 1, dtype=object)
            by_task = measured(
                judging(data).measure, data, ~self.train, decided.reshape(-1, *data.labels().shape[1:])
            )
            result["scores"] += [
                Score(method=name, task=task, seed=self.seed, metric=metric, value=value)
                for metric, values in by_task.items()
                for task, value in values.items()
            ]
            result["scores"] += self.overall(name, answers, rows)
            parts = [
                Outcomes.of(own, truth, rows, data.weight)
                for own, truth in zip(answers, self.truths, strict=True)
            ]
            outcomes = Outcomes.joined(parts, "label")
            result["outcomes"][name] = outcomes.take(np.isin(outcomes.row, kept))
        return result

    def fit_baselines(
        self, plain: inputs.Prepared, terms: baselines.Terms, checkpoints: epath.Path
    ) -> _Found:
        """No task of the held-out rows is known if whole tasks are held out, so then none is used."""
        judge, knows_tasks = judging(self.data), self.holdout.way != "tasks"
        data = plain.data if knows_tasks else _as_one_task(plain.data)
        rows = baselines.encoded(
            data.take(self.train), data.take(~self.train), judge.estimator.target_type, terms
        )
        simple = judge.baselines if knows_tasks else {}
        return self.found(baselines.all_answers(rows, terms.metric, simple))

    def fit_ours(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        data = prepared.data
        model = multitask.fitted(data.take(self.train), self._given(prepared), checkpoints)
        result = self.found({OURS: answers_of(model, data.take(~self.train))})
        seen = _some(np.flatnonzero(self.train), _MOST_TRAINING_ROWS)
        result["scores"] += self.overall(OURS, answers_of(model, data.take(seen)), seen, TRAINING)
        history = model.history_
        losses = {
            "training rows": history.get("prediction", history.get("loss")),
            "held-out rows": history.get("held_out"),
        }
        result["curves"] = {name: plots.thinned(loss) for name, loss in losses.items() if loss is not None}
        return result

    def fit_without_tasks(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        data = _as_one_task(prepared.data)
        model = multitask.fitted(data.take(self.train), self._given(prepared), checkpoints)
        return self.found({WITHOUT_TASKS: answers_of(model, data.take(~self.train))})

    def fit_labels_apart(self, prepared: inputs.Prepared, checkpoints: epath.Path) -> _Found:
        train, test = prepared.data.take(self.train), prepared.data.take(~self.train)
        given = self._given(prepared)
        models = (multitask.fitted(train.one_label(i)[1], given, None) for i in range(len(self.truths)))
        return self.found({LABELS_APART: [answers_of(model, test)[0] for model in models]})

    def _given(self, prepared: inputs.Prepared) -> Given:
        return {**prepared.given, "seed": self.seed, "unknown_task": "shared"}


def overall_task(truth: Truth, among: Sequence[Truth]) -> str:
    """What stands for the task in a score over all rows."""
    return ALL_ROWS if len(among) == 1 else f"{truth.name}: {ALL_ROWS}"


def run_trial(study: Study, data: Dataset, given: Given, holdout: Holdout) -> Trial:
    prepared, plain = inputs.for_many_fits(data, given), inputs.for_baselines(data, given)
    terms, known, fits = multitask.terms_of(plain), truths(data), []
    for seed in range(len(holdout.training)):
        split = _Split(data, known, holdout, seed)
        ways = {"baselines": functools.partial(split.fit_baselines, plain, terms)}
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
    return Trial(scores(results), outcomes, curves, known, holdout)
