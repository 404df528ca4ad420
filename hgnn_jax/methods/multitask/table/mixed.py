"""A linear mixed model: shared weights, and for each task an intercept and slopes that are drawn to zero.

Each of the three has a Gaussian prior, so a task's own effects shrink the more, the fewer rows it has.
The held-out folds choose the priors' strengths, and whether to cut the columns' long tails.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.sparse
from jax import Array

from hgnn_jax.methods.models import SharesShapes, outputs_of
from hgnn_jax.methods.multitask.table.data import FoldedData, Member, answers_of, losses_of
from hgnn_jax.training.batches import bucket, pad_rows, pad_to

_START = 10.0  # a prior worth about ten rows
_STRIDE = 4.0  # the factor between the penalties that are tried
_MOST_STRIDES = 6
_LEAST_GAIN = 2e-4  # of the held-out loss, for a stride to be taken
_ITERATIONS = 30  # of L-BFGS, which starts from the last solution and is preconditioned
_TAIL = 4.0  # in deviations from the mean
_INDICATOR_SCALE = 0.5  # an indicator's step then counts as one deviation of a number
# Bounds on the cost.
_MOST_ROWS, _MOST_CELLS, _MOST_ANSWERS = 100_000, 20_000_000, 2_000_000
_MOST_SLOPES = 1_000_000


class MixedModel(SharesShapes, saved_as="mixed_model"):
    """A linear model with effects for each task. The last task is the unknown one, with typical effects."""

    low: np.ndarray  # [columns]: each is first kept within these
    high: np.ndarray
    kernel: np.ndarray  # [columns, outputs]
    intercepts: np.ndarray  # [tasks + 1, outputs], the shared one included
    slopes: np.ndarray | None  # [tasks + 1, columns, outputs]

    def outputs(self, x: Array, group: Array) -> Array:
        x = jnp.clip(x, self.low[None], self.high[None])
        shared = x @ self.kernel + jnp.asarray(self.intercepts)[group]
        if self.slopes is None:
            return shared
        return shared + jnp.einsum("ni,nik->nk", x, jnp.asarray(self.slopes)[group])

    def padded(self, columns: int, more: int) -> "MixedModel":
        tasks = bucket(len(self.intercepts))
        low, high, kernel = (pad_rows(each, columns + more) for each in (self.low, self.high, self.kernel))
        slopes = None if self.slopes is None else pad_to(self.slopes, tasks, columns + more)
        return MixedModel(low, high, kernel, pad_rows(self.intercepts, tasks), slopes)


class Penalties(NamedTuple):
    """Each weighs half the squared norm, against the loss summed over the rows."""

    kernel: float
    intercepts: float
    slopes: float  # infinite: there are none


class Effects(NamedTuple):
    """The last axis holds every round's outputs, so that all rounds are solved as one problem."""

    bias: np.ndarray  # [1, rounds * outputs]
    kernel: np.ndarray  # [axes, ...]
    intercepts: np.ndarray  # [tasks, ...]
    slopes: np.ndarray  # [tasks, axes, ...], with no tasks if there are none


class Solution(NamedTuple):
    penalties: Penalties
    effects: Effects
    loss: float  # on the held-out rows


class Design:
    """The rows, sorted by task and turned to their principal axes, which leaves the priors as they are."""

    def __init__(self, data: FoldedData, cuts_tails: bool):
        most = min(_MOST_ROWS, _MOST_CELLS // data.x.shape[1], _MOST_ANSWERS // (data.labels * data.width))
        rows = np.union1d(data.some_of(np.arange(len(data.x)), most), data.validation_rows)
        self.rows = rows[np.argsort(data.group[rows], kind="stable")]
        self.counts = np.bincount(data.group[self.rows], minlength=data.tasks)
        ends = np.cumsum(self.counts)
        self.spans = [slice(end - count, end) for end, count in zip(ends, self.counts, strict=True)]
        self.membership = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), np.arange(len(rows)), np.append(0, ends))
        )
        x = data.x[self.rows]
        is_indicator = ((x == x.min(0)) | (x == x.max(0))).all(0)
        reach = np.where(~is_indicator & cuts_tails, _TAIL * x.std(0), np.inf)
        self.low, self.high = x.mean(0) - reach, x.mean(0) + reach
        self.is_cut = bool(((x < self.low) | (x > self.high)).any())
        x = x.clip(self.low, self.high)
        # The deviation matters only if the user has turned scaling off.
        spread = np.where(is_indicator, 1 / _INDICATOR_SCALE, 1) * np.maximum(x.std(0), 1)
        self.centre = x.mean(0)
        centred = ((x - self.centre) / spread).astype(np.float32)
        between = ((self.membership @ centred) ** 2 / np.maximum(self.counts, 1)[:, None]).sum(0)
        self.variance_share_within_tasks = (1 - between / ((centred**2).sum(0) + 1e-9)).clip(0)
        squares, axes = np.linalg.eigh((centred.T @ centred).astype(float))
        self.squares, self.x = np.maximum(squares, 0), centred @ axes.astype(np.float32)
        self.axes = axes / spread[:, None]
        self.truth, self.base = data.truth[self.rows, None], data.base_outputs()
        is_held = (data.fold[self.rows, None] == data.held_folds[: data.rounds])[..., None]
        self.held_weight = data.weight[self.rows, None] * is_held  # [rows, rounds, labels]
        self.weight = (
            data.weight[self.rows, None] * data.fold_weights[: data.rounds].T[data.fold[self.rows], :, None]
        )
        shares = data.mean_truth()
        self.curvature = 1.0 if data.width == 1 else float((shares * (1 - shares)).mean())

    def outputs(self, effects: Effects) -> np.ndarray:
        """The outputs, `[rows, rounds, labels, width]`."""
        flat = self.x @ effects.kernel + np.repeat(effects.bias + effects.intercepts, self.counts, axis=0)
        for span, slopes in zip(self.spans, effects.slopes, strict=False):
            flat[span] += self.x[span] @ slopes
        return flat.reshape(*self.weight.shape, -1) + self.base

    def loss_and_gradient(self, effects: Effects, penalties: Penalties) -> tuple[float, Effects]:
        outputs = self.outputs(effects)
        loss = (self.weight * losses_of(outputs, self.truth)).sum(dtype=float)
        errors = (self.weight[..., None] * (answers_of(outputs) - self.truth)).reshape(len(outputs), -1)
        by_task = self.membership @ errors
        slopes = np.zeros_like(effects.slopes)
        for span, own in zip(self.spans, slopes, strict=False):
            own[:] = self.x[span].T @ errors[span]
        gradient = Effects(by_task.sum(0, keepdims=True), self.x.T @ errors, by_task, slopes)
        for values, slope, penalty in zip(effects[1:], gradient[1:], penalties, strict=True):
            if values.size:
                loss += penalty * np.square(values).sum(dtype=float) / 2
                slope += penalty * values
        return float(loss), gradient

    def step_sizes(self, penalties: Penalties, like: Effects) -> np.ndarray:
        """Each effect's preconditioner, flat: about one over the root of the loss's curvature along it."""
        counts, squares = self.curvature * self.counts[:, None], self.squares[:, None]
        slopes = counts[: len(like.slopes), None] * squares / len(self.x) + penalties.slopes
        curvatures = (
            counts.sum(),
            self.curvature * squares + penalties.kernel,
            counts + penalties.intercepts,
            slopes,
        )
        return _flat(Effects(*map(np.broadcast_to, curvatures, map(np.shape, like)))) ** -0.5

    def solve(self, penalties: Penalties, start: Effects) -> Solution:
        sizes = self.step_sizes(penalties, start)

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self.loss_and_gradient(_shaped(scaled * sizes, start), penalties)
            return loss, _flat(gradient) * sizes

        options = {"maxiter": _ITERATIONS, "ftol": 1e-6, "maxcor": 6}
        found = scipy.optimize.minimize(
            objective, _flat(start) / sizes, jac=True, method="L-BFGS-B", options=options
        )
        effects = _shaped(found.x * sizes, start)
        held_loss = (self.held_weight * losses_of(self.outputs(effects), self.truth)).sum(dtype=float)
        return Solution(penalties, effects, float(held_loss))


def _flat(effects: Effects) -> np.ndarray:
    return np.concatenate([values.ravel() for values in effects], dtype=float)


def _shaped(flat: np.ndarray, like: Effects) -> Effects:
    pieces = np.split(flat.astype(np.float32), np.cumsum([values.size for values in like])[:-1])
    return Effects(*(piece.reshape(values.shape) for piece, values in zip(pieces, like, strict=True)))


def _tuned(design: Design, best: Solution, name: str) -> Solution:
    """Moves one penalty, down or else up, for as long as the held-out loss falls."""
    start = best
    for factor in (1 / _STRIDE, _STRIDE):
        for _ in range(_MOST_STRIDES):
            penalties = best.penalties._replace(**{name: factor * getattr(best.penalties, name)})
            tried = design.solve(penalties, best.effects)
            if tried.loss > (1 - _LEAST_GAIN) * best.loss:
                break
            best = tried
        if best is not start:
            break
    return best


def _shared_first(design: Design, data: FoldedData) -> Solution:
    columns, outputs = data.x.shape[1], data.rounds * data.labels * data.width
    shapes = (1,), (columns,), (data.tasks,), (0, columns)
    zeros = Effects(*(np.zeros((*shape, outputs), np.float32) for shape in shapes))
    return _tuned(design, design.solve(Penalties(_START, _START, np.inf), zeros), "kernel")


def _with_tasks(design: Design, data: FoldedData, best: Solution) -> Solution:
    columns, outputs = best.effects.kernel.shape
    if data.tasks == 1:
        return best
    best = _tuned(design, best, "intercepts")
    if data.tasks * columns * outputs > _MOST_SLOPES:
        return best
    sloped = best.effects._replace(slopes=np.zeros((data.tasks, columns, outputs), np.float32))
    tried = design.solve(best.penalties._replace(slopes=_STRIDE * max(best.penalties.kernel, _START)), sloped)
    return min(best, _tuned(design, tried, "slopes"), key=lambda solution: solution.loss)


def _model_of(design: Design, effects: Effects, rounds: np.ndarray) -> MixedModel:
    """The mean of these rounds, in the table's own columns."""
    shape = design.weight.shape[1], design.base.size
    mean = Effects(
        *(values.reshape(*values.shape[:-1], *shape)[..., rounds, :].mean(-2) for values in effects)
    )
    kernel, slopes = design.axes @ mean.kernel, None
    intercepts = (
        np.pad(mean.intercepts, [(0, 1), (0, 0)]) + mean.bias + design.base.ravel() - design.centre @ kernel
    )
    if mean.slopes.size:
        # Where the tasks' slopes are the cheaper under the priors, they carry what the tasks share too. But
        # along a column that hardly varies within tasks, they only stand in for the intercepts.
        own = design.axes @ mean.slopes
        typical = own.mean(0) * design.variance_share_within_tasks[:, None]
        slopes = np.vstack([own, [typical]]).astype(np.float32)
        intercepts -= design.centre @ slopes
    low, high, kernel, intercepts = (
        a.astype(np.float32) for a in (design.low, design.high, kernel, intercepts)
    )
    return MixedModel(low, high, kernel, intercepts, slopes)


def fit_mixed(data: FoldedData) -> Member:
    cut = Design(data, cuts_tails=True)
    designs = [Design(data, cuts_tails=False), *([cut] if cut.is_cut else [])]
    design, shared = min(
        ((each, _shared_first(each, data)) for each in designs), key=lambda pair: pair[1].loss
    )
    effects = _with_tasks(design, data, shared).effects
    by_row = np.argsort(design.rows)
    places = by_row[np.searchsorted(design.rows[by_row], data.validation_rows)]
    held_out = design.outputs(effects)[places, data.round_of(data.validation_rows)]

    def in_round(each: int, rows: np.ndarray) -> np.ndarray:
        model = _model_of(design, effects, np.array([each]))
        return outputs_of(model, data.x[rows], data.group[rows]).reshape(len(rows), *design.base.shape)

    return Member(_model_of(design, effects, data.final_rounds(data.rounds)), held_out, in_round)
