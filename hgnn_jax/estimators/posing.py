"""From what a user passes to `fit` to a method's `Problem`, and from the method's result to a `Learnt`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hgnn_jax.core.types import JsonObject
from hgnn_jax.data.labels import encode_groups
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.choice import choose_encoder
from hgnn_jax.encoders.scaling import Scaling, fit_scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.targets import Target
from hgnn_jax.encoders.tuning import Examples, Tunable, Tuning
from hgnn_jax.estimators.learnt import Learnt
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.problem import Problem


class Posed(NamedTuple):
    """A problem, and what was learnt in posing it."""

    problem: Problem
    encoder: Encoder
    scaling: Scaling
    groups: np.ndarray  # the labelled groups' names
    tuning: Tuning | None  # if the settings ask for it

    def weights_digest(self) -> str | None:
        return self.encoder.weights_digest() if isinstance(self.encoder, Tunable) else None

    def learnt(self, fitted: Fitted, recipe: JsonObject) -> Learnt:
        """`recipe` holds what the method's own may leave out."""
        training = fitted.training
        inputs = training.tuning if training and training.tuning else self
        return Learnt(
            inputs.encoder,
            inputs.scaling,
            self.groups,
            fitted.model,
            self.problem.target,
            fitted.diagnostics,
            params=training.params if training else {},
            history=training.history if training else {},
            recipe=recipe | fitted.recipe,
        )


def pose_multitask(
    settings: EncoderSettings, target_type: type[Target], X: object, y: ArrayLike, task: ArrayLike | None
) -> Posed:
    encoder = choose_encoder(settings).fit(X)
    x = encoder.checked_transform(X)
    tasks, group = encode_groups(task, len(x), "task")
    target, coded = target_type.fit(y, group)
    return _scaled(settings, encoder, tasks, Problem(x, coded, group, target), len(x), [X])


def pose_adaptation(
    settings: EncoderSettings,
    target_type: type[Target],
    X: object,
    y: ArrayLike,
    X_target: object,
    domain: ArrayLike | None,
) -> Posed:
    """The source's rows, then the target's as the last group. The scaling is learnt from both."""
    encoder = choose_encoder(settings).fit(X, "the source")
    source = encoder.checked_transform(X, "the source")
    sources, group = encode_groups("source" if domain is None else domain, len(source), "domain")
    target, coded = target_type.fit(y, group)
    unlabelled = encoder.checked_transform(X_target, "the target")
    problem = Problem(
        np.concatenate([source, unlabelled]),
        np.concatenate([coded, np.zeros(len(unlabelled), coded.dtype)]),
        np.concatenate([group, np.full(len(unlabelled), len(sources), group.dtype)]),
        target,
    )
    return _scaled(settings, encoder, sources, problem, len(source), [X, X_target])


def _scaled(
    settings: EncoderSettings,
    encoder: Encoder,
    groups: np.ndarray,
    unscaled: Problem,
    labelled_rows: int,
    inputs: list[object],
) -> Posed:
    name = encoder.scaling_for(settings.scaling)
    scaling = fit_scaling(unscaled.x, name, unscaled.target.strata(unscaled.y[:labelled_rows]))
    examples = tuning = None
    if isinstance(encoder, Tunable):
        items, keys = zip(*map(encoder.examples, inputs), strict=True)
        examples = Examples(np.concatenate(items), np.concatenate(keys))
        tuning = Tuning(encoder, scaling, settings.batch_norm == "batch") if settings.finetune else None
    x = scaling.transform(unscaled.x)
    problem = Problem(x, unscaled.y, unscaled.group, unscaled.target, scaling.by_row, examples)
    return Posed(problem, encoder, scaling, groups, tuning)
