"""The columns that tie rows together: the time that orders them, and the subject that repeats in them."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.roles import AUTO, NAMED
from hgnn_jax.schema.schema import Schema, find_column
from hgnn_jax.schema.subjects import find_subject
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.time_axis import find_time, holds_dates
from hgnn_jax.schema.time_parts import joined_time, with_finer_parts
from hgnn_jax.schema.types import TYPES

_TO_FIND = object()


class Context(NamedTuple):
    """What is known of the rows, beside their features."""

    tasks: np.ndarray
    labels: np.ndarray | None  # of the first label, with any gaps

    @classmethod
    def of(cls, tasks: np.ndarray, labels: np.ndarray | None) -> "Context":
        return cls(tasks, None if labels is None else labels.reshape(len(tasks), -1)[:, 0])


def named_column(setting: str, wanted: object, schema: Schema, origin: str) -> str | None:
    """The column that the user has named for a role, if any."""
    if wanted is None or (isinstance(wanted, str) and wanted == AUTO):
        return None
    if not isinstance(wanted, str | int | np.integer):
        raise InputError(
            f"{setting} is a column's name or position, 'auto' or None; put the values in a column"
        )
    if (name := find_column(wanted, schema.names)) is None:
        raise InputError(
            f"{origin} has no column {wanted!r} (--{setting}); its columns are {listing(schema.names, 30)}"
        )
    if (role := schema[name].role) != "feature":
        raise InputError(f"{origin}: column {name!r} has the role {role!r}, so it cannot be the {setting}")
    return name


def _as_time(column: Column, why: str, table: Table) -> Column:
    data = table.columns[column.name]
    if column.type not in ("date", "number"):  # a count of weeks may have looked like one of rows
        if data.floats is None:
            raise InputError(f"{data.where} holds neither dates nor numbers, so it cannot order the rows")
        column = TYPES["number"].fit(data, Column(column.name, type="number", missing=column.missing))
    parts = f" with {listing(column.finer_names)} as their fraction" if column.finer else ""
    return dataclasses.replace(
        column, role="time", read_as=f"{column.read_as}{parts}, which order the rows", why=why
    )


def _as_subject(column: Column, why: str, table: Table) -> Column:
    data, plain = (
        table.columns[column.name],
        Column(column.name, "subject", "category", missing=column.missing),
    )
    column = TYPES["category"].fit(data, dataclasses.replace(plain, letters=column.letters))
    return dataclasses.replace(column, read_as=f"the ids of {len(data.filled.cells):,} subjects", why=why)


def _guessed(
    schema: Schema, frame: pd.DataFrame, context: Context, time: object, subject: object
) -> dict[str, tuple[Column, str] | None]:
    """The column and the reason for each role that is `_TO_FIND`. Any other is a column's name, or None."""
    tasks = pd.factorize(context.tasks)[0]
    free = [c for c in schema.columns if c.role == "feature" and c.name not in (time, subject)]
    free = [column for column in free if not column.is_declared or column.type == "date"]
    found = {"time": find_time(free, frame, tasks) if time is _TO_FIND else None, "subject": None}
    axis = found["time"][0] if found["time"] else schema[time] if isinstance(time, str) else None
    if subject is _TO_FIND and sum(column.is_used for column in schema.columns) > 1:
        others = [c for c in free if axis is None or c.name not in (axis.name, *axis.finer_names)]
        if person := find_subject(others, frame, tasks, context.labels, axis is not None):
            subject, why = person
            found["subject"] = schema[subject], why
    if found["time"] and isinstance(subject, str):
        # A number is then most often each subject's own clock, and a date that it keeps its birth or entry.
        dates = [column for column in free if holds_dates(column, frame)]
        moving = [c for c in dates if frame[c.name].groupby(frame[subject].to_numpy()).nunique().max() > 1]
        found["time"] = find_time(moving, frame, tasks)
    return found


def with_time_and_subject(
    schema: Schema, table: Table, context: Context, time: object, subject: object
) -> tuple[Schema, pd.DataFrame]:
    """A typed `schema` with these two roles given out, and the features as it reads them.

    `time` and `subject` are each a column, `auto` or None. `auto` leaves a column whose type the user gave.
    """
    given = {"time": time, "subject": subject}
    named = {role: named_column(role, own, schema, table.origin) for role, own in given.items()}
    if named["time"] is not None and named["time"] == named["subject"]:
        raise InputError(f"{table.origin}: column {named['time']!r} cannot be both the time and the subject")
    frame, changed = schema.apply(table), []
    for role, name in named.items():
        if name is not None and frame[name].isna().all():
            raise InputError(f"{table.origin}: column {name!r} is empty, so it cannot be the {role}")
    if (name := named["time"]) is not None:
        features = [c for c in schema.columns if c.role == "feature" and c.name != named["subject"]]
        schema = schema.updated([with_finer_parts(schema[name], features, frame)])
    guessed = _guessed(
        schema, frame, context, *(_TO_FIND if own == AUTO else named[role] for role, own in given.items())
    )
    for role, as_role in (("time", _as_time), ("subject", _as_subject)):
        if (name := named[role]) is not None:
            changed.append(as_role(schema[name], NAMED, table))
        elif (found := guessed[role]) is not None:
            changed.append(as_role(*found, table))
            message = "taking column %r as the %s, since %s; --%s COLUMN or --%s none overrules that"
            log.warning(message, found[0].name, role, found[1], role, role)
    retyped = Schema(tuple(column for column in changed if column.type != schema[column.name].type))
    if retyped.columns:
        frame[retyped.names] = retyped.apply(table)
    schema = schema.updated(changed)
    if schema.time is not None:
        frame[schema.time] = joined_time(schema[schema.time], frame)
    schema.note_types()
    return schema, frame
