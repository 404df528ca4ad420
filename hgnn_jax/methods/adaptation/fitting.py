"""What every adaptation method gets without knowing of it: labelled target rows, novelty, unknown classes."""

from typing import NamedTuple

import numpy as np

from hgnn_jax.core.threads import limited_threads
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.adaptation.novelty.base import Novelty
from hgnn_jax.methods.adaptation.novelty.gate import Gate, fit_novelty
from hgnn_jax.methods.adaptation.target_labels import joined
from hgnn_jax.methods.base import Fitted, Method, abilities_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.trainer import Trainer


class Adapted(NamedTuple):
    fitted: Fitted
    novelty: Novelty | None = None  # None for numbers


def _fit(method: Method, problem: Problem, trainer: Trainer) -> Fitted:
    return method.fit(problem if abilities_of(method).anchors else joined(problem), trainer)


def _fit_open(method: Method, problem: Problem, trainer: Trainer, unknown_class_rows: np.ndarray) -> Adapted:
    gate = Gate.of(fit_novelty(problem), problem, unknown_class_rows)
    fitted = _fit(method, problem.take(gate.is_known), trainer)
    if (tuned := fitted.reencoded(problem)) is not problem:
        gate = Gate.of(fit_novelty(tuned), tuned, unknown_class_rows)._replace(is_known=gate.is_known)
    return Adapted(gate.around(fitted, problem), gate.novelty)


def adapt(
    method: Method, problem: Problem, trainer: Trainer, unknown_class_rows: np.ndarray | None
) -> Adapted:
    """The method's fit, and for classes a novelty model.

    With `unknown_class_rows`, a mask of the rows labelled as of no known class, the model gets a last class.
    """
    # The factorisations here are small, and on a busy machine their threads wait on each other for minutes.
    with limited_threads(1, "blas"):
        if unknown_class_rows is not None:
            return _fit_open(method, problem, trainer, unknown_class_rows)
        fitted = _fit(method, problem, trainer)
        if not isinstance(problem.target, Classes):
            return Adapted(fitted)
        return Adapted(fitted, fit_novelty(fitted.reencoded(problem)))
