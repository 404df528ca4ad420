"""Intervals and sets for any model, from its held-out answers.

A row may be new in several ways: of a new subject, of a new task, or later than training. Each way has the
scores of rows that were held out in that way, and a row gets the widest answer among those that apply.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self, cast

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.parts import Part, static
from hgnn_jax.encoders.labels.multi_label import by_label
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.conformal.difficulty import Difficulty, Errors, fit_difficulty
from hgnn_jax.methods.conformal.limits import Limits
from hgnn_jax.methods.conformal.scores import Scores, units_needed
from hgnn_jax.methods.folds import Folds, Way
from hgnn_jax.methods.multitask.table.data import FOLDS
from hgnn_jax.methods.problem import Problem

_MOST_COLUMNS = 300  # of a table, for the difficulty to look at them
_PREDICTION_COPIES = 3  # among the difficulty's inputs, so that most splits may choose it
_UNITS: dict[Way, str] = {"rows": "rows", "subjects": "subjects", "tasks": "tasks", "time": "times"}


def class_scores(probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each class's score `[rows, classes]`: how unlikely it is (Sadinle et al., 2019), or 0 if `chosen`."""
    scores = -np.log(probabilities.astype(float) + np.finfo(float).tiny)
    return np.where(chosen[:, None] == np.arange(scores.shape[1]), 0, scores)


def difficulty_inputs(x: np.ndarray, predictions: np.ndarray, moments: tuple[float, float]) -> np.ndarray:
    standard = (predictions - moments[0]) / moments[1]
    return np.column_stack([x, *[standard] * _PREDICTION_COPIES]).astype(np.float32)


def _with_horizon(x: np.ndarray, column: int, origin: np.ndarray | float) -> np.ndarray:
    """A copy of `x` in which the time counts from the last one that the model had seen."""
    x = x.copy()
    x[:, column] -= origin
    return x


class Region(NamedTuple):
    """What one label may be, for some rows."""

    extent: np.ndarray  # bounds [rows, 2], or a mask [rows, classes]
    is_promised: np.ndarray  # where it is not, the extent is all that the label can be
    shortfall: str  # why not


class Calibrated(Part, saved_as="calibrated"):
    """One label, for rows that are new in one way."""

    scores: Scores
    difficulty: Difficulty | None = None  # for numbers, the unit of the scores
    moments: tuple[float, float] = static(default=(0.0, 1.0))  # of the predictions, to fit them into float32


class Calibration(Part, saved_as="calibration"):
    labels: tuple[dict[Way, Calibrated], ...]  # the first way applies to every row
    limits: tuple[Limits | None, ...]
    tasks: int = static()  # from this index on, a task is new
    columns: int = static()  # of the problem; any more hold a known subject's effects
    seen_columns: int = static()  # by the difficulty: all or none
    time_column: int | None = static()
    last_time: float = static()

    def _are_later(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(len(x), bool) if self.time_column is None else x[:, self.time_column] > self.last_time

    def _rows_by_way(self, x: np.ndarray, group: np.ndarray, ways: list[Way]) -> dict[Way, np.ndarray]:
        masks: dict[Way, np.ndarray] = {"tasks": group >= self.tasks}
        if "subjects" in ways:
            masks["subjects"] = np.count_nonzero(x[:, self.columns :], axis=1) == 0
        if "time" in ways:
            masks["time"] = self._are_later(x)
        masks.pop(ways[0], None)
        return masks | {ways[0]: np.ones(len(x), bool)}  # last, so that its shortfall is the one told

    def _region(
        self, label: int, part: Target, x: np.ndarray, group: np.ndarray, answers: np.ndarray, coverage: float
    ) -> Region:
        by_way, reach, needed = self.labels[label], np.zeros(len(x)), units_needed(coverage)
        ways, shortfall = list(by_way) or ["rows"], ""
        for way, rows in self._rows_by_way(x, group, ways).items():
            if (held := by_way[way].scores.units if way in by_way else 0) < needed and rows.any():
                needs = f"a coverage of {100 * coverage:g}% needs {needed:,} held-out {_UNITS[way]}"
                cause = (
                    "too few labelled {} for a promise"
                    if way == ways[0]
                    else "for new {} no label can be ruled out"
                )
                reach[rows], shortfall = (
                    np.inf,
                    f"{cause.format(_UNITS[way])}: {needs}, and this fit had {held:,}",
                )
            elif rows.any():
                own = by_way[way].scores.thresholds(group[rows], coverage)
                reach[rows] = np.maximum(
                    reach[rows], own * self._unit(by_way[way], way, x[rows], group[rows], answers[rows])
                )
        if isinstance(part, Classes):
            extent = class_scores(answers, part.choose(answers)) <= reach[:, None]
        else:
            bounds = answers[:, None] + np.outer(reach, [-1, 1])
            extent = cast(Limits, self.limits[label]).clipped(bounds, answers, self._are_later(x))
        return Region(extent, np.isfinite(reach), shortfall)

    def _unit(
        self, own: Calibrated, way: Way, x: np.ndarray, group: np.ndarray, answers: np.ndarray
    ) -> np.ndarray:
        """What a score of 1 comes to in each row."""
        if own.difficulty is None:
            return np.ones(len(x))
        seen = x[:, : self.seen_columns]
        if way == "time" and self.seen_columns:
            seen = _with_horizon(seen, cast(int, self.time_column), self.last_time)
        return own.difficulty.of_rows(difficulty_inputs(seen, answers, own.moments), group)

    def regions(
        self, target: Target, x: np.ndarray, group: np.ndarray, answers: np.ndarray, coverage: float
    ) -> list[Region]:
        """Each label's intervals or sets, around these answers. It is an error if no row could have any."""
        pairs = zip(target.columns(), by_label(target, answers), strict=True)
        found = [self._region(i, part, x, group, own, coverage) for i, (part, own) in enumerate(pairs)]
        if max(next((own.scores.units for own in ways.values()), 0) for ways in self.labels) < units_needed(
            coverage
        ):
            raise InputError(found[0].shortfall)
        return found


class CalibrationData(NamedTuple):
    """The rows that a calibration draws on. `truth` `[rows, labels]` has values or classes' codes, or NaN."""

    problem: Problem
    target: Target  # as the model will answer
    truth: np.ndarray

    @classmethod
    def of(cls, problem: Problem, target: Target, values: np.ndarray | None) -> Self:
        coded = problem.y.reshape(len(problem.y), -1).astype(float)
        return cls(problem, target, coded if values is None else values)

    @property
    def seen_columns(self) -> int:
        return (
            0 if self.problem.are_features or self.problem.columns > _MOST_COLUMNS else self.problem.columns
        )

    def _seen(self, way: Way, rows: np.ndarray) -> np.ndarray:
        problem = self.problem
        x = problem.x[rows, : self.seen_columns]
        if way != "time" or not self.seen_columns:
            return x
        period, column = problem.folds.by_time().deal(FOLDS), cast(int, problem.time_column)
        last = np.full(FOLDS, -np.inf)
        np.maximum.at(last, period, problem.x[:, column])
        return _with_horizon(x, column, last[np.maximum(period[rows] - 1, 0)])

    def _folds(self, way: Way, rows: np.ndarray) -> Folds:
        return dataclasses.replace(self.problem.folds, way=way, tasks=self.problem.group).take(rows)

    def calibrated(self, label: int, way: Way, held_out: HeldOut) -> Calibrated | None:
        """The scores of one label for these rows; None if none has the label."""
        problem, part, known = self.problem, self.target.columns()[label], ~np.isnan(self.truth[:, label])
        if not len(rows := held_out.rows[known[held_out.rows]]):
            return None
        group = np.full(len(rows), problem.groups) if way == "tasks" else problem.group[rows]
        answers = by_label(self.target, self.target.link(held_out.outputs[known[held_out.rows]], group))[
            label
        ]
        truth, folds = self.truth[rows, label], self._folds(way, rows)
        keys = {"subjects": folds.subjects, "tasks": folds.tasks}.get(way)
        units = len(rows if keys is None else np.unique(keys))
        weight = np.ones(len(rows)) if problem.sample_weight is None else problem.sample_weight[rows]
        if isinstance(part, Classes):
            scores = class_scores(answers, part.choose(answers))[np.arange(len(rows)), truth.astype(int)]
            return Calibrated(Scores.of(scores, group, weight, units))
        sizes, spread = np.abs(truth - answers), cast(Values, part).spread
        moments = float(answers.mean()), float(answers.std() or spread.mean())
        difficulty, expected = fit_difficulty(
            Errors(difficulty_inputs(self._seen(way, rows), answers, moments), group, sizes, folds),
            np.bincount(problem.group[known], minlength=problem.groups + 1),
            np.append(spread, spread.mean()),
        )
        return Calibrated(Scores.of(sizes / expected, group, weight, units), difficulty, moments)


def calibrate(data: CalibrationData, held_out: Mapping[Way, HeldOut]) -> Calibration:
    """The calibration from rows that were held out in these ways, the least demanding first."""
    problem, labels, limits = data.problem, [], []
    if problem.time_column is None:  # then no later row can be told from another
        held_out = {"rows" if way == "time" else way: own for way, own in held_out.items()}
    for i, (part, truth) in enumerate(zip(data.target.columns(), data.truth.T, strict=True)):
        found = {way: data.calibrated(i, way, own) for way, own in held_out.items()}
        labels.append({way: own for way, own in found.items() if own is not None})
        limits.append(
            Limits.of(truth[~np.isnan(truth)], part.time_unit) if isinstance(part, Values) else None
        )
    column = problem.time_column
    last = 0.0 if column is None else float(problem.x[:, column].max())
    return Calibration(
        tuple(labels), tuple(limits), problem.groups, problem.columns, data.seen_columns, column, last
    )
