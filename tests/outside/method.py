"""A method from outside the library: a linear classifier that also makes itself sure of the target's rows."""

from dataclasses import dataclass

import jax
import numpy as np

from hgnn_jax.encoders import Classes
from hgnn_jax.methods import ADAPTATION_METHODS, AdaptationSettings, Fitted, Model
from hgnn_jax.training import AXIS, Job, Optimiser, Sampler, masked_mean


class Linear(Model, saved_as="example.linear"):
    kernel: jax.Array

    def outputs(self, x, group):
        return x @ self.kernel


def objective(model, state, batch, key, step):
    source, target = model.outputs(batch.x[0], None), model.outputs(batch.x[1], None)
    error = masked_mean(Classes.loss(source, batch.y[0]), batch.mask[0], AXIS)
    doubt = masked_mean(-(jax.nn.softmax(target) * jax.nn.log_softmax(target)).sum(1), batch.mask[1], AXIS)
    return error + 0.1 * doubt, (state, {"classification": error, "entropy": doubt})


@dataclass(frozen=True)
class LeastEntropy:
    settings: AdaptationSettings

    def fit(self, problem, trainer):
        start = Linear(np.zeros((problem.columns, problem.target.outputs), np.float32))
        optimiser = Optimiser("adam", self.settings.learning_rate, "cosine", self.settings.steps or 500)
        sampler = Sampler(problem.in_target.astype(int), self.settings.batch_size, self.settings.seed)
        training = trainer.run(Job(objective, optimiser, sampler, start), problem)
        return Fitted(training.params, training)


ADAPTATION_METHODS.register("least_entropy", LeastEntropy)
