"""`DomainAdapter`."""

import copy
import inspect
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.core.choices import check_literal
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.settings import arguments_section, checked
from hgnn_jax.data import labels
from hgnn_jax.encoders.targets import Classes
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.posing import pose_adaptation
from hgnn_jax.methods import adversarial
from hgnn_jax.methods.models import features_of
from hgnn_jax.methods.registry import ADAPTATION_METHODS
from hgnn_jax.methods.settings import AdaptationSettings


@dataclass(eq=False, repr=False)
class DomainAdapter(ClassifierMixin, Estimator, AdaptationSettings):
    """A classifier for an unlabelled target, learnt from a labelled source.

    `auto` says what it chose in `recipe_["choice"]`, and may improve between releases.
    """

    def fit(self, X: object, y: ArrayLike, X_target: object = None, domain: ArrayLike | None = None) -> Self:
        """`X` and `y` are the source; `domain` names each row's source, if there are several."""
        if X_target is None:
            raise InputError("fit needs the unlabelled target rows as X_target")
        inputs, settings = self._start_fit(), checked(AdaptationSettings, self)
        method = ADAPTATION_METHODS.build(settings.method, settings, Classes.kind)
        posed = pose_adaptation(inputs, Classes, X, y, X_target, domain)
        fitted = method.fit(posed.problem, self._trainer(posed))
        self.learnt_ = posed.learnt(fitted, {"method": settings.method})
        # What the method made on the way, for comparisons. It is not saved.
        if fitted.source_only is not None:
            self.source_only_: DomainAdapter = copy.copy(self).set_params(method="source_only")
            self.source_only_.learnt_ = posed.learnt(fitted.source_only, {})
        if fitted.candidates is not None:
            decide = posed.problem.target.decide
            self.candidate_predictions_ = {name: decide(p) for name, p in fitted.candidates.items()}
        return self

    def predict_proba(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """Probabilities in the order of `classes_`. Rows are the target's unless `domain` names a source."""
        x = self._encoded(X)
        return self._answers(x, self._groups(domain, len(x)))

    def predict(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        probabilities = self.predict_proba(X, domain)
        return self.learnt_.target.decide(probabilities)

    def score(
        self, X: object, y: ArrayLike, domain: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of rows predicted correctly."""
        probabilities = self.predict_proba(X, domain)
        return self.learnt_.target.score(probabilities, y, sample_weight)

    def transform(self, X: object, domain: ArrayLike | None = None) -> np.ndarray:
        """The adapted features, `[rows, bottleneck]`; `domain` is as in `predict_proba`."""
        x = self._encoded(X)
        return features_of(self.learnt_.model, x, self._groups(domain, len(x)))

    def class_relationships(self, of: adversarial.ClassLayer = "classifier") -> pd.DataFrame:
        """Partial correlations between the classes, as the `classifier` or the `discriminator` has them."""
        check_is_fitted(self)
        check_literal("of", of, adversarial.ClassLayer)
        shrinkage = checked(AdaptationSettings, self).shrinkage
        correlations = adversarial.class_correlations(self.params_, of, len(self.classes_), shrinkage)
        if correlations is None:
            raise InputError(f"method {self.recipe_['method']!r} has no {of} with an output for each class")
        return pd.DataFrame(correlations, self.classes_, self.classes_)

    @property
    def classes_(self) -> np.ndarray:
        return cast(Classes, self.learnt_.target).names

    @property
    def domains_(self) -> np.ndarray:
        """The sources' names."""
        return self.learnt_.groups

    @property
    def discriminator_size_(self) -> int:
        """The number of parameters in the discriminator."""
        return adversarial.discriminator_size(self.params_)

    def _groups(self, domain: ArrayLike | None, rows: int) -> np.ndarray:
        """Each row's source's index; the target's group comes after them all."""
        target_group = np.full(rows, len(self.domains_), np.int32)
        if domain is None:
            return target_group
        found = labels.positions(labels.as_vector(domain, rows, "the domain"), self.domains_)
        return np.where(found >= 0, found, target_group)


DomainAdapter.__doc__ = f"{inspect.getdoc(DomainAdapter)}\n\n{arguments_section(DomainAdapter)}"
