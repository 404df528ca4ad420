"""What a data set holds and what will become of it: the command `inspect`, and a part of every report."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.report.page import Report
from hgnn_jax.runs import inputs
from hgnn_jax.schema import labels

_EXAMPLE_LENGTH = 24
_MOST_CLASS_COLUMNS = 6  # beside each task
_MOST_PRINTED = 20  # tasks or classes; a report has them all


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


def _column_table(data: Dataset) -> pd.DataFrame:
    """The schema, with each column's gaps and an example."""
    values = {**dict(pd.DataFrame(data.x).items()), **_label_columns(data), data.schema.task: data.domain}
    values |= dict.fromkeys(data.schema.with_role("weight"), data.weight)
    table = data.schema.to_frame().rename(columns={"read_as": "read as"}).rename_axis(None)
    table.insert(2, "gaps", [_gaps(values[name]) if name in values else "" for name in table.index])
    table.insert(3, "example", [example(values.get(name, ())) for name in table.index])
    return table


def _label_table(y: np.ndarray, kind: Kind | None) -> pd.DataFrame:
    if kind == "regression":
        values = pd.Series(labels.as_values(y, len(y), "the label", gaps=True))
        summary = values.agg(["min", "median", "mean", "max", "std"]).map("{:.6g}".format)
        return pd.DataFrame([summary.to_numpy()], [""], summary.index)
    counts = pd.Series(y).value_counts()
    return pd.DataFrame({"rows": counts, "share": (counts / counts.sum()).map("{:.1%}".format)})


def _task_table(data: Dataset) -> pd.DataFrame:
    table = pd.DataFrame({"rows": pd.Series(data.domain).value_counts()})
    if data.y is None or data.y.ndim > 1 or pd.isna(data.y).all():
        return table
    if data.kind == "regression":
        values = pd.Series(labels.as_values(data.y, len(data), "the label", gaps=True))
        return table.assign(**{"mean label": values.groupby(data.domain).mean().map("{:.6g}".format)})
    if len(pd.unique(data.y)) > _MOST_CLASS_COLUMNS:
        return table
    shares = pd.crosstab(data.domain, data.y, normalize="index").map("{:.1%}".format)
    return pd.concat([table, shares.rename_axis(index=None, columns=None)], axis=1)


def describe(report: Report, data: Dataset, printed: bool = False) -> None:
    """Adds tables of the columns, the tasks and the labels."""

    def section(title: str, table: pd.DataFrame, most: int | None = _MOST_PRINTED) -> None:
        report.heading(title, printed)
        shown = table[:most] if printed else table
        report.table(shown, printed, left=most is None)
        if len(shown) < len(table):
            report.text(f"and {len(table) - len(shown):,} more, with as many rows or fewer")

    report.heading(f"The data in {data.origin}", printed)
    report.text(inputs.contents(data), printed)
    if data.schema.is_typed:
        section("Columns", _column_table(data), None)
    section("Tasks or domains", _task_table(data))
    for name, y in _label_columns(data).items():
        section(f"Label {name!r}", _label_table(y, data.kind))


def describe_target(report: Report, source: Dataset, target: Dataset) -> None:
    report.heading(f"The data in {target.origin}", printed=False)
    report.text(inputs.contents(target), printed=False)
    if isinstance(source.x, pd.DataFrame) and isinstance(target.x, pd.DataFrame):
        shared = [name for name in source.x if name in target.x]
        rows = [[_gaps(target.x[name]), example(target.x[name])] for name in shared]
        report.table(pd.DataFrame(rows, shared, ["gaps", "example"]), printed=False, left=True)


def list_notes(report: Report, notes: Sequence[str]) -> None:
    if notes:
        report.heading("Notes from reading the data", printed=False)
    for note in dict.fromkeys(notes):
        report.text(note, printed=False)
