"""`DomainAdapter` and `DomainRegressor`."""

import copy
import inspect
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.core.choices import check_literal
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.settings import arguments_section, checked
from hgnn_jax.core.types import JsonObject
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.describing import (
    ONLY_SUGGESTED_LABELS,
    UNCALIBRATED,
    WITHOUT_TARGET_LABELS,
    described,
    note_unusable_target_cells,
)
from hgnn_jax.estimators.pipelines import refuse_untransformed_target
from hgnn_jax.estimators.preprocessing import preprocess_adaptation, with_class_names
from hgnn_jax.estimators.query import Query, drift_of
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.methods.adaptation import adversarial
from hgnn_jax.methods.adaptation.fitting import adapt
from hgnn_jax.methods.adaptation.novelty.base import Novelty
from hgnn_jax.methods.adaptation.suggestions import KnownRows, suggested_rows
from hgnn_jax.methods.base import Estimates, Fitted
from hgnn_jax.methods.conformal import held_out
from hgnn_jax.methods.conformal.calibration import CalibrationData, calibrate
from hgnn_jax.methods.models import features_of, outputs_of
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.registry import ADAPTATION_METHODS
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.methods.used_settings import check_used, unused_settings
from hgnn_jax.schema import labels

_COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected"  # in scikit-learn's words


def _picked(suggested: ArrayLike, problem: Problem) -> np.ndarray:
    """A mask of the problem's rows, from positions among the target's."""
    positions, target = np.ravel(suggested), np.flatnonzero(problem.in_target)
    if len(positions) and not (
        positions.dtype.kind in "iu" and 0 <= positions.min() <= positions.max() < len(target)
    ):
        raise InputError(f"suggested must hold positions among the {len(target):,} rows of X_target")
    return np.isin(np.arange(len(problem.x)), target[positions.astype(int)])


@dataclass(eq=False, repr=False)
class Adapter(Estimator, AdaptationSettings):
    """A model for a target with few labels or none, learnt from a labelled source.

    `auto` says what it chose in `recipe_["choice"]`, and may improve between releases.
    """

    target_type: ClassVar[type[Target]]

    def fit(
        self,
        X: object,
        y: ArrayLike,
        X_target: object = None,
        domain: ArrayLike | None = None,
        y_target: ArrayLike | None = None,
        suggested: ArrayLike = (),
    ) -> Self:
        """Learns from the source `X` and `y`, for the target whose rows are `X_target`.

        `domain` names each row's source, if there are several.

        `y_target` hands over labels for some of the target's rows, with None, NaN or -1 in the others.
        `suggested` has the positions of those that `suggest` chose: they calibrate no interval or set.
        """
        self._check_labels(y, self.target_type, "DomainRegressor")
        if getattr(y, "shape", ())[1:] == (1,):
            warnings.warn(_COLUMN_VECTOR, DataConversionWarning, stacklevel=2)
        if X_target is None:
            warnings.warn("fit was given no X_target, so the model is for the source itself", stacklevel=2)
            X_target = X
        else:
            refuse_untransformed_target(self)
        inputs, settings = self._start_fit(X), checked(AdaptationSettings, self)
        method = ADAPTATION_METHODS.build(settings.method, settings, self.target_type.kind)
        if settings.unknown is not None and self.target_type is not Classes:
            raise InputError("unknown is for classes, and these labels are numbers")
        if not (settings.unknown is None or isinstance(settings.unknown, str | Real)):
            raise InputError(f"unknown must be one label, such as 'other' or -1, not {settings.unknown!r}")
        given = AdaptationLabels(y, domain, y_target, settings.unknown)
        preprocessed, unknown_class_rows = preprocess_adaptation(
            inputs, self.target_type, X, X_target, given, self._abilities(method), settings.seed
        )
        preprocessed = with_class_names(preprocessed, settings.class_names, self._abilities(method))
        target, is_open = preprocessed.problem.target, settings.unknown is not None
        if is_open:
            target = cast(Classes, target).with_unknown(settings.unknown)
        problem, trainer = preprocessed.problem, self._trainer(preprocessed)
        check_used(settings, unused_settings(method, settings, problem, trainer), "method")
        self._note_scaling(settings.method, preprocessed)
        note_unusable_target_cells(preprocessed)
        unknown_rows = unknown_class_rows if is_open else None
        is_labelled, is_picked = (
            (problem.labelled & problem.in_target) | unknown_class_rows,
            _picked(suggested, problem),
        )
        has_labels, has_sample = is_labelled.any(), (is_labelled & ~is_picked).any()
        fitted, novelty = adapt(method, problem, trainer, unknown_rows)

        def learnt(fitted: Fitted, recipe: JsonObject) -> EstimatorState:
            state = preprocessed.learnt(fitted, recipe)
            absent = ONLY_SUGGESTED_LABELS if has_labels else WITHOUT_TARGET_LABELS
            known = KnownRows.of(fitted.reencoded(problem).x[is_labelled]) if has_labels else None
            return replace(
                state,
                target=target if is_open else state.target,
                novelty=novelty,
                calibration=UNCALIBRATED if has_sample else absent,
                labelled_target_rows=known,
            )

        state = described(learnt(fitted, {"method": settings.method}), preprocessed)
        if has_sample and settings.calibration != "none":
            trial = held_out.of_adapter(method, problem, trainer, unknown_rows, is_picked, settings.seed)
            coded = replace(
                problem, y=np.where(unknown_class_rows, state.target.outputs - 1, problem.y), time_column=None
            )
            data = CalibrationData.of(coded, state.target, preprocessed.values)
            state = replace(state, calibration=calibrate(data, {"rows": trial}))
        self.learnt_ = state
        # What the method made on the way, for comparisons. It is not saved.
        if fitted.source_only is not None:
            self.source_only_: Self = copy.copy(self).set_params(method=self.baseline())
            self.source_only_.learnt_ = replace(
                learnt(fitted.source_only, {}), explainer=state.explainer, summaries=state.summaries
            )
        if fitted.candidates is not None:
            self.candidate_predictions_ = {name: target.decide(p) for name, p in fitted.candidates.items()}
        return self

    def predict(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """A class or a number for each row. Rows are the target's unless `domain` names a source."""
        answers = self._answers_for(X, domain)
        return self.learnt_.target.decide(answers)

    def score(
        self, X: object, y: ArrayLike, domain: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows predicted correctly, for classes; R², for numbers.

        With `unknown`, that is the right answer for every label that the source lacks.
        """
        return self._score(self._answers_for(X, domain), y, sample_weight)

    def suggest(self, X: object, count: int) -> np.ndarray:
        """The positions of the `count` rows of the target `X` to label next, the most useful first.

        They are spread over the rows that the model doubts. Copies, and rows whose labels `fit` had, are
        left out, so there may be fewer.
        """
        if not (isinstance(count, Integral) and count >= 1):
            raise InputError(f"the count of rows to suggest must be a whole number above 0, not {count!r}")
        query, state = self._query(X, None), self.learnt_
        doubt = entr(query.answers).sum(1) if isinstance(state.target, Classes) else np.ones(len(query))
        known = state.labelled_target_rows
        is_labelled = np.zeros(len(query), bool) if known is None else known.among(query.x)
        seed = checked(AdaptationSettings, self).seed
        return suggested_rows(query.x, doubt, is_labelled, int(count), state.scaling.by_row, seed)

    def explain(self, X: object, *, class_name: object = None) -> pd.DataFrame:
        """Shapley contributions for rows of the target: a frame with `base`, then each column of `X`.

        A row sums to its prediction; for classes, to the probability of `class_name`, or else of the
        row's predicted class.
        """
        return self._explained(X, None, class_name)

    def drift(self, X: object) -> pd.DataFrame:
        """A frame by column: its `distance` from `X_target` (0 to 1), if it `drifted`, and the `change`."""
        tally = self._query(X, None).tally()
        return drift_of(self.learnt_, tally)

    def transform(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """The adapted features; `domain` is as in `predict`."""
        x = self._encoded(X).x
        return features_of(self.learnt_.model, x, self._groups(domain, len(x)))

    def fit_transform(
        self,
        X: object,
        y: ArrayLike,
        X_target: object = None,
        domain: ArrayLike | None = None,
        y_target: ArrayLike | None = None,
    ) -> np.ndarray:
        """The adapted features of the source's rows, after `fit`."""
        self.fit(X, y, X_target, domain, y_target)
        return self.transform(X, self.domains_[0] if domain is None else domain)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags

    def baseline(self) -> str:
        """The method that gives this fit without its adaptation."""
        return str(self.recipe_.get("baseline", "source_only"))

    @property
    def domains_(self) -> np.ndarray:
        """The sources' names."""
        return self.learnt_.groups

    @property
    def discriminator_size_(self) -> int:
        """The number of parameters in the discriminator."""
        return adversarial.discriminator_size(self.params_)

    def _query(self, X: object, domain: ArrayLike | None) -> Query:
        query = self._encoded(X)
        return replace(query, group=self._groups(domain, len(query)), has_tasks=False)

    def _groups(self, domain: ArrayLike | None, rows: int) -> np.ndarray:
        """Each row's source's index; the target's group comes after them all."""
        target_group = np.full(rows, len(self.domains_), np.int32)
        if domain is None:
            return target_group
        found = labels.positions(labels.as_vector(domain, rows, "the domain"), self.domains_)
        return np.where(found >= 0, found, target_group)


_MANUAL = f"{inspect.getdoc(Adapter)}\n\n{arguments_section(Adapter)}"


class DomainAdapter(ClassifierMixin, Adapter):
    __doc__ = _MANUAL
    target_type = Classes
    score = Adapter.score  # the mixin's knows nothing of domains

    def predict_proba(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """Probabilities in the order of `classes_`. Rows are the target's unless `domain` names a source."""
        return self._answers_for(X, domain)

    def predict_set(self, X: object, coverage: float = 0.9) -> np.ndarray:
        """Booleans `[rows, classes]`: sets that hold the true class in at least that share of the target.

        Each has the predicted class. It needs `y_target`.
        """
        return self._checked_query(X, None).extents(coverage)[0]

    def novelty(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """A number for each row, higher the less it is like any class of the source."""
        x = self._encoded(X).x
        return outputs_of(self._novelty(), x, self._groups(domain, len(x)))[:, 0]

    def novel_share(self, X: object) -> float:
        """The share of a target with these rows that `unknown` would take for no class of the source."""
        x = self._encoded(X).x
        novelty, cut = self._novelty().for_target(x)
        return float(np.mean(novelty.of_target(x) > cut))

    def class_relationships(self, of: adversarial.ClassLayer = "classifier") -> pd.DataFrame:
        """Partial correlations between the classes, as the `classifier` or the `discriminator` has them."""
        check_is_fitted(self)
        check_literal("of", of, adversarial.ClassLayer)
        shrinkage = checked(AdaptationSettings, self).shrinkage
        classes = self.classes_[:-1] if self._classes().last_is_unknown else self.classes_
        correlations = adversarial.class_correlations(self.params_, of, len(classes), shrinkage)
        if correlations is None:
            raise InputError(f"method {self.recipe_['method']!r} has no {of} with an output for each class")
        return pd.DataFrame(correlations, classes, classes)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in order. With `unknown`, that label comes last."""
        return self._classes().names

    @property
    def estimates_(self) -> Estimates | None:
        """The target's accuracy and class shares, as `auto` and `rada_pseudo` expect them; else None."""
        return self.learnt_.diagnostics.estimates

    def _novelty(self) -> Novelty:
        if self.learnt_.novelty is None:
            raise InputError("this model was saved by a release that learnt no novelty; fit it again")
        return self.learnt_.novelty

    def _classes(self) -> Classes:
        return cast(Classes, self.learnt_.target)


class DomainRegressor(RegressorMixin, Adapter):
    __doc__ = _MANUAL
    target_type = Values
    score = Adapter.score

    def predict_interval(self, X: object, coverage: float = 0.9) -> np.ndarray:
        """Bounds `[rows, 2]` that hold the label in that share of the target. It needs `y_target`."""
        return self._checked_query(X, None).extents(coverage)[0]
