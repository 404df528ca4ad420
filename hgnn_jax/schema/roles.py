"""Which column is the label, the task or the weight; and reading those columns."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.schema.cells import is_among, matches
from hgnn_jax.schema.column import FEW, Column, Role
from hgnn_jax.schema.labels import with_gaps
from hgnn_jax.schema.parsing import numerals
from hgnn_jax.schema.schema import Schema, find_column
from hgnn_jax.schema.table import ColumnData
from hgnn_jax.schema.types import TYPES

AUTO = "auto"  # in place of a column: find it
NAMED = "you named it"
_USUAL_NAMES = {"label": ("label", "labels", "class", "target"), "task": ("task", "domain")}
_NO_TASK = ("", "?", "#N/A")
_NO_LABEL = (*_NO_TASK, "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_ROLES: dict[Role, tuple[str, str]] = {  # the type, and how such a column is read
    "label": ("", "predicted"),
    "task": ("category", "each row's task or domain"),
    "weight": ("number", "how much each row counts"),
    "ignored": ("", "left out"),
}


class UnknownColumn(InputError):
    """The table has no column by the name given for a `flag`: `label`, `task`, `ignore` and so on."""

    flag: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """What the user has said about the columns, each by its name or zero-based position."""

    label: str | None = None
    labels: tuple[str, ...] = ()  # several, in place of `label`; they may have gaps
    task: str | None = None
    tasks: tuple[
        str, ...
    ] = ()  # several, in place of `task`; so is a `task` with commas that names no column
    time: str | None = AUTO
    subject: str | None = AUTO
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    labelled: bool = True  # False: labels may be absent, wholly or in part
    earlier: Schema = Schema()  # of a table that this one must match: the source, or the training data
    letters: str | None = None  # those beyond ASCII in that table, which tell this one's code page

    @property
    def label_columns(self) -> tuple[str, ...]:
        return self.labels if self.label is None else (self.label,)

    def task_columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """The columns that name the tasks, in a table with these `names`."""
        if self.task is None:
            return self.tasks
        return (self.task,) if find_column(self.task, names) else tuple(map(str.strip, self.task.split(",")))

    @property
    def earlier_names(self) -> list[str]:
        return self.earlier.names if self.earlier.features else []

    def following(self, earlier: Schema, labelled: bool) -> Self:
        """A copy for a table that has the columns and the roles of `earlier`."""
        labels, weight = tuple(earlier.labels), earlier.with_role("weight")
        tasks = tuple(earlier.tasks)
        return dataclasses.replace(
            self,
            label=labels[0] if len(labels) == 1 else None,
            labels=labels if len(labels) > 1 else (),
            task=earlier.task if len(tasks) == 1 else None,
            tasks=tasks if len(tasks) > 1 else (),
            weight=weight[0] if weight and labelled else None,
            ignore=(*earlier.with_role("ignored"), *([] if labelled else weight)),
            labelled=labelled,
            earlier=earlier,
        )

    def positional_names(self, width: int, origin: object) -> list[str]:
        """Names for a table without a header: positions, or those of the earlier table."""
        if not self.earlier_names:
            return [str(i) for i in range(width)]
        label, task, ignored = set(self.label_columns), {self.task}, set(self.ignore)
        for absent in (set(), label, label | ignored, label | ignored | task):
            names = [name for name in self.earlier_names if name not in absent]
            if len(names) == width:
                return names
        raise InputError(
            f"{origin} has no header and {width} columns, where {len(self.earlier_names)} were expected "
            "(or fewer by the label)"
        )


def with_role(name: str, role: Role, why: str = NAMED, label_index: int = 0) -> Column:
    return Column(name, role, *_ROLES[role], why, label_index)


def find_columns(
    flag: str, wanted: Iterable[str | None], names: list[str], roles: Roles, origin: str
) -> list[str]:
    """The columns that a flag names. One that only the earlier table has is passed over, if it may be."""
    found = []
    for each in (each for each in wanted if each is not None):
        is_gone = each in roles.earlier_names and each not in names
        if is_gone and (flag in ("task", "ignore") or not roles.labelled):
            continue
        if is_gone or (name := find_column(each, names)) is None:
            error = UnknownColumn(
                f"{origin} has no column {each!r} (--{flag}); its columns are {listing(names, 30)}"
            )
            error.flag = flag
            raise error
        found.append(name)
    return found


def assign_roles(header: Sequence[str], roles: Roles, origin: str) -> Schema:
    """The schema of a table with these names. The features' types are still to be decided."""
    names = roles.earlier.spelled([name or f"(column {i})" for i, name in enumerate(header)])
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{origin} has more than one column named {listing(twice)}")
    labels = find_columns("labels" if roles.labels else "label", roles.label_columns, names, roles, origin)
    tasks = find_columns("task", roles.task_columns(names), names, roles, origin)
    ignored = find_columns("ignore", roles.ignore, names, roles, origin)
    if roles.earlier_names and not roles.labelled:  # a column that training ignored may name the tasks now
        ignored = [name for name in ignored if name not in tasks]
    columns = [with_role(name, "label", label_index=i) for i, name in enumerate(labels)]
    columns += [with_role(name, "task", label_index=i) for i, name in enumerate(tasks)]
    columns += [
        with_role(name, "weight") for name in find_columns("weight", [roles.weight], names, roles, origin)
    ]
    columns += [with_role(name, "ignored") for name in dict.fromkeys(ignored)]
    taken = Counter(column.name for column in columns)
    if twice := [name for name, count in taken.items() if count > 1]:
        raise InputError(f"{origin}: column {twice[0]!r} is named twice; a column can have only one role")
    free = [name for name in names if name not in taken and name not in roles.earlier_names]
    open_roles: dict[Role, bool] = {"label": not roles.label_columns, "task": not (roles.task or roles.tasks)}
    for role in filter(open_roles.__getitem__, open_roles):
        if len(usual := [name for name in free if name.casefold() in _USUAL_NAMES[role]]) == 1:
            log.info("%s: taking column %r as the %s", origin, usual[0], role)
            columns.append(with_role(usual[0], role, "its name says so"))
    for name in (name for name, given in zip(names, header, strict=True) if not given and name not in taken):
        log.info("%s: ignoring %s, which has no name", origin, name)
        columns.append(with_role(name, "ignored", "it has no name"))
    schema = Schema.of_features(names).updated(columns)
    if roles.labelled and not schema.labels:
        raise InputError(f"{origin}: say which column holds the labels with --label: {listing(names, 30)}")
    return schema


def _names_in_text(data: ColumnData, are_labels: bool) -> np.ndarray:
    """The labels or tasks of a text file, as written, so that `007` and `+1` come back; but `1,5` is 1.5."""
    filled, has_commas = data.filled, data.table.decimal_mark == ","
    written = np.array(filled.cells.to_pylist(), object)
    is_plain = matches(filled.cells, r"[-+]?\d+" if has_commas else r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    if is_plain.all() and not (are_labels and len(written) > FEW and data.may_have_thousands()):
        return filled.by_row(written, None)
    parsed, unit = data.parsed, numerals.main_unit(filled, data.parsed)
    are_numbers = (
        unit is not None and (np.isfinite(parsed.values) & ~parsed.is_stray & (parsed.units == unit)).all()
    )
    if are_numbers and (are_labels or not re.search(r"\w", str(unit))):
        values = TYPES["number"].read(data, TYPES["number"].fit(data, Column(data.name)))
        spelt = np.array(list(map(repr, values.tolist())), object)
        as_written = filled.by_row(pd.to_numeric(written, errors="coerce")) == values
        return np.where(as_written | np.isnan(values), filled.by_row(written, None), spelt)
    are_codes = matches(filled.cells, "[A-Z]{2}").all()  # then NA is one too, such as North America
    gaps = set(_NO_LABEL if are_labels else _NO_TASK) - ({"NA"} if are_codes else set())
    if is_among(data.distinct.cells, set(_NO_LABEL) - gaps).any():
        log.warning("%s has cells such as NA, which are taken for a name, not for a gap", data.where)
    kept = data.distinct.without(is_among(data.distinct.cells, gaps))
    return kept.by_row(np.array(kept.cells.to_pylist(), object), None)


def read_names(data: ColumnData, role: Role, required: bool) -> np.ndarray:
    """Each row's label, or its task as text; None at a gap, which is an error if one is `required`."""
    if data.table.is_text:
        names = _names_in_text(data, role == "label")
    elif role == "task" or pa.types.is_nested(data.cells.type):
        names = data.distinct.by_row(np.array(data.distinct.cells.to_pylist(), object), None)
    else:
        names = np.array(data.cells.to_pylist(), object)
    is_gap = pd.isna(names)
    if role == "label" and data.is_string:  # where a number could not be computed, the row has no label
        has_none = (data.distinct.filled().codes >= 0) & (data.filled.codes < 0)
        names, is_gap = with_gaps(names, has_none), is_gap & ~has_none
    if required and is_gap.any():
        raise InputError(f"{data.place(int(is_gap.argmax()))}: the cell is empty; fill it or drop the row")
    return names


def read_weights(data: ColumnData) -> np.ndarray:
    values = np.asarray(TYPES["number"].read(data, TYPES["number"].fit(data, Column(data.name))))
    if (is_bad := ~(values >= 0)).any():
        raise InputError(f"{data.place(int(is_bad.argmax()))}: a weight must be a number from 0 up")
    return values
