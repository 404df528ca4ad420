"""Five networks trained side by side, one for each round, and stopped by the rows that those hold out."""

import dataclasses
import functools
import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import sklearn
from jax import Array

from hgnn_jax.core.collectives import AXIS
from hgnn_jax.core.parts import static
from hgnn_jax.core.types import Params
from hgnn_jax.methods.models import COLUMN_BLOCK, Model
from hgnn_jax.methods.multitask.table.data import FOLDS, FoldedData, Member, losses_of
from hgnn_jax.methods.multitask.table.network import TableNetwork
from hgnn_jax.methods.multitask.table.objective import BaggedObjective, Labels, Packing
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.trainer import JobResult, Trainer
from hgnn_jax.training.batches import Sampler, bucket, pad_rows, pad_to, rows_of
from hgnn_jax.training.job import Job
from hgnn_jax.training.optimisers import Optimiser
from hgnn_jax.training.placement import local_devices
from hgnn_jax.training.stopping import Stopping

# Chosen on the development tables of docs/defaults.md, and on SARCOS.
_WIDTH = 128
_RATE, _WEIGHT_DECAY, _SECOND_DECAY, _WARM_UP_STEPS = 0.005, 0.05, 0.95, 50
_DROPOUT = 0.1
_MOST_ROWS_OF_VALUES_WITH_DROPOUT = 2000  # with more, its noise is what limits a close fit
_ROWS_FOR_HALF_TRUST, _ROWS_FOR_HALF_GAINS = 10, 500
_SPARSITY = 0.5  # against the loss summed over the rows, so it fades as they grow
_STEPS, _REVIEW_STEPS, _PATIENCE_REVIEWS, _FOLD_ROWS = 2000, 25, 8, 32
_HALF_PATIENCE_BELOW_ROWS = 1000  # so few are all seen within a few steps
_MORE_STEPS_AT_ROWS = (5000, 200_000)  # each doubles the most steps
_LARGER_BATCH_AT_ROWS = (20_000, 200_000)  # each doubles the batch, and the steps between reviews
# Bounds on the cost.
_MOST_NUMBERS = 128  # that get embeddings
_TASKS_WITH_GAINS = 31
_SAMPLE_ROWS = 20_000  # give the quartiles
_MOST_REVIEWED_ROWS = 4096  # of a fold
# Shapes are rounded up to these, so that tables of like size share a compilation.
_FEWEST_TASKS, _ROW_BLOCK = 128, 256
_OLDER_COLUMN_BLOCK = 16  # in the checkpoints of earlier releases

_ATTENTION_TEMPERATURE = 0.2  # of the report's map only


@dataclasses.dataclass(frozen=True)
class NetworkSettings:
    hidden: int
    steps: int
    batch_size: int  # rows from each fold
    learning_rate: float
    dropout: float
    review_steps: int
    patience: int | None  # None if the user has said how many steps to take


def resolve(settings: MultiTaskSettings, data: FoldedData) -> NetworkSettings:
    rows = len(data.x)
    factor = 2 ** sum(rows > many for many in _LARGER_BATCH_AT_ROWS)
    dropout = 0.0 if data.width == 1 and rows > _MOST_ROWS_OF_VALUES_WITH_DROPOUT else _DROPOUT
    reviews = _PATIENCE_REVIEWS // 2 if rows < _HALF_PATIENCE_BELOW_ROWS else _PATIENCE_REVIEWS
    return NetworkSettings(
        hidden=settings.hidden or _WIDTH,
        steps=settings.steps or _STEPS * 2 ** sum(rows > many for many in _MORE_STEPS_AT_ROWS),
        batch_size=settings.batch_size or factor * _FOLD_ROWS,
        learning_rate=_RATE if settings.learning_rate is None else settings.learning_rate,
        dropout=dropout if settings.dropout is None else settings.dropout,
        review_steps=factor * _REVIEW_STEPS,
        patience=None if settings.steps else factor * _REVIEW_STEPS * reviews,
    )


class Networks(Model, saved_as="table_networks"):
    """The mean of the members' outputs. Its features are the first member's last layer."""

    variables: Params  # with the members as the first axis
    width: int = static()

    def _each(self, x: Array, group: Array) -> tuple[Array, Array]:
        x = jnp.pad(x, [(0, 0), (0, self.variables["table"]["centre"].shape[1] - x.shape[1])])
        each = jax.vmap(TableNetwork(self.width).apply, (0, None, None))
        return cast(tuple[Array, Array], each(self.variables, x, group))

    def outputs(self, x: Array, group: Array) -> Array:
        return self._each(x, group)[0].mean(0)

    def features(self, x: Array, group: Array) -> Array:
        return self._each(x, group)[1][0]

    def _outputs_in_blocks(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        columns = self.variables["table"]["centre"].shape[1]
        return super()._outputs_in_blocks(pad_to(x, len(x), columns), group)


def _bounds(network: TableNetwork, table: Params) -> Params:
    """The bound of the uniform draw that each parameter starts from."""
    found = []

    def trace(table: Params, x: Array, group: Array) -> None:
        keys = {"params": jax.random.key(0)}
        found.append(network.apply({"table": table}, x, group, rngs=keys, mutable="params")[1]["params"])

    jax.eval_shape(trace, table, table["centre"][None], np.zeros(1, np.int32))
    return found[0]


@functools.partial(jax.jit, static_argnums=0)
def _outputs_by_fold(network: TableNetwork, variables: Params, x: Array, group: Array) -> Array:
    return cast(Array, jax.vmap(network.apply)(variables, x, group)[0])


class Bagged(NamedTuple):
    member: Member
    training: JobResult
    task_attention: np.ndarray
    settings: NetworkSettings


class Bagging:
    def __init__(self, data: FoldedData, recipe: NetworkSettings, is_older: bool = False):
        self.data, self.recipe = data, recipe
        self.block = _OLDER_COLUMN_BLOCK if is_older else COLUMN_BLOCK
        self.columns = data.x.shape[1] + -data.x.shape[1] % self.block
        self.network = TableNetwork(recipe.hidden)

    @property
    def x(self) -> np.ndarray:
        """The padded rows: a copy, which is not kept, as the trees need the memory."""
        return pad_to(self.data.x, len(self.data.x), self.columns)

    def table(self) -> dict[str, np.ndarray]:
        """What `TableNetwork` is told about the data, for each member."""
        x = self.data.x
        sample = np.sort(x[self.data.some_of(np.arange(len(x)), _SAMPLE_ROWS)], axis=0)
        low, centre, high = np.quantile(sample, [0.25, 0.5, 0.75], axis=0)
        span, distinct = np.ptp(x, axis=0), 1 + (np.diff(sample, axis=0) > 0).sum(0)
        spread = np.where(high > low, np.maximum(high - low, sample.std(0) / 4), span / 2)
        spread = np.where(distinct <= 2, span, spread)
        numbers = np.flatnonzero(distinct > 2)[:_MOST_NUMBERS]
        slots = self.block // 2 * max(1, math.ceil(2 * len(numbers) / self.block))  # in half blocks
        counts = pad_rows(np.bincount(self.data.group), bucket(max(self.data.tasks + 1, _FEWEST_TASKS)))
        rank = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _TASKS_WITH_GAINS)
        largest = np.append(-np.sort(-counts)[:_TASKS_WITH_GAINS], 0)
        facts = {
            "centre": pad_to(centre, self.columns),
            "inverse_spread": pad_to(1 / np.where(spread > 0, spread, np.inf), self.columns),
            "is_number": np.arange(slots) < len(numbers),
            "trust": counts / (counts + _ROWS_FOR_HALF_TRUST),
            "rank_trust": largest / (largest + _ROWS_FOR_HALF_GAINS),
            "base": self.data.base_outputs().ravel(),
            "sparsity": np.array(_SPARSITY / len(x)),
        }
        table = {name: values.astype(np.float32) for name, values in facts.items()}
        table |= {"numbers": pad_rows(numbers, slots).astype(np.int32), "rank": rank.astype(np.int32)}
        tables = {name: np.stack([values] * FOLDS) for name, values in table.items()}
        if self.data.folds.keys is None:
            return tables
        # A batch has as many rows of a small fold as of a large one.
        sizes = np.bincount(self.data.fold, minlength=FOLDS)
        drawn = np.minimum(sizes, self.recipe.batch_size)
        weights = self.data.fold_weights * sizes / np.maximum(drawn, 1)
        return tables | {
            "fold_weights": (weights * drawn.sum() / (weights @ drawn)[:, None]).astype(np.float32)
        }

    def job(self) -> tuple[Job, Packing]:
        data, recipe, table = self.data, self.recipe, self.table()
        first = {name: values[0] for name, values in table.items()}
        bounds, structure = jax.tree.flatten(_bounds(self.network, first))
        packing = Packing(structure, tuple(bound.shape for bound in bounds))
        packed = np.concatenate([bound.ravel() for bound in bounds])
        params = packed * np.random.default_rng(data.seed).uniform(-1, 1, (FOLDS, len(packed))).astype(
            np.float32
        )
        folds = (np.flatnonzero(data.fold == fold) for fold in np.unique(data.held_folds))
        reviewed = np.concatenate([data.some_of(rows, _MOST_REVIEWED_ROWS) for rows in folds])

        def held_out_losses(state: Params) -> np.ndarray:
            outputs = self.held_out({**state, "params": packing.unpack(state["params"])}, reviewed)
            losses = (data.weight[reviewed] * losses_of(outputs, data.truth[reviewed])).mean(1)
            if data.folds.keys is not None:  # a fold of a few subjects, tasks or times says too little alone
                return np.full(FOLDS, losses.mean())
            return np.bincount(data.fold[reviewed], losses) / np.bincount(data.fold[reviewed])

        optimiser = Optimiser(
            "adam",
            recipe.learning_rate,
            "warm_up",
            recipe.steps,
            epoch_steps=_WARM_UP_STEPS,
            decoupled_decay=_WEIGHT_DECAY,
            second_decay=_SECOND_DECAY,
        )
        job = Job(
            BaggedObjective(self.network, packing, recipe.dropout, AXIS),
            optimiser,
            Sampler(data.fold, recipe.batch_size, data.seed, count=FOLDS),
            params,
            {"params": params, "table": table},
            name="networks" if data.folds.keys is None else f"networks-by-{data.folds.way}",
            labels=Labels(data.truth, data.weight, data.group),
            stopping=Stopping(held_out_losses, recipe.review_steps, recipe.patience),
            resident=False,
        )
        return job, packing

    def held_out(self, variables: Params, rows: np.ndarray) -> np.ndarray:
        """The outputs for these rows, each by the member that has not seen it."""
        return self.outputs(variables, rows, self.data.round_of(rows))

    def outputs(self, variables: Params, rows: np.ndarray, member: np.ndarray) -> np.ndarray:
        """The outputs for these rows, each by its `member`."""
        variables = jax.device_put(variables, local_devices()[0])
        places = [np.flatnonzero(member == each) for each in range(FOLDS)]
        outputs = np.zeros((len(rows), self.data.labels * self.data.width), np.float32)
        for first in range(0, max(map(len, places)), _ROW_BLOCK):
            blocks = [own[first : first + _ROW_BLOCK] for own in places]
            chosen = np.stack([pad_rows(rows[block], _ROW_BLOCK) for block in blocks])
            x = pad_to(self.data.x[chosen], *chosen.shape, self.columns)
            found = _outputs_by_fold(self.network, variables, x, self.data.group[chosen])
            for block, own in zip(blocks, np.asarray(found), strict=True):
                outputs[block] = own[: len(block)]
        return outputs.reshape(len(rows), self.data.labels, self.data.width)

    def fit(self, problem: Problem, trainer: Trainer) -> Bagged:
        job, packing = self.job()
        training = trainer.run(job, dataclasses.replace(problem, x=self.x))
        params = packing.unpack(training.state["params"])
        variables = {"params": params, "table": training.state["table"]}
        member = Member(
            Networks(rows_of(variables, self.data.final_rounds(FOLDS)), self.recipe.hidden),
            self.held_out(variables, self.data.validation_rows),
            lambda each, rows: self.outputs(variables, rows, np.full(len(rows), each)),
        )
        training = dataclasses.replace(training, params=params, original=problem)
        return Bagged(member, training, self._task_attention(params), self.recipe)

    def _task_attention(self, params: Params) -> np.ndarray:
        """A softmax over the cosines between the tasks' effects, those of all members side by side."""
        effects = [params[name]["values"] for name in ("task_embedding", "task_bias")]
        nodes = np.hstack(list(np.concatenate(effects, axis=2)))[: self.data.tasks]
        return scipy.special.softmax(
            sklearn.metrics.pairwise.cosine_similarity(nodes) / _ATTENTION_TEMPERATURE, axis=1
        )
