"""`DomainAdapter`."""

from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from jax import Array
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.adaptation import relationships
from hgnn_jax.adaptation.networks import adapted_features, class_probabilities
from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import PathLike
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.adapter_recipes import Planner, check_settings
from hgnn_jax.estimators.base import Estimator, TrainingRows, in_batches
from hgnn_jax.training.loop import Trained


class DomainAdapter(ClassifierMixin, Estimator):
    """A classifier for an unlabelled target, learnt from a labelled source.

    Args:
        method: `rada`, `multiclass` (RADA without its regulariser), `mada`, `dann`, `source_only`;
            our `rada_pseudo` or `centred`; or `auto`, which picks among those two and source only
            without target labels (see `recipe_["choice"]`) and may improve between releases.
        sources: how `rada_pseudo` treats several sources: `pool` (as `auto` and all other
            methods do) or `exchange`.
        steps: None fits it to the data's size.
        batch_size: rows from each side.
        learning_rate: of SGD, before its decay.
        direction: `d_to_y` (Eq. 9) or `y_to_d` (Eq. 10).
        adversarial_weight: λ_adv, on the discriminator's loss.
        reversal: the strength that the reversed gradient ramps up to.
        relationship_weight: λ_R.
        shrinkage: added to the diagonal of `WᵀW`, relative to its mean.
        bottleneck: the width of the adapted features.
        discriminator_width: None is 512, and MADA's published 1,024.
        scaling, backbone, weights, finetune, batch_norm, image_size, checkpoint_dir, seed:
            as in `MultiTaskClassifier`.
    """

    _NAMES = ("classes_", "domains_")

    def __init__(
        self,
        method: str = "auto",
        *,
        sources: str = "auto",
        steps: int | None = None,
        batch_size: int = 36,
        learning_rate: float = 0.01,
        direction: str = "d_to_y",
        adversarial_weight: float = 3.0,
        reversal: float = 0.37,
        relationship_weight: float = 0.01,
        shrinkage: float = relationships.SHRINKAGE,
        bottleneck: int = 256,
        discriminator_width: int | None = None,
        scaling: str = "auto",
        backbone: str | None = None,
        weights: PathLike | None = None,
        finetune: bool = False,
        batch_norm: str = "frozen",
        image_size: int = 224,
        checkpoint_dir: PathLike | None = None,
        seed: int = 0,
    ):
        self.method = method
        self.sources = sources
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.direction = direction
        self.adversarial_weight = adversarial_weight
        self.reversal = reversal
        self.relationship_weight = relationship_weight
        self.shrinkage = shrinkage
        self.bottleneck = bottleneck
        self.discriminator_width = discriminator_width
        self.scaling = scaling
        self.backbone = backbone
        self.weights = weights
        self.finetune = finetune
        self.batch_norm = batch_norm
        self.image_size = image_size
        self.checkpoint_dir = checkpoint_dir
        self.seed = seed

    def _rows(self, X: Any, y: Any, X_target: Any, domain: Any) -> TrainingRows:
        """Source rows, then target rows as the last group."""
        source = self._begin_fit(X, "the source")
        self.classes_, codes = labels.encode_classes(y, len(source))
        self.domains_, group = labels.encode_groups(
            "source" if domain is None else domain, len(source), "domain"
        )
        target = self.inputs_.transform(X_target, "the target")
        return TrainingRows(
            self._fit_scaling(np.concatenate([source, target]), codes),
            np.concatenate([codes, np.zeros(len(target), np.int32)]),
            np.concatenate([group, np.full(len(target), len(self.domains_), np.int32)]),
            self._paths(X, X_target),
        )

    def fit(self, X: Any, y: Any, X_target: Any = None, domain: Any = None) -> Self:
        """`X` and `y` are the source; `domain` names each row's source, if there are several."""
        if X_target is None:
            raise InputError("fit needs the unlabelled target rows as X_target")
        check_settings(self.get_params())
        rows = self._rows(X, y, X_target, domain)
        planner, method, trained = Planner(self.get_params(), rows, len(self.classes_)), self.method, None
        self.recipe_ = {}
        if method == "auto":
            method, trained = self._choose(planner)
        if trained is None or self.finetune:
            trained = self._train(planner.job(method), rows)
        self.params_, _, self.history_ = trained
        self.recipe_ |= {"method": method, "steps": len(self.history_["loss"])}
        x = self._retuned(rows) if method == "centred" else rows.x
        self.predictor_ = planner.predictor(method, self.params_, x, "by_row" not in self.scaling_)
        return self

    def _choose(self, planner: Planner) -> tuple[str, Trained]:
        """Trains the candidates on the features as they are, and picks one without target labels."""
        rows, fits = planner.rows, {}
        for method in ("source_only", "rada_pseudo"):
            job = planner.job(method)._replace(name=f"candidate-{method}")
            fits[method] = self._train(job, rows, frozen=True)
        fits["centred"] = fits["source_only"]
        target, predicted = rows.x[planner.is_target], {}
        for method, fit in fits.items():
            layers = planner.predictor(method, fit.params, rows.x, "by_row" not in self.scaling_)
            predicted[method] = in_batches(self._outputs, layers, target).argmax(1)
        self.candidate_predictions_ = {method: self.classes_[codes] for method, codes in predicted.items()}
        choice = planner.choose(predicted)
        self.recipe_["choice"] = choice._asdict()
        return choice.method, fits[choice.method]

    def _apply(self, function: Any, X: Any, domain: Any) -> np.ndarray:
        """Rows of the target, unless `domain` names a source, get the target's layers."""
        x = self._scaled(X)
        result = in_batches(function, self.predictor_, x)
        if domain is not None:
            from_source = labels.positions(labels.as_vector(domain, len(x), "the domain"), self.domains_) >= 0
            if from_source.any():
                result[from_source] = in_batches(
                    function, {k: self.params_[k] for k in self.predictor_}, x[from_source]
                )
        return result

    @staticmethod
    def _outputs(weights: Any, x: Array) -> Array:
        return class_probabilities(weights, x)

    def predict_proba(self, X: Any, domain: Any = None) -> np.ndarray:
        """Probabilities in the order of `classes_`. Rows are the target's unless `domain` names a source."""
        return self._apply(self._outputs, X, domain)

    def predict(self, X: Any, domain: Any = None) -> np.ndarray:
        best = self.predict_proba(X, domain).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, domain: Any = None, sample_weight: Any = None) -> float:
        """The share of rows predicted correctly."""
        return labels.accuracy(self.predict_proba(X, domain), y, self.classes_, sample_weight)

    def transform(self, X: Any, domain: Any = None) -> np.ndarray:
        """The adapted features, `[rows, bottleneck]`."""
        return self._apply(adapted_features, X, domain)

    def class_relationships(self, of: str = "classifier") -> pd.DataFrame:
        """Partial correlations between the classes, as the `classifier` or the `discriminator` has them."""
        check_is_fitted(self)
        layer = self.params_.get(of, {})
        layer = layer.get("output", layer)
        if np.shape(layer.get("bias")) != self.classes_.shape:
            raise InputError(f"method {self.recipe_['method']!r} has no {of} with an output for each class")
        precision = relationships.precision_matrix(relationships.with_bias(layer), self.shrinkage)
        return pd.DataFrame(
            np.array(relationships.partial_correlations(precision)), self.classes_, self.classes_
        )

    @property
    def discriminator_size_(self) -> int:
        """The number of parameters in the discriminator."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.params_.get("discriminator")))
