"""`MultiTaskClassifier` and `MultiTaskRegressor`."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.core.settings import arguments_section, checked, declared, setting
from hgnn_jax.encoders.base import Layout
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.multi_label import MultiLabel
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.estimators import task_columns
from hgnn_jax.estimators.base import ByLabel, Estimator, one_or_all
from hgnn_jax.estimators.describing import UNCALIBRATED, described
from hgnn_jax.estimators.preprocessing import preprocess_multitask, with_class_names
from hgnn_jax.estimators.query import Query, drift_of
from hgnn_jax.methods.conformal import held_out
from hgnn_jax.methods.conformal.calibration import CalibrationData, calibrate
from hgnn_jax.methods.models import features_of
from hgnn_jax.methods.multitask.decisions import held_out_of, with_decision_rule
from hgnn_jax.methods.multitask.each_label import fit_labels
from hgnn_jax.methods.multitask.unknown_task import for_any_task
from hgnn_jax.methods.registry import MULTITASK_METHODS
from hgnn_jax.methods.settings import MultiTaskSettings
from hgnn_jax.methods.used_settings import check_used, unused_settings
from hgnn_jax.schema import labels
from hgnn_jax.schema.arrow import is_frame
from hgnn_jax.schema.task_names import find_tasks

_UNKNOWN_TASK = declared(MultiTaskSettings)["unknown_task"]


@dataclass(eq=False, repr=False)
class MultiTaskEstimator(Estimator, MultiTaskSettings):
    """One model for several labelled tasks with the same columns.

    `auto` is our best recipe and may improve between releases; the other names are fixed.
    """

    _: KW_ONLY
    task: str | int | Sequence[str | int] | None = setting(
        None, "the column of `X` that names each row's task, or its position; or a list of several"
    )

    target_type: ClassVar[type[Target]]

    def fit(
        self, X: object, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learns from all tasks together.

        `task` has each row's task, or names the column of `X` that does, as the setting `task` can. With
        neither, all rows form one task.

        `y` may have a column for each of several labels, with None or NaN where one is unknown.
        """
        inputs, settings = self._start_fit(X), checked(MultiTaskSettings, self)
        method = MULTITASK_METHODS.build(settings.augment, settings, self.target_type.kind)
        abilities, has_rule = self._abilities(method), settings.metric != MultiTaskSettings.metric
        if self.target_type is not Classes and (has_rule or settings.class_weight is not None):
            raise InputError("metric and class_weight are for classes, and these labels are numbers")
        self._check_labels(y, self.target_type, "MultiTaskRegressor")
        X, task, roles = task_columns.separated(X, task, self.task)
        inputs, shared = task_columns.for_features(inputs, roles, X), task_columns.shared_columns(roles)
        labelled = FitLabels(y, task, sample_weight, settings.class_weight)
        preprocessed = preprocess_multitask(
            inputs, self.target_type, X, labelled, abilities, settings.seed, shared
        )
        preprocessed = with_class_names(preprocessed, settings.class_names, abilities)
        problem, trainer = preprocessed.problem, self._trainer(preprocessed)
        if problem.weight is not None and not abilities.weights:
            raise InputError(f"augment={settings.augment!r} takes no weights")
        unused = unused_settings(method, settings, problem, trainer)
        check_used(settings, unused, "augment")
        self._note_scaling(settings.augment, preprocessed)
        fitted = fit_labels(method, problem, trainer)
        recipe = vars(settings) | dict.fromkeys(unused) | {"task": shared or roles.task} | fitted.recipe
        del recipe["class_names"]  # `trusted_names` says what came of it
        learnt = preprocessed.learnt(fitted, recipe | {"method": recipe["augment"]})
        if roles.columns:
            learnt = replace(learnt, schema=task_columns.with_types(roles, learnt.schema))
        trial = functools.cache(lambda: held_out_of(method, fitted, problem, trainer, settings.seed))
        if has_rule:
            learnt = replace(learnt, target=with_decision_rule(problem, trial(), settings.metric))
        learnt = replace(learnt, calibration=UNCALIBRATED)
        if settings.calibration != "none":
            data = CalibrationData.of(problem, learnt.target, preprocessed.values)
            by_way = held_out.of_multitask(method, fitted, problem, trainer, settings.seed, trial)
            learnt = replace(learnt, calibration=calibrate(data, by_way))
        self.learnt_ = described(learnt, preprocessed)
        return self

    def predict(self, X: object, task: ArrayLike | None = None) -> np.ndarray:
        """A class or a number for each row. `task` is as in `fit`, or is one task's name for all rows."""
        answers = self._answers_for(X, task)
        return self.learnt_.target.decide(answers)

    def score(
        self, X: object, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows predicted correctly, for classes; R² over all rows, for numbers.

        With several labels, the share of rows with every known label right; or the labels' mean R².
        """
        return self._score(self._answers_for(X, task), y, sample_weight)

    def explain(self, X: object, task: ArrayLike | None = None, *, class_name: object = None) -> ByLabel:
        """Shapley contributions: a frame with `base`, then each column of `X`, then the task if it is none.

        A row sums to its prediction; for classes, to the probability of `class_name`, or else of the
        row's predicted class. With several labels, there is a list of frames.
        """
        return self._explained(X, task, class_name)

    def drift(self, X: object, task: ArrayLike | None = None) -> pd.DataFrame:
        """A frame by column: its `distance` from training (0 to 1), if it `drifted`, and the `change`.

        Each task's rows are compared with that task's training rows.
        """
        tally = self._query(X, task).tally()
        return drift_of(self.learnt_, tally)

    def hidden_features(self, X: object) -> np.ndarray:
        """The shared layer's output (Eq. 1) for each row. For `table`, its first network's last layer."""
        x = self._encoded(self._with_tasks(X, None)[0]).x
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

    @property
    def labels_(self) -> np.ndarray | None:
        """The labels' names, or their positions, if there are several."""
        return self.learnt_.target.names if isinstance(self.learnt_.target, MultiLabel) else None

    @property
    def task_pairs_(self) -> list[tuple[object, object]] | None:
        """The label and task that each row of `task_attention_` stands for; None with one label."""
        pairs = self.learnt_.diagnostics.task_pairs
        if pairs is None or self.labels_ is None:
            return None
        return [(self.labels_[label], self.tasks_[task]) for label, task in pairs]

    def shares_with_unknown_tasks(self) -> bool:
        """Whether `unknown_task` is `shared`. It is read when predicting, so it may be set after `fit`."""
        return _UNKNOWN_TASK.checked(self.unknown_task) == "shared"

    def find_tasks(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each name's index in `tasks_`, or -1; and a mask of the names that the model will answer for.

        Where several columns name the tasks, it answers for a new combination of values that it knows.
        """
        found, is_known = find_tasks(names, self.tasks_, len(self.learnt_.schema.tasks))
        return found, is_known | self.shares_with_unknown_tasks()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _layout(self) -> Layout:
        if self.recipe_.get("task") is None:
            return super()._layout()
        names = tuple(self.learnt_.schema.names)
        return Layout(len(names), names if super()._layout().names else ())

    def _with_tasks(self, X: object, task: ArrayLike | None) -> tuple[object, ArrayLike | None]:
        """The features, and the tasks: those given, or else those in the column that training had."""
        check_is_fitted(self)
        if isinstance(task, list | tuple) and task_columns.names_columns(task, X):
            return task_columns.split_off(X, task_columns.schema_of(X, task))
        if task_columns.is_column(task, X) and labels.positions(np.array([task]), self.tasks_)[0] < 0:
            return task_columns.split_off(X, task_columns.schema_of(X, task))
        needs_tasks = task is None and len(self.tasks_) > 1 and is_frame(X)
        if self.recipe_.get("task") is None and not needs_tasks:  # if it does, a command's --task will do
            return X, task
        X, found = task_columns.split_off(X, self.learnt_.schema)
        return X, found if task is None else task

    def _query(self, X: object, task: ArrayLike | None) -> Query:
        X, task = self._with_tasks(X, task)
        query, tasks = self._encoded(X), self.tasks_
        if task is None and len(tasks) > 1:
            raise InputError(
                f"say which task each row belongs to; the model knows {listing(tasks)}. Inside "
                'scikit-learn\'s tools, keep the tasks in a column of X, and set task="that column"'
            )
        if task is None:
            return query
        names = labels.as_vector(task, len(query), "the task")
        group, is_answered = self.find_tasks(names)
        if not is_answered.all():
            row = int(is_answered.argmin())
            raise InputError(
                f"unknown task {str(names[row])!r} in row {row + 1}; the model knows {listing(tasks)}. With "
                'unknown_task="shared", the part that they share answers for a new one'
            )
        if not (is_new := group < 0).any():
            return replace(query, group=group)
        log.info("answering from the shared part for %s", Cell(listing(pd.unique(names[is_new]))))
        model = for_any_task(self.learnt_.model, len(tasks))
        return replace(query, group=np.where(is_new, len(tasks), group), model=model, task_names=names)


_MANUAL = f"{inspect.getdoc(MultiTaskEstimator)}\n\n{arguments_section(MultiTaskEstimator)}"


class MultiTaskClassifier(ClassifierMixin, MultiTaskEstimator):
    __doc__ = _MANUAL
    target_type = Classes
    score = MultiTaskEstimator.score  # the mixin's knows nothing of tasks

    def predict_proba(self, X: object, task: ArrayLike | None = None) -> ByLabel:
        """Probabilities in the order of `classes_`. With HGNN, Eq. 3's scores rescaled to sum to 1."""
        answers, target = self._answers_for(X, task), self.learnt_.target
        return target.split(answers) if isinstance(target, MultiLabel) else answers

    def predict_set(self, X: object, coverage: float = 0.9, task: ArrayLike | None = None) -> ByLabel:
        """Booleans `[rows, classes]`: sets that hold the true class in at least that share of the rows.

        Each has the predicted class. With several labels, there is a list.
        """
        return one_or_all(self._checked_query(X, task).extents(coverage))

    @property
    def classes_(self) -> ByLabel:
        names = [cast(Classes, part).names for part in self.learnt_.target.columns()]
        return names[0] if self.labels_ is None else names

    @property
    def class_embeddings_(self) -> np.ndarray | None:
        """HGNN's class embeddings, `[tasks, classes, size]`."""
        return self.learnt_.diagnostics.class_embeddings

    @property
    def class_attention_(self) -> np.ndarray | None:
        """Attention among all pairs of a task and a class, task by task."""
        return self.learnt_.diagnostics.class_attention


class MultiTaskRegressor(RegressorMixin, MultiTaskEstimator):
    __doc__ = _MANUAL
    target_type = Values
    score = MultiTaskEstimator.score

    def predict_interval(self, X: object, coverage: float = 0.9, task: ArrayLike | None = None) -> ByLabel:
        """Bounds `[rows, 2]` that hold the label in that share of the rows. With several labels, a list."""
        return one_or_all(self._checked_query(X, task).extents(coverage))
