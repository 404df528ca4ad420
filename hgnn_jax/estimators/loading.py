"""Opening a saved model of any kind."""

import dataclasses
from typing import get_args

import flax.linen as nn

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import PathLike
from hgnn_jax.encoders.networks import Network
from hgnn_jax.estimators import storage
from hgnn_jax.estimators.adapter import DomainAdapter, DomainRegressor
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.training.compilations import make_room_for_programs

SavedEstimator = DomainAdapter | DomainRegressor | MultiTaskClassifier | MultiTaskRegressor
_ESTIMATORS: dict[str, type[SavedEstimator]] = {cls.__name__: cls for cls in get_args(SavedEstimator)}


def load(
    path: PathLike, *, weights: PathLike | None = None, encoder: nn.Module | None = None
) -> SavedEstimator:
    """Opens what `save` or the command wrote.

    `weights` says where any pretrained weights are now. A model that was trained with a linen module as
    its `encoder` needs that module again: its weights are saved, and its code is not.
    """
    make_room_for_programs()
    saved = storage.read_model(path)
    try:
        estimator = _ESTIMATORS[saved.estimator](**saved.settings)
    except (KeyError, TypeError) as error:
        raise storage.damaged(path, error) from error
    fitted = saved.learnt.encoder if weights is None else saved.learnt.encoder.with_weights(weights)
    if isinstance(fitted, Network):
        fitted, estimator.encoder = fitted.with_module(encoder), encoder
    elif encoder is not None:
        raise InputError(f"{path} was not trained with a linen module, so it takes no encoder")
    estimator.learnt_ = dataclasses.replace(saved.learnt, encoder=fitted)
    return estimator
