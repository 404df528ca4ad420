"""From the arguments of `fit` to a method's `Problem`, and from the method's result to the saved state."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.types import JsonObject
from hgnn_jax.encoders.base import Encoder, TrainingLabels
from hgnn_jax.encoders.choice import choose_encoder
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels, encode_adaptation_labels
from hgnn_jax.encoders.labels.multi_label import fit_target
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.encoders.labels.weights import training_weights
from hgnn_jax.encoders.scaling import Scaling, are_features, fit_scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.encoders.tuning import Examples, Tunable, Tuning
from hgnn_jax.estimators.state import EstimatorState, note_bounds
from hgnn_jax.methods.base import Fitted
from hgnn_jax.methods.problem import Problem
from hgnn_jax.schema import labels
from hgnn_jax.schema.schema import Schema

_SCALINGS_KEPT = 32


class Preprocessed(NamedTuple):
    """A problem, with the encoder and the scaling that made it."""

    problem: Problem
    encoder: Encoder
    scaling: Scaling
    groups: np.ndarray  # the labelled groups' names
    tuning: Tuning | None  # if the settings ask for it
    was_bounded: bool  # whether the scaling has had to bound any training row
    is_table: bool  # whether the numbers are a table's columns, and no features such as a backbone's

    def weights_digest(self) -> str | None:
        return self.encoder.weights_digest() if isinstance(self.encoder, Tunable) else None

    def learnt(self, fitted: Fitted, recipe: JsonObject) -> EstimatorState:
        """The estimator's state after this fit. `recipe` holds what the method's own may leave out."""
        training = fitted.training
        inputs = training.tuning if training and training.tuning else self
        return EstimatorState(
            inputs.encoder,
            inputs.scaling,
            self.groups,
            fitted.model,
            self.problem.target,
            fitted.diagnostics,
            params=training.params if training else {},
            history=training.history if training else {},
            recipe=recipe | fitted.recipe,
            schema=self.encoder.schema if isinstance(self.encoder, TableEncoder) else Schema(),
        )


class FitLabels(NamedTuple):
    """What `fit` is told about each row, beside its inputs."""

    y: ArrayLike
    task: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    class_weight: object = None


def _training_labels(target_type: type[Target], given: FitLabels, rows: int) -> TrainingLabels:
    group = labels.encode_groups(given.task, rows, "task")[1]
    target, coded = fit_target(target_type, given.y, group)
    columns = []
    for part, own in zip(target.columns(), coded.reshape(rows, -1).T, strict=True):
        if isinstance(part, Classes):  # of two, one says it all
            indicators = own[:, None] == np.arange(int(part.outputs == 2), part.outputs)
            own = np.where(np.isnan(own)[:, None], np.float32(np.nan), indicators)
        columns.append(own)
    y = np.column_stack(columns)
    if given.sample_weight is not None:
        y[labels.as_weights(given.sample_weight, rows) == 0] = np.nan
    return TrainingLabels(y, group)


def preprocess_multitask(
    settings: EncoderSettings,
    target_type: type[Target],
    X: object,
    given: FitLabels,
    mixed_units: bool = False,
    seed: int = 0,
) -> Preprocessed:
    """The problem, with the encoder and scaling that made it. `mixed_units` is the method's ability."""
    encoder, x = choose_encoder(settings, X, seed).fit_with_labels(
        X, functools.partial(_training_labels, target_type, given)
    )
    tasks, group = labels.encode_groups(given.task, len(x), "task")
    target, coded = fit_target(target_type, given.y, group)
    weight = None if given.sample_weight is None else labels.as_weights(given.sample_weight, len(x))
    columns, examples = labels.as_columns(given.y, len(x)), _examples(encoder, [X])
    if not (counts := labels.counted_rows(columns, weight, len(x))).all():
        # Only now, so that the messages above have named the right rows.
        y = labels.as_vector(given.y, len(x), "the label") if columns is None else columns
        kept_tasks, group = np.unique(group[counts], return_inverse=True)
        x, tasks, group = x[counts], tasks[kept_tasks], group.astype(np.int32)
        target, coded = fit_target(target_type, y[counts], group)
        weight = None if weight is None else weight[counts]
        examples = examples and examples.take(counts)
    trained_weight = training_weights(target, coded, weight, given.class_weight)
    problem = Problem(x, coded, group, target, examples=examples, weight=trained_weight, sample_weight=weight)
    return _scaled(settings, encoder, tasks, problem, target.strata(coded), mixed_units, len(x))


def preprocess_adaptation(
    settings: EncoderSettings,
    target_type: type[Target],
    X: object,
    X_target: object,
    given: AdaptationLabels,
    mixed_units: bool = False,
    seed: int = 0,
) -> tuple[Preprocessed, np.ndarray]:
    """The source's rows, then the target's as the last group. The scaling is learnt from both.

    Also a mask of the rows that are labelled as of no known class.
    """
    source_labels = functools.partial(_training_labels, target_type, FitLabels(given.y))
    encoder, source = choose_encoder(settings, X, seed).fit_with_labels(X, source_labels, "the source")
    sources, group = labels.encode_groups(
        "source" if given.domain is None else given.domain, len(source), "domain"
    )
    x = np.concatenate([source, encoder.checked_transform(X_target, "the target")])
    group = np.concatenate([group, np.full(len(x) - len(source), len(sources), group.dtype)])
    coded = encode_adaptation_labels(target_type, given, group)
    anchored = coded.is_given & ~coded.is_unknown_class
    examples = _examples(encoder, [X, X_target])
    problem = Problem(
        x, coded.y, group, coded.target, examples=examples, anchored=anchored if anchored.any() else None
    )
    classes = coded.target.strata(coded.y[: len(source)])
    return _scaled(
        settings, encoder, sources, problem, classes, mixed_units, len(source)
    ), coded.is_unknown_class


def _examples(encoder: Encoder, inputs: list[object]) -> Examples | None:
    if not isinstance(encoder, Tunable):
        return None
    items, keys = zip(*map(encoder.examples, inputs), strict=True)
    return Examples(np.concatenate(items), np.concatenate(keys))


@functools.lru_cache(maxsize=_SCALINGS_KEPT)
def _scalings_of(*key: object) -> list[Scaling]:
    """A list in which to cache the scaling of the rows with this `key`, without keeping them alive."""
    return []


def _shared_scaling(
    rows: Problem, name: ScalingName, classes: np.ndarray | None, labelled_rows: int
) -> Scaling:
    """The scaling of these rows, cached: studies refit them often, and `auto`'s trial can outlast a fit."""
    contents = digest(rows.x, rows.group, [] if classes is None else classes)
    kept = _scalings_of(contents, rows.x.dtype, name, labelled_rows)
    if not kept:
        kept.append(fit_scaling(rows.x, name, classes, rows.members(), labelled_rows))
    return kept[0]


def _scaled(
    settings: EncoderSettings,
    encoder: Encoder,
    groups: np.ndarray,
    unscaled: Problem,
    classes: np.ndarray | None,
    mixed_units: bool,
    labelled_rows: int,
) -> Preprocessed:
    is_table = unscaled.examples is None and not are_features(unscaled.x)
    classes = None if mixed_units and is_table else classes
    name = encoder.scaling_for(settings.scaling)
    scaling = _shared_scaling(unscaled, name, classes, labelled_rows)
    if isinstance(encoder, TableEncoder) and encoder.schema.columns and encoder.sorts_columns:
        scaling = dataclasses.replace(scaling, order=encoder.sorted_order())
    was_bounded = note_bounds(encoder, scaling, unscaled.x)
    tuning = None
    if isinstance(encoder, Tunable) and (settings.finetune or not encoder.is_pretrained):
        batch_statistics = settings.batch_norm == "batch" or not encoder.is_pretrained
        tuning = Tuning(encoder, scaling, batch_statistics, settings.finetune_steps)
    problem = dataclasses.replace(
        unscaled,
        x=scaling.transform(unscaled.x),
        scaled_by_row=scaling.by_row,
        are_features=scaling.by_row or not is_table,
    )
    return Preprocessed(problem, encoder, scaling, groups, tuning, was_bounded, is_table)
