"""What a data set holds and what will become of it: the command `inspect`, and a part of every report."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import listing
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.evaluation.metrics import MOST_LISTED_TASKS
from hgnn_jax.report.page import Report
from hgnn_jax.runs import inputs
from hgnn_jax.schema import labels
from hgnn_jax.schema.guessing import is_personal
from hgnn_jax.schema.roles import NAMED
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.time_labels import TimeUnit

_EXAMPLE_LENGTH = 24
_MOST_CLASS_COLUMNS = 6  # beside each task
_FEWEST_SUMMARISED = 5  # rows of a task: the mean label of fewer would tell each one's
_MOST_PRINTED = 20  # tasks or classes; a report has many more


def _gaps(values: pd.Series | np.ndarray) -> str:
    count = int(pd.isna(values).sum())
    return f"{count:,} ({count / len(values):.0%})" if count else "0"


def example(values: Iterable[object], length: int = _EXAMPLE_LENGTH) -> str:
    first = next((value for value in values if pd.notna(value)), "")
    first = " ".join((f"{first:.12g}" if isinstance(first, float) else str(first)).split())
    return first if len(first) <= length else first[: length - 3] + "..."


def _label_columns(data: Dataset) -> dict[str, np.ndarray]:
    if data.y is None:
        return {}
    return dict(zip(data.schema.labels or ["label"], data.y.reshape(len(data), -1).T, strict=True))


def _values_by_column(data: Dataset) -> dict:
    values = {**dict(pd.DataFrame(data.x).items()), **_label_columns(data)}
    values.setdefault(data.schema.task, data.domain)
    return values | dict.fromkeys(data.schema.with_role("weight"), data.weight)


def _column_table(data: Dataset, with_examples: bool) -> pd.DataFrame:
    """The schema, with each column's gaps."""
    values = _values_by_column(data)
    table = data.schema.to_frame().rename(columns={"read_as": "read as"}).rename_axis(None)
    table.insert(2, "gaps", [_gaps(values[name]) if name in values else "" for name in table.index])
    if with_examples:
        table.insert(3, "example", [example(values.get(name, ())) for name in table.index])
    return table


def _label_table(y: np.ndarray, kind: Kind | None, with_examples: bool) -> pd.DataFrame:
    if kind != "regression":
        counts = pd.Series(y).value_counts()
        return pd.DataFrame({"rows": counts, "share": (counts / counts.sum()).map("{:.1%}".format)})
    values = pd.Series(labels.as_values(y, len(y), "the label", gaps=True))
    summary = values.agg(["min", "median", "mean", "max", "std"] if with_examples else ["mean", "std"])
    shown = _as_labels(summary, y)
    if unit := TimeUnit.of(y):
        shown["std"] = _as_times(
            summary[["std"]], TimeUnit(are_dates=False) if unit.are_dates else unit
        ).iloc[0]
    return shown.to_frame("").T


def _as_times(seconds: pd.Series, unit: TimeUnit) -> pd.Series:
    return pd.Series(unit.times(seconds.round().to_numpy()), seconds.index).map(str)


def _as_labels(values: pd.Series, y: np.ndarray) -> pd.Series:
    """These values as text, in the units of the labels `y`."""
    return _as_times(values, unit) if (unit := TimeUnit.of(y)) else values.map("{:.6g}".format)


def _task_table(data: Dataset, with_examples: bool) -> pd.DataFrame:
    table = pd.DataFrame({"rows": pd.Series(data.domain).value_counts()})
    if data.y is None or data.y.ndim > 1 or pd.isna(data.y).all():
        return table
    if data.kind == "regression":
        values = pd.Series(labels.as_values(data.y, len(data), "the label", gaps=True))
        summary = _as_labels(values.groupby(data.domain).mean(), data.y).to_frame("mean label")
    elif len(pd.unique(data.y)) <= _MOST_CLASS_COLUMNS:
        shares = pd.crosstab(data.domain, data.y, normalize="index").map("{:.1%}".format)
        summary = shares.rename_axis(index=None, columns=None)
    else:
        return table
    shown = table.index if with_examples else table.index[table.rows >= _FEWEST_SUMMARISED]
    return pd.concat([table, summary[summary.index.isin(shown)]], axis=1)


def describe(report: Report, data: Dataset, printed: bool = False) -> None:
    """Adds tables of the columns, the tasks and the labels. They quote cells only if `printed`."""

    def section(title: str, table: pd.DataFrame, most: int | None = _MOST_PRINTED) -> None:
        report.heading(title, printed)
        shown = table[: most if printed else MOST_LISTED_TASKS]
        report.table(shown, printed, left=most is None)
        if len(shown) < len(table):
            report.text(f"and {len(table) - len(shown):,} more, with as many rows or fewer")

    report.heading(f"The data in {data.origin}", printed)
    report.text(inputs.contents(data), printed)
    if data.schema.is_typed:
        section("Columns", _column_table(data, printed), None)
        _add_examples(report, data)
    section("Tasks or domains", _task_table(data, printed))
    for name, y in _label_columns(data).items():
        section(f"Label {name!r}", _label_table(y, data.kind, printed))


def note_roles(report: Report, schema: Schema) -> None:
    """Says which columns tie the rows together, and how to overrule that."""
    meanings = {
        "time": "Later rows are predicted from each task's latest level and trend",
        "subject": "A known one gets its own level, and a new one the answer for all",
    }
    for role, name in (("time", schema.time), ("subject", schema.subject)):
        if name is not None:
            why = schema[name].why
            overrule = f" To overrule that, give --{role} another column, or --{role} none." * (why != NAMED)
            report.text(f"Column '{name}' is the {role}, since {why}. {meanings[role]}.{overrule}")


def note_unit(report: Report, data: Dataset) -> None:
    if data.kind == "regression" and any(map(TimeUnit.of, _label_columns(data).values())):
        report.text("Dates and durations are scored in seconds.")


def note_class_names(report: Report, model: Estimator) -> None:
    if (trusted := model.recipe_.get("trusted_names")) is None:
        return
    classes = cast(Classes, model.learnt_.target)
    names = classes.names[:-1] if classes.last_is_unknown else classes.names
    if trusted:
        report.text(
            f"The names of {len(trusted)} classes fit their photos, and help this model but not its rivals."
        )
    if others := [name for name in map(str, names) if name not in trusted]:
        report.text(f"The names {listing(others)} do not fit their photos; --class-names can describe them.")


def _add_examples(report: Report, data: Dataset) -> None:
    cells = {name: example(values) for name, values in _values_by_column(data).items() if name is not None}
    report.examples.heading(f"A cell of each column in {data.origin}, as it was read")
    report.examples.table(pd.DataFrame({"example": cells}), left=True)


def describe_target(report: Report, source: Dataset, target: Dataset) -> None:
    report.heading(f"The data in {target.origin}", printed=False)
    report.text(inputs.contents(target), printed=False)
    if isinstance(source.x, pd.DataFrame) and isinstance(target.x, pd.DataFrame):
        gaps = {name: _gaps(target.x[name]) for name in source.x if name in target.x}
        report.table(pd.DataFrame({"gaps": gaps}), printed=False, left=True)
        _add_examples(report, dataclasses.replace(target, y=None))


def with_aliases(report: Report, data: Dataset) -> tuple[Dataset, dict[str, str]]:
    """`data` with numbers for its tasks' names, if those are people's; and each name's alias."""
    names = [str(name) for name in pd.Series(data.domain).value_counts().index]
    if not any(is_personal(column, names) for column in data.schema.tasks or [""]):
        return data, {}
    aliases = {name: f"task {number}" for number, name in enumerate(names, 1)}
    report.text("The tasks seem to be people, so they go by numbers here; the examples name them.")
    report.examples.heading("The tasks' names")
    report.examples.table(pd.DataFrame({"name": list(aliases)}, list(aliases.values())), left=True)
    return dataclasses.replace(
        data, domain=pd.Series(data.domain).map(str).map(aliases).to_numpy(object)
    ), aliases


def list_notes(report: Report, notes: Sequence[str]) -> None:
    if notes:
        report.heading("Notes from reading the data", printed=False)
    for note in dict.fromkeys(notes):
        report.text(note, printed=False)
