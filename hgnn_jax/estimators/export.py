"""A fitted model as a `jax.export` artefact, which runs without this library."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.loading import SavedEstimator
from hgnn_jax.methods.multitask.unknown_task import for_any_task


def _shares(estimator: SavedEstimator) -> bool:
    return not isinstance(estimator, Adapter) and estimator.shares_with_unknown_tasks()


def export(estimator: SavedEstimator) -> jax.export.Exported:
    """An artefact with `call(x)` for an adapter and `call(x, task_index)` otherwise, for any number of rows.

    It returns class probabilities, or predicted values; NaN for an index that is no task's. Scaling and any
    backbone are inside. `describe` says what `x` holds.
    """
    check_is_fitted(estimator)
    learnt = estimator.learnt_
    encoder = learnt.encoder.traced(learnt.scaling.inputs + learnt.scaling.passed)
    scaling, answering = jax.tree.map(np.float32, learnt.scaling), learnt.model
    if _shares(estimator):
        answering = for_any_task(learnt.model, len(learnt.groups))

    def for_groups(x: Array, group: Array) -> Array:
        model = jax.tree.map(jnp.asarray, answering)
        outputs = model.outputs(scaling.apply(encoder.apply(x)), group)
        return learnt.target.link(outputs, group).astype(jnp.float32)

    def for_tasks(x: Array, task: Array) -> Array:
        is_known = (task >= 0) & (task < len(learnt.groups) + _shares(estimator))
        answers = for_groups(x, jnp.where(is_known, task, 0))
        return jnp.where(jnp.expand_dims(is_known, range(1, answers.ndim)), answers, jnp.nan)

    def for_target(x: Array) -> Array:
        return for_groups(x, jnp.full(x.shape[:1], len(learnt.groups), jnp.int32))

    (rows,) = jax.export.symbolic_shape("rows")
    x, task = (
        jax.ShapeDtypeStruct((rows, *encoder.shape), encoder.dtype),
        jax.ShapeDtypeStruct((rows,), jnp.int32),
    )
    platforms = ["cpu", "cuda", "tpu"]
    with jax.default_matmul_precision("highest"):
        if isinstance(estimator, Adapter):
            return jax.export.export(jax.jit(for_target), platforms=platforms)(x)
        return jax.export.export(jax.jit(for_tasks), platforms=platforms)(x, task)


def describe(estimator: SavedEstimator) -> dict[str, object]:
    """The meaning of the artefact's inputs and outputs."""
    factors = [getattr(part, "leaning", None) for part in estimator.learnt_.target.columns()]
    labels = getattr(estimator, "labels_", None)
    times = (getattr(part, "time_unit", None) for part in estimator.learnt_.target.columns())
    units = [unit and unit.name for unit in times]
    optional = {
        "labels": labels,
        "unit": (units[0] if labels is None else units) if any(units) else None,
        "unknown_task": len(estimator.learnt_.groups) if _shares(estimator) else None,
        "decision_factors": factors[0] if labels is None or factors[0] is None else factors,
    }
    return {
        "x": estimator.learnt_.encoder.describe(),
        "tasks": getattr(estimator, "tasks_", None),
        "classes": getattr(estimator, "classes_", None),
        **{name: value for name, value in optional.items() if value is not None},
        "jax_version": jax.__version__,  # JAX promises to load an artefact for six months only
    }
