"""Adapters in scikit-learn's pipelines, whose steps transform `X` and leave `X_target` as it is."""

import inspect
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from hgnn_jax.core.errors import InputError


class AdapterPipeline(Pipeline):
    """A `Pipeline` that ends in an adapter. Its steps learn from the source, and transform the target too."""

    steps: list[tuple[str, BaseEstimator]]

    def fit(self, X: object, y: ArrayLike | None = None, X_target: object = None, **params: object) -> Self:
        """Fits the steps and the adapter. `X_target` is as raw as `X`, and any `params` go to the adapter."""
        if prefixed := [name for name in params if "__" in name]:
            raise InputError(f"here the adapter's arguments go by their own names, and not as {prefixed[0]}")
        before = Pipeline([*self.steps[:-1], ("nothing", "passthrough")], memory=self.memory)
        X = before.fit_transform(X, y)
        self.steps = [*before.steps[:-1], self.steps[-1]]
        self[-1].fit(X, y, None if X_target is None else before.transform(X_target), **params)
        return self


def adapter_pipeline(*steps: BaseEstimator) -> AdapterPipeline:
    """A pipeline like `make_pipeline`'s, whose `fit(X, y, X_target=U)` takes the target through the steps."""
    return AdapterPipeline(make_pipeline(*steps).steps)


def _passes_target_by(pipeline: object, adapter: BaseEstimator) -> bool:
    if not isinstance(pipeline, Pipeline) or isinstance(pipeline, AdapterPipeline):
        return False
    *before, last = (step for _, step in pipeline.steps)
    has_steps = any(step is not None and not isinstance(step, str) for step in before)
    return last is adapter and has_steps and "X_target" not in (pipeline.transform_input or ())


def refuse_untransformed_target(adapter: BaseEstimator) -> None:
    """The data cannot show this mistake, which looks like any other shift; so the callers are looked at."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == Pipeline.__module__ and _passes_target_by(
            frame.f_locals.get("self"), adapter
        ):
            raise InputError(
                "this Pipeline has transformed X but not X_target, so the model would adapt to the wrong "
                "rows. Use hgnn_jax.adapter_pipeline(...).fit(X, y, X_target=U)"
            )
