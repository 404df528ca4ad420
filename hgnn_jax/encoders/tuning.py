"""Fine-tuning: an encoder's own module in front of any objective, trained end to end."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from hgnn_jax.core.objective import Batch, Loss, Objective
from hgnn_jax.core.types import Params, PyTree
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.training.job import Job

BACKBONE_RATE = 0.1  # pretrained layers move at this share of the learning rate, as is usual since DANN


class Examples(NamedTuple):
    """Inputs as they are before encoding, one for each row."""

    items: np.ndarray  # such as image paths
    keys: np.ndarray  # equal exactly where the items' contents are

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.items[rows], self.keys[rows])


class Trainable(NamedTuple):
    module: nn.Module  # called with a stack of examples, and a mask if it is to use the batch's statistics
    variables: Params  # `params`, and `batch_stats` where there are any
    rate: float = BACKBONE_RATE


class Tunable(Encoder):
    """An encoder with weights, which training may go on to change."""

    is_pretrained: ClassVar[bool] = True  # if not, its features mean nothing yet, and it is always trained

    def weights_digest(self) -> str:
        """Identifies the pretrained weights, so that a fit does not resume with others."""
        raise NotImplementedError

    def examples(self, X: object) -> Examples:
        """The inputs before encoding. `transform` takes their `items` as it takes `X`."""
        raise NotImplementedError

    def trainable(self) -> Trainable:
        raise NotImplementedError

    def loader(self, items: np.ndarray, seed: int) -> Callable[[np.ndarray, int, np.ndarray], np.ndarray]:
        """The `load` of a `StreamSource` that feeds the module."""
        raise NotImplementedError

    def with_variables(self, variables: Params) -> Self:
        """A copy that uses, and saves, these tuned weights."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class EndToEnd:
    """Runs `objective` on the module's scaled features.

    The parameters are `{"backbone", "head"}`, and the state `{"batch_stats", "scaling", "head"}`.
    """

    module: nn.Module
    objective: Objective
    batch_statistics: bool  # or batch normalisation keeps the pretrained ones

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        variables = {"params": params["backbone"], "batch_stats": state["batch_stats"]}
        examples = batch.x.reshape(batch.mask.size, *batch.x.shape[2:])
        mask = batch.mask.reshape(-1)
        features, changed = self.module.apply(
            variables,
            examples,
            mask if self.batch_statistics else None,
            mutable=["batch_stats"],
            rngs={"dropout": key},
        )
        scaling = state["scaling"].following(features, mask)
        batch = batch._replace(x=scaling.apply(features).reshape(*batch.mask.shape, -1))
        loss, (head, metrics) = self.objective(params["head"], state["head"], batch, key, step)
        return loss, ({**state, **changed, "scaling": scaling, "head": head}, metrics)


def end_to_end(job: Job, trainable: Trainable, scaling: Scaling, batch_statistics: bool) -> Job:
    """`job`, with the module in front of its objective."""
    return job._replace(
        objective=EndToEnd(trainable.module, job.objective, batch_statistics),
        params={"backbone": trainable.variables["params"], "head": job.params},
        state={
            "batch_stats": trainable.variables.get("batch_stats", {}),
            "scaling": jax.tree.map(np.float32, scaling),
            "head": job.state,
        },
        backbone_rate=trainable.rate,
    )


@dataclasses.dataclass(frozen=True)
class _Continued:
    """`objective` after `done` steps, so that a ramp such as RADA's does not start again."""

    objective: Objective
    done: int

    def __call__(self, params: Params, state: PyTree, batch: Batch, key: Array, step: Array) -> Loss:
        return self.objective(params, state, batch, key, step + self.done)


def continued(job: Job, params: PyTree, state: PyTree, steps: int) -> Job:
    """A job of `steps` more steps from where `job` has ended, under a new optimiser of the same kind."""
    return job._replace(
        objective=_Continued(job.objective, job.optimiser.steps),
        optimiser=dataclasses.replace(job.optimiser, steps=steps),
        params=params,
        state=state,
        name=f"{job.name}-tuned",
    )


class Tuning(NamedTuple):
    """An encoder and its scaling, before or after they are trained with a model."""

    encoder: Tunable
    scaling: Scaling
    batch_statistics: bool
    later_steps: int | None = None  # so many end to end, once the job has run on the frozen features

    def around(self, job: Job) -> Job:
        return end_to_end(job, self.encoder.trainable(), self.scaling, self.batch_statistics)

    def after(self, params: Params, state: PyTree) -> "Tuning":
        """A copy with the encoder and scaling that the job from `around` trained."""
        variables = {"params": params["backbone"], "batch_stats": state["batch_stats"]}
        encoder = self.encoder.with_variables({name: tree for name, tree in variables.items() if tree})
        return self._replace(encoder=encoder, scaling=state["scaling"])

    def features(self, examples: Examples) -> np.ndarray:
        return self.scaling.transform(self.encoder.transform(examples.items))
