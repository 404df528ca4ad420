"""A table's time and subjects: found before a fit, and the subjects' effects added after it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.encoders.table.inputs import as_table, fit_schema
from hgnn_jax.encoders.table.subjects import SubjectEffects, subject_codes
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.methods.effects import WithOffsets, subject_effects
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.problem import Problem
from hgnn_jax.schema.dependence import Context, with_time_and_subject
from hgnn_jax.schema.roles import AUTO
from hgnn_jax.schema.schema import Schema, marks_of
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.time_axis import time_values


def as_table_for(settings: EncoderSettings, X: object, what: str) -> np.ndarray | Table:
    """`as_table`, but a matrix too becomes a table if the settings speak of its columns."""
    table = as_table(X, what)
    names_a_column = any(
        role is not None and not np.array_equal(role, AUTO) for role in (settings.time, settings.subject)
    )
    if isinstance(table, np.ndarray) and (settings.column_types or settings.missing or names_a_column):
        return Table.of(pd.DataFrame(table), what)
    return table


def decide_schema(
    settings: EncoderSettings, X: object, table: Table, context: Context, task_columns: Sequence[str] = ()
) -> tuple[Schema, pd.DataFrame]:
    """The schema of `table`, which was made from `X`, with its time and subject; and the features as read."""
    schema = fit_schema(X, table, settings.column_types, marks_of(settings.missing), task_columns)
    return with_time_and_subject(schema, table, context, settings.time, settings.subject)


def folds_of(schema: Schema, x: object) -> Folds:
    """The folds for features `x`, as the schema has read them."""
    if not isinstance(x, pd.DataFrame):
        return Folds()
    subjects = subject_codes(x[schema.subject]) if schema.subject in x else None
    return Folds.of(subjects, time_values(x[schema.time]) if schema.time in x else None)


class Inputs(NamedTuple):
    """An encoder, what to fit it on, and how those rows depend on each other."""

    encoder: Encoder
    X: object
    folds: Folds = Folds()
    subjects: pd.Series | None = None


def with_schema(
    encoder: Encoder,
    settings: EncoderSettings,
    X: object,
    what: str,
    context: Callable[[int], Context],
    task_columns: Sequence[str] = (),
) -> Inputs:
    """The inputs of a fit, with the schema of a table decided. `context` takes the number of rows."""
    if not isinstance(encoder, TableEncoder):
        return Inputs(encoder, X)
    if isinstance(table := as_table_for(settings, X, what), np.ndarray):
        return Inputs(encoder, table)
    if (schema := encoder.schema).feature_names == table.names:  # the commands decide it on all rows
        frame = schema.apply(table)
    else:
        schema, frame = decide_schema(settings, X, table, context(table.cells.num_rows), task_columns)
    subjects = frame[schema.subject] if schema.subject else None
    return Inputs(dataclasses.replace(encoder, schema=schema), frame, folds_of(schema, frame), subjects)


def with_subject_effects(
    state: EstimatorState, problem: Problem, subjects: pd.Series | None
) -> EstimatorState:
    """`state`, whose model answers for the population, with each known subject's effect added to that."""
    if subjects is None:
        return state
    effects = subject_effects(state.model, problem)
    return dataclasses.replace(
        state,
        encoder=dataclasses.replace(state.encoder, subjects=SubjectEffects.of(subjects, effects)),  # type: ignore[call-arg]
        scaling=dataclasses.replace(state.scaling, passed=effects.shape[1]),
        model=WithOffsets.around(state.model, problem),
    )
