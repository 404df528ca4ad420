"""`MultiTaskClassifier` and `MultiTaskRegressor`."""

import inspect
from dataclasses import dataclass
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.settings import arguments_section, checked
from hgnn_jax.data import labels
from hgnn_jax.encoders.targets import Classes, Target, Values
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.posing import pose_multitask
from hgnn_jax.methods.models import features_of
from hgnn_jax.methods.registry import MULTITASK_METHODS
from hgnn_jax.methods.settings import MultiTaskSettings


@dataclass(eq=False, repr=False)
class MultiTaskEstimator(Estimator, MultiTaskSettings):
    """One model for several labelled tasks with the same columns.

    `auto` is our best recipe and may improve between releases; the other names are fixed.
    """

    target_type: ClassVar[type[Target]]

    def fit(self, X: object, y: ArrayLike, task: ArrayLike | None = None) -> Self:
        """`task` names each row's task; without it all rows form one."""
        inputs, settings = self._start_fit(), checked(MultiTaskSettings, self)
        method = MULTITASK_METHODS.build(settings.augment, settings, self.target_type.kind)
        posed = pose_multitask(inputs, self.target_type, X, y, task)
        self.learnt_ = posed.learnt(method.fit(posed.problem, self._trainer(posed)), vars(settings))
        return self

    def predict(self, X: object, task: ArrayLike | None = None) -> np.ndarray:
        answers = self._answers_for(X, task)
        return self.learnt_.target.decide(answers)

    def score(
        self, X: object, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """For classes, the share of rows predicted correctly; for numbers, R² over all rows."""
        answers = self._answers_for(X, task)
        return self.learnt_.target.score(answers, y, sample_weight)

    def hidden_features(self, X: object) -> np.ndarray:
        """The shared layer's output (Eq. 1) for each row."""
        x = self._encoded(X)
        return features_of(self.learnt_.model, x, np.zeros(len(x), np.int32))

    @property
    def tasks_(self) -> np.ndarray:
        return self.learnt_.groups

    @property
    def task_attention_(self) -> np.ndarray | None:
        """How much each task (row) draws on each task (column), in the order of `tasks_`."""
        return self.learnt_.diagnostics.task_attention

    @property
    def task_embeddings_(self) -> np.ndarray | None:
        return self.learnt_.diagnostics.task_embeddings

    def _answers_for(self, X: object, task: ArrayLike | None) -> np.ndarray:
        x = self._encoded(X)
        if task is not None:
            return self._answers(x, labels.lookup(task, self.tasks_, len(x), "task"))
        if len(self.tasks_) > 1:
            raise InputError(f"say which task each row belongs to; the model knows {listing(self.tasks_)}")
        return self._answers(x, np.zeros(len(x), np.int32))


_MANUAL = f"{inspect.getdoc(MultiTaskEstimator)}\n\n{arguments_section(MultiTaskEstimator)}"


class MultiTaskClassifier(ClassifierMixin, MultiTaskEstimator):
    __doc__ = _MANUAL
    target_type = Classes
    score = MultiTaskEstimator.score  # the mixin's knows nothing of tasks

    def predict_proba(self, X: object, task: ArrayLike | None = None) -> np.ndarray:
        """Probabilities in the order of `classes_`. With HGNN, Eq. 3's scores rescaled to sum to 1."""
        return self._answers_for(X, task)

    @property
    def classes_(self) -> np.ndarray:
        return cast(Classes, self.learnt_.target).names

    @property
    def class_embeddings_(self) -> np.ndarray | None:
        """`[tasks, classes, size]`."""
        return self.learnt_.diagnostics.class_embeddings

    @property
    def class_attention_(self) -> np.ndarray | None:
        """Attention among all pairs of a task and a class, task by task."""
        return self.learnt_.diagnostics.class_attention


class MultiTaskRegressor(RegressorMixin, MultiTaskEstimator):
    __doc__ = _MANUAL
    target_type = Values
    score = MultiTaskEstimator.score
