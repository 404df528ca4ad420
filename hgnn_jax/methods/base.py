"""What a method is, and what it returns."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from hgnn_jax.core.parts import Part, static
from hgnn_jax.core.types import JsonObject
from hgnn_jax.methods.folds import Way
from hgnn_jax.methods.models import Model
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import JobResult, Trainer


class Estimates(Part, saved_as="estimates"):
    """What an adapter expects of the target, from 0 to 1, and how far off that was on development data."""

    accuracy: float = static()
    accuracy_error: float = static()  # the mean absolute error
    class_shares: np.ndarray = static()  # [classes]
    shares_error: float = static()  # the mean of half the summed absolute errors


class Diagnostics(Part, saved_as="diagnostics"):
    """What a fit found out about its tasks, which prediction does not need. None where it has no such."""

    task_attention: np.ndarray | None = None  # [tasks, tasks]
    task_embeddings: np.ndarray | None = None  # [tasks, size]
    class_attention: np.ndarray | None = None  # [tasks * classes, tasks * classes]
    class_embeddings: np.ndarray | None = None  # [tasks, classes, size]
    off_diagonal: np.ndarray | None = None  # [tasks]: a row's mean weight to other rows in HGNN's graph
    task_pairs: np.ndarray | None = None  # [tasks, 2]: with several labels, each task's label and group
    estimates: Estimates | None = None


class HeldOut(NamedTuple):
    """Outputs for some of the problem's rows, by models that were not trained on them."""

    rows: np.ndarray
    outputs: np.ndarray


@dataclasses.dataclass(frozen=True)
class Fitted:
    model: Model
    training: JobResult | None  # the job that the model came from; None if it needed no training loop
    recipe: JsonObject = dataclasses.field(default_factory=dict)  # the settings as the method resolved them
    diagnostics: Diagnostics = Diagnostics()
    held_out: HeldOut | None = None  # if the method has them anyway; a decision rule is set from them
    # The same for intervals and sets, by the way in which they were held out, the least demanding first.
    held_out_by_way: Mapping[Way, HeldOut] | None = None
    # By-products of adaptation, which are not saved:
    source_only: "Fitted | None" = None  # the fit without adaptation, if the method made it anyway
    candidates: Mapping[str, np.ndarray] | None = None  # of `auto`: each one's answers for the target's rows

    def reencoded(self, problem: Problem) -> Problem:
        """`problem`, with the features that the model takes: tuning changes them."""
        return problem if self.training is None else self.training.reencoded(problem)


class Method(Protocol):
    """A frozen record of settings that turns a problem into a model."""

    def fit(self, problem: Problem, trainer: Trainer) -> Fitted: ...


class Abilities(NamedTuple):
    """The optional inputs that a method handles itself, which it declares in an attribute `abilities`."""

    weights: bool = False  # it heeds `Problem.weight`; one that does not is never given any
    several_labels: bool = False  # it takes a `MultiLabel` target; others get each label as tasks of its own
    mixed_units: bool = False  # `auto` should scale by columns for it, unless the inputs are features
    anchors: bool = False  # it heeds `Problem.anchored`; for others, those rows are copied into the source
    label_scale: bool = False  # `auto` may put long-tailed labels on another scale for it
    many_tasks: bool = False  # its cost is linear in the tasks, so it takes more than `MAX_PAIRED_TASKS`
    class_names: bool = False  # it heeds `Problem.class_embeddings`; for others, none are made


def abilities_of(method: Method) -> Abilities:
    return getattr(method, "abilities", Abilities())
