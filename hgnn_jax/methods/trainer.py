"""A method's way into the training loop. Checkpoints and fine-tuning happen here, unseen by the method."""

import contextlib
import dataclasses
import functools

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.core.types import PyTree
from hgnn_jax.encoders.tuning import Tuning, continued
from hgnn_jax.methods.problem import Problem
from hgnn_jax.training import tensorboard
from hgnn_jax.training.batches import ArraySource, BatchSource, StreamSource
from hgnn_jax.training.checkpoints import CheckpointRoot, Checkpoints
from hgnn_jax.training.job import Job
from hgnn_jax.training.loop import History, Trained, train


@dataclasses.dataclass(frozen=True)
class JobResult:
    """A finished job."""

    params: PyTree
    state: PyTree
    history: History
    original: Problem  # with the features as they were before the job
    tuning: Tuning | None = None  # the encoder as the job left it, if the job tuned it

    @functools.cached_property
    def problem(self) -> Problem:
        """What was trained on, with the features that `params` have learnt to expect."""
        return self._encoded(self.original)

    def reencoded(self, problem: Problem) -> Problem:
        """`problem`, with the features of the encoder as this job left it."""
        return self.problem if problem is self.original else self._encoded(problem)

    def _encoded(self, problem: Problem) -> Problem:
        if self.tuning is None or problem.examples is None:
            return problem
        return dataclasses.replace(problem, x=self.tuning.features(problem.examples))


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Runs the jobs of one fit."""

    checkpoints: CheckpointRoot | None = None
    tuning: Tuning | None = None  # the encoder, if it is to be trained with each job
    prefix: str = ""  # of the jobs' names
    resumes_older_fit: bool = False  # which an earlier release began
    _names: set[str] = dataclasses.field(default_factory=set)

    @property
    def starts_from_scratch(self) -> bool:
        """Whether the problem's features are those of an encoder that has learnt nothing yet."""
        return self.tuning is not None and not self.tuning.encoder.is_pretrained

    def for_candidates(self) -> "Trainer":
        """A trainer for fits that are only compared: the encoder stays frozen, and its jobs have a prefix."""
        return dataclasses.replace(self.under("candidate"), tuning=None)

    def for_trials(self) -> "Trainer":
        """A trainer for a fit without some rows. Only an encoder that has learnt nothing yet is trained."""
        return self.under("candidate") if self.starts_from_scratch else self.for_candidates()

    def under(self, name: str) -> "Trainer":
        """A trainer for a method within another, whose jobs' names start with `name`."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}-")

    def run(self, job: Job, problem: Problem) -> JobResult:
        """Trains on the problem's rows, or continues to."""
        y = problem.y if job.labels is None else job.labels
        if self.tuning is None or problem.examples is None:
            arrays = ArraySource(problem.x, y, job.sampler, stay=job.resident)
            params, state, history = self._train(job, arrays, problem)
            return JobResult(params, state, history, problem)
        if self.tuning.later_steps:
            frozen = dataclasses.replace(self, tuning=None).run(job, problem)
            job = continued(job, frozen.params, frozen.state, self.tuning.later_steps)
        load = self.tuning.encoder.loader(problem.examples.items, job.sampler.seed)
        source = StreamSource(load, y, job.sampler)
        params, state, history = self._train(self.tuning.around(job), source, problem)
        return JobResult(params["head"], state["head"], history, problem, self.tuning.after(params, state))

    def _train(self, job: Job, source: BatchSource, problem: Problem) -> Trained:
        name = self.prefix + job.name
        if name in self._names:  # the second would resume from the first one's checkpoint
            raise InputError(f"two jobs of one fit are named {name!r}; give each its own name")
        self._names.add(name)
        saving: contextlib.AbstractContextManager[Checkpoints | None] = contextlib.nullcontext()
        if self.checkpoints is not None:
            settings = {"data": problem.fingerprint(), **dataclasses.asdict(job.optimiser)}
            saving = self.checkpoints.of_job(name, settings)
        # On a CPU a step's SVD is LAPACK's, whose idle threads would spin on the cores that XLA needs.
        with saving as checkpoints, tensorboard.writing(name) as callback, limited_threads(1, "blas"):
            return train(
                job.objective,
                source,
                job.transformation(),
                job.params,
                job.state,
                steps=job.optimiser.steps,
                checkpoints=checkpoints,
                stopping=job.stopping,
                callback=callback,
            )
