"""Models in earlier formats, read into today's parts. All that is kept for their sake is in this file.

Format 1 has a `predictor` of nested arrays, whose keys say what kind of model it is.
"""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from hgnn_jax.core.parts import static
from hgnn_jax.core.types import JsonObject, Params
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.images import Images
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.state import EstimatorState, FileLayout
from hgnn_jax.methods.adaptation.adversarial import Bottleneck
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.models import Blend, Model
from hgnn_jax.methods.multitask.prototypes import Prototypes
from hgnn_jax.methods.multitask.ridge import TaskLinear
from hgnn_jax.methods.multitask.task_heads import TaskHeads
from hgnn_jax.methods.whitening import Whitening


class TwoSided(Model, saved_as="two_sided"):
    """Format 1's `centred`, whose gain and offset went into a copy of the layers and cannot be got back."""

    for_sources: Model
    for_target: Model
    target_group: int = static()

    def features(self, x: Array, group: Array) -> Array:
        in_target = (group == self.target_group)[:, None]
        return jnp.where(in_target, self.for_target.features(x, group), self.for_sources.features(x, group))

    def outputs(self, x: Array, group: Array) -> Array:
        in_target = (group == self.target_group)[:, None]
        return jnp.where(in_target, self.for_target.outputs(x, group), self.for_sources.outputs(x, group))


def _names(stored: JsonObject) -> np.ndarray:
    return np.array(stored["values"], stored["dtype"])


def _encoder(index: JsonObject, stored: Params) -> Encoder:
    if "columns" in index:
        return TableEncoder(**index["columns"])
    return Images(**index["backbone"], tuned=stored.get("backbone"))


def _target(index: JsonObject, predictor: Params) -> Target:
    if index["estimator"] == "MultiTaskRegressor":
        return Values(predictor["centre"], predictor["spread"])
    return Classes(_names(index["classes"]))


def _adapter_model(index: JsonObject, stored: Params) -> Model:
    model = Bottleneck.of(stored["predictor"])
    if index["recipe"]["method"] != "centred":
        return model
    return TwoSided(Bottleneck.of(stored["params"]), model, target_group=len(index["domains"]["values"]))


def _multitask_model(predictor: Params) -> Model:
    shared = predictor["shared"]
    heads = TaskHeads(
        shared["kernel"], shared["bias"], predictor["kernel"], predictor["bias"], predictor.get("table")
    )
    if "prototypes" in predictor:
        stored = predictor["prototypes"]
        prototypes = Prototypes(Whitening(stored["axes"], stored["damping"]), stored["embeddings"])
        return Blend((heads, prototypes), np.array([1, stored["weight"][0]], np.float32))
    if "linear" in predictor:  # the shares are in the kernels already, and both biases in the heads'
        linear = TaskLinear(predictor["linear"], np.zeros(len(predictor["linear"]), np.float32))
        return Blend((heads, linear), np.ones(2, np.float32))
    return heads


def _file_layout(stored: JsonObject | None) -> FileLayout | None:
    if stored is None:
        return None
    return FileLayout(stored["label"], stored["task"], tuple(stored["ignore"]), tuple(stored["layout"]))


def from_version_1(index: JsonObject, arrays: Mapping[str, np.ndarray]) -> EstimatorState:
    """From the contents of `model.json` and the arrays by name."""
    stored = traverse_util.unflatten_dict(dict(arrays), sep="/")
    predictor, scaling = stored["predictor"], stored["scaling"]
    adapts = index["estimator"] == "DomainAdapter"
    return EstimatorState(
        _encoder(index, stored),
        Scaling(scaling["mean"], scaling["scale"], by_row="by_row" in scaling, root="root" in scaling),
        _names(index["domains" if adapts else "tasks"]),
        _adapter_model(index, stored) if adapts else _multitask_model(predictor),
        _target(index, predictor),
        Diagnostics(
            task_attention=predictor.get("task_attention"),
            task_embeddings=predictor.get("task_embeddings"),
            class_attention=predictor.get("class_attention"),
            class_embeddings=predictor.get("class_embeddings"),
            off_diagonal=predictor.get("off_diagonal"),
        ),
        stored["params"],
        stored["history"],
        index["recipe"],
        _file_layout(index["file_layout"]),
    )
