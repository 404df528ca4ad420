"""Opening a saved model of any kind."""

import os

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import PathLike
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.estimators.inputs import Images
from hgnn_jax.estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.estimators.storage import read_model

Model = DomainAdapter | MultiTaskClassifier | MultiTaskRegressor
_ESTIMATORS: dict[str, type[Model]] = {
    c.__name__: c for c in (DomainAdapter, MultiTaskClassifier, MultiTaskRegressor)
}


def load(path: PathLike, *, weights: PathLike | None = None) -> Model:
    """Opens what `save` or the command wrote. `weights` says where a backbone's weights are now."""
    facts, arrays = read_model(path)
    try:
        model = _ESTIMATORS[facts["estimator"]]._restore(facts, arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: model.json has a missing or wrong entry ({error})") from error
    if weights is not None and isinstance(model.inputs_, Images):
        model.inputs_.weights = os.fspath(weights)
    return model
