"""Opening a saved model of any kind."""

import dataclasses
from typing import get_args

from hgnn_jax.core.types import PathLike
from hgnn_jax.estimators import storage
from hgnn_jax.estimators.adapter import DomainAdapter, DomainRegressor
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor

SavedEstimator = DomainAdapter | DomainRegressor | MultiTaskClassifier | MultiTaskRegressor
_ESTIMATORS: dict[str, type[SavedEstimator]] = {cls.__name__: cls for cls in get_args(SavedEstimator)}


def load(path: PathLike, *, weights: PathLike | None = None) -> SavedEstimator:
    """Opens what `save` or the command wrote. `weights` says where any pretrained weights are now."""
    saved = storage.read_model(path)
    try:
        estimator = _ESTIMATORS[saved.estimator](**saved.settings)
    except (KeyError, TypeError) as error:
        raise storage.damaged(path, error) from error
    estimator.learnt_ = saved.learnt
    if weights is not None:
        encoder = saved.learnt.encoder.with_weights(weights)
        estimator.learnt_ = dataclasses.replace(saved.learnt, encoder=encoder)
    return estimator
