"""Tables of any format: which column is the label, which the task, and which are features."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Dataset, Options, repeated
from hgnn_jax.data.formats.compressed import plain_name
from hgnn_jax.schema import dates
from hgnn_jax.schema.cells import Distinct

_USUAL = {"label": ("label", "labels", "class", "target"), "task": ("task", "domain")}


class UnknownColumn(InputError):
    """The table has no column by the name given for a `role`: `label`, `task`, `ignore` and so on."""

    role: str


def positional_names(width: int, options: Options, path: Path) -> list[str]:
    """Names for a table without a header: positions, or those of the earlier table it must match."""
    if not options.layout:
        return [str(i) for i in range(width)]
    label, task, ignored = set(options.label_columns), {options.task}, set(options.ignore)
    for absent in (set(), label, label | ignored, label | ignored | task):
        names = [name for name in options.layout if name not in absent]
        if len(names) == width:
            return names
    raise InputError(
        f"{path} has no header and {width} columns, where {len(options.layout)} were expected "
        "(or fewer by the label)"
    )


def _find(wanted: str, names: list[str], options: Options, role: str, path: Path) -> str | None:
    if wanted in names:
        return wanted
    if options.layout and wanted in options.layout:  # known from an earlier table; this one lacks it
        return None
    if wanted.lstrip("-").isdigit() and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    if len(alike := [name for name in names if name.casefold() == wanted.casefold()]) == 1:
        return alike[0]
    error = UnknownColumn(f"{path} has no column {wanted!r} (--{role}); its columns are {listing(names, 30)}")
    error.role = role
    raise error


def _find_all(
    role: str, wanted: Sequence[str], names: list[str], options: Options, path: Path
) -> tuple[str, ...]:
    """Columns that training needs every one of."""
    found = {each: _find(each, names, options, role, path) for each in wanted}
    if options.labelled and (absent := [each for each in wanted if found[each] is None]):
        raise InputError(f"{path} has no column {listing(absent)} (--{role})")
    return tuple(name for each in wanted if (name := found[each]))


def _role(role: str, names: list[str], options: Options, path: Path) -> str | None:
    if (wanted := getattr(options, role)) is not None:
        return _find(wanted, names, options, role, path)
    taken = (*options.not_features, *options.layout)
    usual = [name for name in names if name.casefold() in _USUAL[role] and name not in taken]
    if len(usual) == 1:
        log.info("%s: taking column %r as the %s", path, usual[0], role)
        return usual[0]
    return None


def assign_roles(names: list[str], options: Options, path: Path) -> tuple[list[str], Options]:
    """The columns' names, and `options` with label, task and ignored columns resolved to them."""
    spelling = {name.casefold(): name for name in options.layout if name not in names}
    unnamed = [f"(column {i})" for i, name in enumerate(names) if not name]
    names = [name or f"(column {i})" for i, name in enumerate(names)]
    names = [name if name in options.layout else spelling.get(name.casefold(), name) for name in names]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one column named {listing(twice)}")
    label = None if options.labels else _role("label", names, options, path)
    task, labels = (
        _role("task", names, options, path),
        _find_all("labels", options.labels, names, options, path),
    )
    weight = _find_all("weight", [options.weight] if options.weight else [], names, options, path)
    if label is None and not labels and options.labelled:
        if options.label:
            raise InputError(f"{path} has no column {options.label!r}")
        raise InputError(f"{path}: say which column holds the labels with --label: {listing(names, 30)}")
    if label is not None and label == task:
        raise InputError(f"{path}: column {label!r} cannot be both the label and the task")
    ignore = [name for wanted in options.ignore if (name := _find(wanted, names, options, "ignore", path))]
    if options.layout and not options.labelled:  # a column that training ignored may name the tasks now
        ignore = [name for name in ignore if name != task]
    for name in filter(None, (label, task, *labels, *weight)):
        if [label, task, *labels, *weight, *ignore].count(name) > 1:
            raise InputError(f"{path}: column {name!r} is named twice; a column can have only one role")
    for name in set(unnamed) - {label, task, *labels, *weight, *ignore}:
        log.info("%s: ignoring %s, which has no name", path, name)
        ignore.append(name)
    return names, dataclasses.replace(
        options,
        label=label,
        labels=labels,
        task=task,
        weight=weight[0] if weight else None,
        ignore=tuple(ignore),
        layout=tuple(names),
    )


def _weights(column: pd.Series, place: Callable[[int], str]) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(values >= 0)).any():
        raise InputError(f"{place(int(bad.argmax()))}: a weight must be a number from 0 up")
    return values


def _ends_in_totals(x: pd.DataFrame) -> bool:
    """Whether in half the columns of numbers, or more, the last cell is the sum of three or more others."""
    numeric = (cells for _, cells in x.items() if cells.dtype.kind in "iuf")
    columns = (cells.to_numpy(float, na_value=0) for cells in numeric)
    are_sums = [np.isclose(v[-1], v[:-1].sum()) and (v[:-1] > 0).sum() >= 3 for v in columns]
    return any(are_sums) and 2 * sum(are_sums) >= len(are_sums)


def _with_dates(
    x: pd.DataFrame, roles: Options, place: Callable[..., str], path: Path
) -> tuple[pd.DataFrame, Options]:
    """With datetimes for the dates in which the user has said whether the day or the month comes first."""
    moments, meanings = {}, dict(roles.meanings)
    for name in (name for name in x if x[name].dtype.kind == "O" and not roles.is_unused(name)):
        column, cell = Distinct.of(x[name]).filled(), functools.partial(place, name=name)
        if (meaning := dates.date_meaning(column, cell, roles.date_order)) and meaning.order:
            if meaning.order != roles.date_order:
                log.warning(
                    "%s, column %r can only have the %s", path, name, dates.ORDER_NAMES[meaning.order]
                )
            seconds = dates.as_seconds(column, meaning, cell, f"{path}, column {name!r}")
            moments[name], meanings[name] = pd.to_datetime(seconds, unit="s"), meaning
    return x.assign(**moments), dataclasses.replace(roles, meanings=meanings)


def from_frame(frame: pd.DataFrame, roles: Options, path: Path, lines: np.ndarray | None = None) -> Dataset:
    """Takes a table apart by the `roles` that `assign_roles` returned."""

    def place(row: int, name: str) -> str:
        return f"{path}, {f'row {row + 1}' if lines is None else f'line {lines[row]}'}, column {name!r}"

    def identifiers(name: str, required: bool, as_text: bool = False) -> np.ndarray:
        codes, values = pd.factorize(frame[name])
        if required and (missing := codes < 0).any():
            raise InputError(
                f"{place(int(missing.argmax()), name)}: the cell is empty; fill it or drop the row"
            )
        values = values.to_numpy(object)
        return np.append(values.astype(str).astype(object) if as_text else values, np.array([None]))[codes]

    not_features = roles.not_features
    x = frame[[name for name in frame.columns if name not in not_features]]
    if 0 in x.shape:
        raise InputError(f"{path} has no {'feature columns' if len(x) else 'rows of data'}")
    for name in (name for name in frame if frame[name].dtype.kind == "f" and name not in roles.ignore):
        if (infinite := np.isinf(frame[name].to_numpy(float, na_value=np.nan))).any():
            raise InputError(f"{place(int(infinite.argmax()), name)}: the value is infinite")
    if _ends_in_totals(x):
        log.warning("%s: the last row is read as data, but looks like totals; if so, remove it", path)
    if roles.date_order:
        x, roles = _with_dates(x, roles, place, path)
    y = None if roles.label is None else identifiers(roles.label, roles.labelled)
    if roles.labels and roles.labelled:
        y = np.stack([identifiers(name, required=False) for name in roles.labels], axis=1)
    weight = None
    if (weighs := roles.weight) is not None:
        weight = _weights(frame[weighs], lambda row: place(row, weighs))
    domain = repeated(plain_name(path).stem, len(x))
    if roles.task is not None:
        domain = identifiers(roles.task, True, as_text=True)
    text = tuple(name for name, dtype in x.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype))
    return Dataset(
        x, y, domain, str(path), options=dataclasses.replace(roles, text_columns=text), weight=weight
    )


def from_matrix(matrix: np.ndarray, path: Path, options: Options) -> Dataset:
    """A bare matrix is a table without a header."""
    names, roles = assign_roles(positional_names(matrix.shape[1], options, path), options, path)
    return from_frame(pd.DataFrame(matrix, columns=names), roles, path)
