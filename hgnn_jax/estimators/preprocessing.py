"""From the arguments of `fit` to a method's `Problem`, and from the method's result to the saved state."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.errors import InputError, UnusedSettings
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.types import JsonObject
from hgnn_jax.encoders import condensing
from hgnn_jax.encoders.base import Encoder, TrainingLabels
from hgnn_jax.encoders.choice import choose_encoder
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels, encode_adaptation_labels
from hgnn_jax.encoders.labels.class_names import class_embeddings, descriptions_in
from hgnn_jax.encoders.labels.known import FitLabels, KnownLabels
from hgnn_jax.encoders.labels.multi_label import fit_target
from hgnn_jax.encoders.labels.scales import LabelScale, is_long_tailed
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.encoders.labels.weights import training_weights
from hgnn_jax.encoders.scaling import Scaling, are_features, fit_scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.encoders.tuning import Examples, Tunable, Tuning
from hgnn_jax.estimators.dependence import with_schema, with_subject_effects
from hgnn_jax.estimators.state import EstimatorState, note_bounds
from hgnn_jax.methods.base import Abilities, Fitted
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.label_scale import calibrated, with_label_scales
from hgnn_jax.methods.problem import Problem
from hgnn_jax.schema import labels
from hgnn_jax.schema.missing_labels import MissingLabels
from hgnn_jax.schema.schema import Schema, marks_of

_SCALINGS_KEPT = 32
_NO_ABILITIES = Abilities()


class GivenRows(NamedTuple):
    """The rows of `X` or of a target, before the scaling."""

    X: object
    is_kept: np.ndarray  # a mask of those that are in the problem; the other fields have only these
    features: np.ndarray
    group: np.ndarray


class Preprocessed(NamedTuple):
    """A problem, with the encoder and the scaling that made it."""

    problem: Problem
    encoder: Encoder
    scaling: Scaling
    groups: np.ndarray  # the labelled groups' names
    tuning: Tuning | None  # if the settings ask for it
    was_bounded: bool  # whether the scaling has had to bound any training row
    is_table: bool  # whether the numbers are a table's columns, and no features such as a backbone's
    missing_labels: list[str]  # the labels that stood for a missing one
    subjects: pd.Series | None = None  # the id of each row of `X`, if subjects are to get effects
    given: tuple[GivenRows, ...] = ()  # the last are those that the model is for
    values: np.ndarray | None = (
        None  # [rows, labels]: numeric labels as they were given, with NaN at the gaps
    )

    def weights_digest(self) -> str | None:
        return self.encoder.weights_digest() if isinstance(self.encoder, Tunable) else None

    def learnt(self, fitted: Fitted, recipe: JsonObject) -> EstimatorState:
        """The estimator's state after this fit. `recipe` holds what the method's own may leave out."""
        training = fitted.training
        inputs = training.tuning if training and training.tuning else self
        target = calibrated(self.problem, fitted.held_out or (fitted.source_only or fitted).held_out)
        scales = [part.scale.name for part in target.columns() if isinstance(part, Values) and part.scale]
        of_labels = {"label_scale": ", ".join(scales), "missing_labels": self.missing_labels}
        state = EstimatorState(
            inputs.encoder,
            inputs.scaling,
            self.groups,
            fitted.model,
            target,
            fitted.diagnostics,
            params=training.params if training else {},
            history=training.history if training else {},
            recipe=recipe | fitted.recipe | {name: value for name, value in of_labels.items() if value},
            schema=self.encoder.schema if isinstance(self.encoder, TableEncoder) else Schema(),
        )
        return with_subject_effects(state, self.problem, self.subjects)


def missing_labels(settings: EncoderSettings) -> MissingLabels:
    return MissingLabels(marks_of(settings.missing), settings.sentinels == "auto")


def _label_scale(settings: EncoderSettings, target_type: type[Target], abilities: Abilities) -> str | None:
    """The name of the labels' scale, or None if they stay just as they are."""
    if target_type is not Values and settings.label_scale != "auto":
        raise InputError("label_scale is for numbers, and these labels are classes")
    name = settings.label_scale
    is_wanted = abilities.label_scale if name == "auto" else name != "linear"
    return name if target_type is Values and is_wanted else None


def _training_labels(
    target_type: type[Target], known: KnownLabels, scale: str | None, folds: Folds
) -> TrainingLabels:
    y = known.y
    if scale is not None:  # or a few large labels would decide the scores
        y = known.values()
        for own, is_known in zip(y.T, ~np.isnan(y.T), strict=True):
            if is_known.any() and is_long_tailed(own[is_known]):
                own[is_known] = LabelScale.of(own[is_known], "log").forward(own[is_known])
    target, coded = fit_target(target_type, y, known.group)
    columns = []
    for part, own in zip(target.columns(), coded.reshape(len(coded), -1).T, strict=True):
        if isinstance(part, Classes):  # of two, one says it all
            indicators = own[:, None] == np.arange(int(part.outputs == 2), part.outputs)
            own = np.where(np.isnan(own)[:, None], np.float32(np.nan), indicators)
        columns.append(own)
    kept = np.column_stack(columns)
    every = np.full((len(known.is_kept), kept.shape[1]), np.nan, kept.dtype)
    task = np.zeros(len(every), known.group.dtype)
    every[known.is_kept], task[known.is_kept] = kept, known.group
    return TrainingLabels(every, task, None if folds.keys is None else folds.deal(condensing.FOLDS))


def preprocess_multitask(
    settings: EncoderSettings,
    target_type: type[Target],
    X: object,
    given: FitLabels,
    abilities: Abilities = _NO_ABILITIES,
    seed: int = 0,
    task_columns: Sequence[str] = (),
) -> Preprocessed:
    """The problem for a method with these `abilities`, with the encoder and scaling that made it.

    `task_columns` are those of `X` that name the tasks together, if several do.
    """
    scale = _label_scale(settings, target_type, abilities)
    known_of = functools.cache(
        functools.partial(KnownLabels.of, target_type, given, missing_labels(settings))
    )
    encoder, X, folds, subjects = with_schema(
        choose_encoder(settings, X, seed),
        settings,
        X,
        "X",
        lambda rows: known_of(rows).context(),
        task_columns,
    )
    encoder, x = encoder.fit_with_labels(
        X, lambda rows: _training_labels(target_type, known_of(rows), scale, folds)
    )
    known, examples = known_of(len(x)), _examples(encoder, [X])
    if not known.is_kept.all():
        x, examples = x[known.is_kept], examples and examples.take(known.is_kept)
    target, coded = fit_target(target_type, known.y, known.group)
    weight = training_weights(target, coded, known.weight, given.class_weight)
    problem = Problem(
        x,
        coded,
        known.group,
        target,
        examples=examples,
        weight=weight,
        sample_weight=known.weight,
        folds=folds.take(known.is_kept),
    )
    scaled = _scaled(settings, encoder, known, problem, target.strata(coded), abilities.mixed_units)
    values = known.values() if target_type is Values else None
    rows = GivenRows(X, known.is_kept, x, known.group)
    scaled = scaled._replace(subjects=subjects, given=(rows,), values=values)
    if scale is None or values is None:
        return scaled
    return scaled._replace(problem=with_label_scales(scaled.problem, values, scale))


def preprocess_adaptation(
    settings: EncoderSettings,
    target_type: type[Target],
    X: object,
    X_target: object,
    given: AdaptationLabels,
    abilities: Abilities = _NO_ABILITIES,
    seed: int = 0,
) -> tuple[Preprocessed, np.ndarray]:
    """The source's rows, then the target's as the last group. The scaling is learnt from both.

    Also a mask of the rows that are labelled as of no known class.
    """
    scale, missing = _label_scale(settings, target_type, abilities), missing_labels(settings)
    sources = FitLabels(given.y, "source" if given.domain is None else given.domain)

    @functools.cache
    def known_of(rows: int) -> KnownLabels:
        labels.as_vector(given.y, rows, "the label")  # an adapter takes only one
        return KnownLabels.of(target_type, sources, missing, rows, "domain")

    def source_labels(rows: int) -> TrainingLabels:
        known = known_of(rows)
        by_source = folds.for_new_task(known.context().tasks)
        return _training_labels(
            target_type, known._replace(group=np.zeros_like(known.group)), scale, by_source
        )

    encoder = choose_encoder(settings, X, seed).for_inputs([X, X_target])
    encoder, X, folds, _ = with_schema(
        encoder, settings, X, "the source", lambda rows: known_of(rows).context()
    )
    encoder, source = encoder.fit_with_labels(X, source_labels, "the source")
    known, target = known_of(len(source)), encoder.checked_transform(X_target, "the target")
    x = np.concatenate([source if known.is_kept.all() else source[known.is_kept], target])
    group = np.concatenate([known.group, np.full(len(target), len(known.tasks), np.int32)])
    coded = encode_adaptation_labels(target_type, given._replace(y=known.y), group, missing)
    anchored = coded.is_given & ~coded.is_unknown_class
    examples = _examples(encoder, [X, X_target])
    examples = examples and examples.take(np.append(known.is_kept, np.ones(len(target), bool)))
    problem = Problem(
        x,
        coded.y,
        group,
        coded.target,
        examples=examples,
        anchored=anchored if anchored.any() else None,
        folds=folds.take(known.is_kept).with_new_rows(len(target)),
    )
    classes = coded.target.strata(coded.y[: len(known.group)])
    scaled = _scaled(settings, encoder, known, problem, classes, abilities.mixed_units)
    sides = (
        GivenRows(X, known.is_kept, x[: len(known.group)], known.group),
        GivenRows(X_target, np.ones(len(target), bool), target, group[len(known.group) :]),
    )
    scaled = scaled._replace(given=sides, values=None if coded.values is None else coded.values[:, None])
    if scale is not None and scaled.values is not None:
        scaled = scaled._replace(
            problem=with_label_scales(scaled.problem, scaled.values, scale, is_pooled=True)
        )
    return scaled, coded.is_unknown_class


def with_class_names(preprocessed: Preprocessed, class_names: object, abilities: Abilities) -> Preprocessed:
    """`preprocessed`, with the embeddings of its classes' names, if they are wanted and can be had."""
    descriptions, problem, found = descriptions_in(class_names), preprocessed.problem, None
    can_be_used = abilities.class_names and problem.are_features and isinstance(problem.target, Classes)
    if class_names is not None and can_be_used:
        names = cast(Classes, problem.target).names
        found = class_embeddings(preprocessed.encoder, preprocessed.scaling, names, descriptions)
    if descriptions and found is None:
        raise UnusedSettings(
            "class_names would have no effect: it is for the method auto, with one label of classes, and a "
            "backbone that reads text, such as siglip-base",
            ["class_names"],
        )
    return preprocessed._replace(problem=dataclasses.replace(problem, class_embeddings=found))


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
    rows: Problem, name: ScalingName, classes: np.ndarray | None, labelled_rows: int, is_table: bool
) -> Scaling:
    """The scaling of these rows, cached: studies refit them often, and `auto`'s trial can outlast a fit."""
    contents = digest(rows.x, rows.group, [] if classes is None else classes)
    kept = _scalings_of(contents, rows.x.dtype, name, labelled_rows, is_table)
    if not kept:
        kept.append(fit_scaling(rows.x, name, classes, rows.members(), labelled_rows, is_table))
    return kept[0]


def _scaled(
    settings: EncoderSettings,
    encoder: Encoder,
    known: KnownLabels,
    unscaled: Problem,
    classes: np.ndarray | None,
    mixed_units: bool,
) -> Preprocessed:
    is_table = unscaled.examples is None and not are_features(unscaled.x)
    classes = None if mixed_units and is_table else classes
    name = encoder.scaling_for(settings.scaling)
    is_older = isinstance(encoder, TableEncoder) and not encoder.sorts_columns
    scaling = _shared_scaling(unscaled, name, classes, len(known.group), is_table and not is_older)
    if isinstance(encoder, TableEncoder) and encoder.schema.columns and not is_older:
        scaling = scaling.in_order(encoder.sorted_order())
    time = encoder.time_feature() if isinstance(encoder, TableEncoder) and not scaling.by_row else None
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
        time_column=time if time is None or not scaling.order else scaling.order.index(time),
    )
    return Preprocessed(problem, encoder, scaling, known.tasks, tuning, was_bounded, is_table, known.left_out)
