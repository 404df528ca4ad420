"""The blend for rows that lie after all of training: members that follow each task's latest level and trend.

Every member comes in several versions, shifted by what it has lately missed of each task. Forward folds
weigh them all. The constants were chosen on the development tables of docs/dependence.md.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.methods.effects import Residuals, sums_by
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.multitask.table import trees
from hgnn_jax.methods.multitask.table.blending import Weights
from hgnn_jax.methods.multitask.table.data import FoldedData, Member, answers_of, losses_of
from hgnn_jax.methods.multitask.table.many_tasks import has_many_tasks
from hgnn_jax.methods.multitask.table.mixed import fit_mixed
from hgnn_jax.methods.multitask.unknown_task import reference_tasks
from hgnn_jax.methods.problem import Problem

_DECAY = 0.5  # of the weights, from one period to the one before
# The memory of a level and of a slope: the share of the training span over which a row's weight falls by e.
_MEMORIES = ((0.3, None), (0.01, None), (0.01, 0.1), (0.01, 0.3))


class _Priors(NamedTuple):
    level: float  # in rows
    slope: float
    equal_weights: float  # against a loss of 1 for the best version. Three periods are little evidence


_FOR_VALUES, _FOR_CLASSES = _Priors(0.01, 0.001, 0.3), _Priors(1.0, 0.1, 0.05)
_TOWARDS_SUM_OF_ONE = 0.3  # of the weights for classes, in the same units
_TINY = 1e-9


class Trends(Model, saved_as="trends"):
    """A straight line in time for each task and output."""

    level: np.ndarray  # [tasks + 1, outputs], at the time `origin`
    slope: np.ndarray
    origin: np.ndarray  # [tasks + 1]
    column: int = static()

    def outputs(self, x: Array, group: Array) -> Array:
        ahead = x[:, self.column] - jnp.asarray(self.origin)[group]
        return jnp.asarray(self.level)[group] + jnp.asarray(self.slope)[group] * ahead[:, None]


class Later(Model, saved_as="later"):
    """`later` for a known task's rows whose time is past the `last` of training, and `within` for the others.

    The weights of `later` count on knowing each task's level. So a new task keeps the answer from `within`,
    moved by what `later` adds to that for the same row in known tasks, on average.
    """

    within: Model
    later: Model
    last: np.ndarray
    column: int = static()
    tasks: int = static()  # from this index on, a task is new
    others: np.ndarray | None = None  # the known tasks for that average, as from `reference_tasks`

    takes_unknown_task: ClassVar[bool] = True

    @classmethod
    def of(cls, within: Model, later: Model, problem: Problem, column: int) -> Self:
        times = np.unique(problem.x[:, column])
        # Between two steps, where rounding cannot matter.
        last = np.array(times[-1] + np.diff(times).min() / 2, np.float32)
        if has_many_tasks(problem.group):  # new ones then turn up in the forward folds too
            return cls(within, later, last, column, problem.groups + 1)
        return cls(within, later, last, column, problem.groups, reference_tasks(np.unique(problem.group)))

    def outputs(self, x: Array, group: Array) -> Array:
        is_later, is_new = x[:, self.column, None] > self.last, group[:, None] >= self.tasks
        others = jnp.array([-1]) if self.others is None else jnp.asarray(self.others)
        count = jnp.where((is_later & is_new).any(), (others >= 0).sum(), 0)

        def add(i: Array, summed: Array) -> Array:
            """Pass -1 is for each row's own task. In one loop with the others, the blends compile once."""
            task = jnp.where(i < 0, group, others[i])
            within, later = self.within.outputs(x, task), self.later.outputs(x, task)
            own = jnp.where(is_later & ~is_new, later, within)
            return jnp.where(i < 0, own, summed + jnp.where(is_later & is_new, (later - within) / count, 0))

        shape = jax.eval_shape(self.later.outputs, x, group)
        return jax.lax.fori_loop(-1, count, add, jnp.zeros(shape.shape, shape.dtype))

    def features(self, x: Array, group: Array) -> Array:
        return self.within.features(x, group)


def later_members(
    data: FoldedData, column: int, fit_networks: Callable[[FoldedData], Member]
) -> dict[str, Member]:
    """Members that see the time and members that do not, some with recent rows weighted up."""
    timeless_x = data.x.copy()
    timeless_x[:, column] = 0
    recent = dataclasses.replace(data, decay=_DECAY)
    timeless = dataclasses.replace(recent, x=timeless_x)
    members = {
        "networks": fit_networks(recent),
        "linear": fit_mixed(recent),
        "linear without the time": fit_mixed(timeless),
    }
    if data.width <= trees.MOST_BOOSTED_CLASSES:
        members["boosted trees"] = trees.fit_boosted(data)
    return members | {
        "extra trees": trees.fit_randomised(data),
        "extra trees without the time": trees.fit_randomised(timeless),
        "the latest level": trees.fit_constant(data),
    }


def _priors(data: FoldedData) -> _Priors:
    return _FOR_VALUES if data.width == 1 else _FOR_CLASSES


def latest_trends(data: FoldedData, column: int, rows: np.ndarray, outputs: np.ndarray) -> list[Trends]:
    """For each pair of memories, the lines that follow what these `outputs` lately missed of their `rows`."""
    time, group, tasks = data.x[rows, column].astype(float), data.group[rows], data.tasks + 1
    last, span, priors = np.full(tasks, time.min()), float(np.ptp(data.x[:, column])), _priors(data)
    np.maximum.at(last, group, time)
    age, answers = (last[group] - time)[:, None, None] / span, answers_of(outputs)
    truth, weight = data.truth[rows], data.weight[rows, :, None]
    curvature = 1.0 if data.width == 1 else 2 * answers * (1 - answers)

    def total(values: np.ndarray) -> np.ndarray:
        return sums_by(group, values, tasks)

    found = []
    for level_memory, slope_memory in _MEMORIES:
        slope = np.zeros((tasks, *truth.shape[1:]))
        if slope_memory is not None:
            recent = weight * np.exp(-age / slope_memory)
            after = (total(recent * curvature * age) / (total(recent * curvature) + _TINY))[group] - age
            slope = total(recent * (truth - answers) * after) / (
                total(recent * curvature * after**2) + priors.slope
            )
        residuals = Residuals(
            outputs - slope[group] * age, truth, (weight * np.exp(-age / level_memory))[..., 0]
        )
        level = residuals.effects(group, tasks, priors.level)
        found.append(Trends(level.reshape(tasks, -1), slope.reshape(tasks, -1) / span, last, column))
    return found


def _backtested(data: FoldedData, column: int, member: Member) -> np.ndarray:
    """The held-out outputs of each version of a member, `[versions, validation rows, labels, width]`."""
    versions, round_of = np.stack([member.held_out] * len(_MEMORIES)), data.round_of(data.validation_rows)
    for each in map(int, np.unique(round_of)):
        earlier, is_held = np.flatnonzero(data.fold < data.held_folds[each]), round_of == each
        group, time = (own[data.validation_rows[is_held]] for own in (data.group, data.x[:, column]))
        for version, lines in zip(
            versions, latest_trends(data, column, earlier, member.in_round(each, earlier)), strict=True
        ):
            shifts = lines.level[group] + lines.slope[group] * (time - lines.origin[group])[:, None]
            version[is_held] += shifts.reshape(-1, data.labels, data.width)
    return versions


def forward_weights(
    outputs: np.ndarray, truth: np.ndarray, weight: np.ndarray, period: np.ndarray, pull: float
) -> np.ndarray:
    """One label's weights on `outputs` `[versions, rows, width]`. They sum to 1; for classes, maybe to less.

    Each period's loss counts in units of its best version's, and a period half as much as the next.
    """
    count, periods = len(outputs), np.unique(period)
    importance = _DECAY ** (periods.max() - periods)
    least = sums_by(
        np.searchsorted(periods, period), (losses_of(outputs, truth) * weight).T, len(periods)
    ).min(1)
    weight = weight * (importance / importance.sum() / (least + _TINY))[np.searchsorted(periods, period)]

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        blended, gap = np.tensordot(shares, outputs, 1), shares - 1 / count
        slope = np.tensordot(outputs, weight[:, None] * (answers_of(blended) - truth))
        pulls = pull * gap + _TOWARDS_SUM_OF_ONE * gap.sum()
        return weight @ losses_of(blended, truth) + gap @ pulls, slope + 2 * pulls

    start = np.full(count, 1 / count)
    size = objective(start)[0] + _TINY  # on noiseless labels, the loss in those units is huge
    total = scipy.optimize.LinearConstraint(np.ones(count), truth.shape[1] == 1, 1)
    return scipy.optimize.minimize(
        lambda shares: tuple(part / size for part in objective(shares)),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints=total,
        options={"maxiter": 300, "ftol": 1e-9},
    ).x.clip(0)


def weigh_later(data: FoldedData, column: int, members: Mapping[str, Member]) -> tuple[Weights, Trends]:
    """The members' weights, and the lines that the blend then adds for each task."""
    rows, every_row = data.validation_rows, np.arange(len(data.x))
    versions = np.concatenate([_backtested(data, column, member) for member in members.values()]).astype(
        float
    )
    by_label = [
        forward_weights(
            versions[:, :, i],
            data.truth[rows, i],
            data.weight[rows, i],
            data.fold[rows],
            _priors(data).equal_weights,
        )
        for i in range(data.labels)
    ]
    shares, lines = np.stack(by_label, axis=1), []
    for member in members.values():
        outputs = np.mean(
            [member.in_round(each, every_row) for each in data.final_rounds(data.rounds)], axis=0
        )
        lines += latest_trends(data, column, every_row, outputs)
    by_output = np.repeat(shares, data.width, axis=1)
    level, slope = (
        np.einsum("mk,mtk->tk", by_output, np.stack(own)).astype(np.float32)
        for own in ([line.level for line in lines], [line.slope for line in lines])
    )
    weights = Weights(
        shares.reshape(len(members), -1, data.labels).sum(1),
        np.zeros((data.labels, data.width)),
        np.einsum("ml,mnlk->nlk", shares, versions),
    )
    return weights, Trends(level, slope, lines[0].origin.astype(np.float32), column)
