"""A fitted model as a `jax.export` artefact, which runs without this library."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.estimators.inputs import Images
from hgnn_jax.estimators.loading import Model
from hgnn_jax.estimators.scaling import scale


def export(model: Model) -> jax.export.Exported:
    """`call(x)` for an adapter and `call(x, task_index)` otherwise, for any number of rows.

    It returns class probabilities, or predicted values. Scaling and any backbone are inside.
    `describe` says what `x` holds.
    """
    check_is_fitted(model)
    (rows,) = jax.export.symbolic_shape("rows")
    backbone = model.inputs_.backbone() if isinstance(model.inputs_, Images) else None
    specs = [jax.ShapeDtypeStruct((rows, len(model.scaling_["mean"])), jnp.float32)]
    if backbone:
        specs = [jax.ShapeDtypeStruct((rows, backbone.size, backbone.size, 3), jnp.uint8)]
    if not isinstance(model, DomainAdapter):
        specs.append(jax.ShapeDtypeStruct((rows,), jnp.int32))
    scaling = {name: value.astype(np.float32) for name, value in model.scaling_.items()}

    def predict(x: Any, *task: Array) -> Array:
        features = backbone.module.apply(backbone.variables, x) if backbone else x
        return model._outputs(model.predictor_, scale(scaling, features), *task)

    with jax.default_matmul_precision("highest"):
        return jax.export.export(jax.jit(predict), platforms=["cpu", "cuda", "tpu"])(*specs)


def describe(model: Model) -> dict[str, Any]:
    """The meaning of the artefact's inputs and outputs."""
    inputs = model.inputs_
    if isinstance(inputs, Images):
        x: Any = f"uint8 RGB: the central {inputs.size} pixels of a shorter side of {inputs.size * 8 // 7}"
    else:
        names = [n for n in inputs.names or map(str, range(inputs.width)) if n not in inputs.categories]
        x = [{"column": name, "if_missing": fill} for name, fill in zip(names, inputs.fill, strict=True)]
        x += [{"is_missing": names[i]} for i in inputs.flagged]
        x += [{"column": name, "equals": word} for name, words in inputs.categories.items() for word in words]
    return {"x": x, "tasks": getattr(model, "tasks_", None), "classes": getattr(model, "classes_", None)}
