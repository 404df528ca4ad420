"""The columns that tie rows together: the time that orders them, and the subject that repeats in them.

The rules of thumb go by a column's name and by its values, never by the order of the rows.
"""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.guessing import PEOPLE, name_words
from hgnn_jax.schema.parsing.dates import DAY, YEAR, seconds_of
from hgnn_jax.schema.roles import AUTO, NAMED
from hgnn_jax.schema.schema import Schema, find_column
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.types import TYPES

FEWEST_TIMES = 5  # distinct ones: a period for each fold

_NUMBERING = "id|key|code|idx|index|no|nr|num|number"
_TIME = re.compile(rf"(time|date|datetime|timestamp|period|ds)( ?(step|stamp|{_NUMBERING}))?")
_TIME_UNIT = re.compile(rf"(.* )?(t|step|year|yr|quarter|month|week|day|hour)( ?({_NUMBERING}))?")
_OTHER_DATE = re.compile(
    r"birth|\bb ?day|\bd ?o ?b\b|\bborn|geb(urt|oorte)|naiss|\bnac[ie]|\bnasc|"
    r"death|expir|\bdue\b|built|found|\bage\b"
)
_PERSON = re.compile(
    rf"(.* )?({PEOPLE}|subj|individual|speaker|child|household)( ?(name|{_NUMBERING}))?"
    r"|id( (no|nr|num|number))?|nr|pid|uid|mrn|(.* )?e ?mail"
)
_THING = re.compile(r".* (id|uuid|guid|serial)|id .*")
_CODE = r"[^\d\s]*\d+\S*"

_MOST_GAPS = 0.2  # of a time's cells
_NEARLY_ALL = 0.9
_LEAST_FILLED = 0.3  # of the pairs of a task and a time, or rows could have one each by chance
_LIFETIME = 30 * YEAR  # scattered dates that span more are more likely births than events
_FEWEST_PEOPLE, _FEWEST_CODES = (
    5,
    20,
)  # distinct values of a column that is named as people are, and of others
_LEAST_REPEATED_PEOPLE, _LEAST_REPEATED_CODES = 0.1, 0.5  # the share of rows whose value came before
# Two labels of one subject differ by at most this share of what any two do: under a code, and under a word.
_MOST_WITHIN_CODES, _MOST_WITHIN_WORDS = 0.5, 0.1
_FEWEST_DIFFERING_PAIRS = 10  # that chance would give
_STANDARD_ERRORS = 2.5


class Context(NamedTuple):
    """What is known of the rows, beside their features."""

    tasks: np.ndarray
    labels: np.ndarray | None  # of the first label, with any gaps

    @classmethod
    def of(cls, tasks: np.ndarray, labels: np.ndarray | None) -> "Context":
        return cls(tasks, None if labels is None else labels.reshape(len(tasks), -1)[:, 0])


def time_values(column: pd.Series) -> np.ndarray:
    """A time column as floats, with NaN at the gaps. Dates are seconds."""
    return seconds_of(column) if column.dtype.kind == "M" else column.to_numpy(float)


def _is_regular(distinct: np.ndarray) -> bool:
    """Whether these sorted values mostly follow each other in equal steps."""
    steps = np.diff(distinct)
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.15) >= 0.8)


def _is_panel(values: pd.Series, frame: pd.DataFrame, tasks: np.ndarray) -> bool:
    """Whether each task, or each value of another column within it, has about one row at each time."""
    others = (frame[name] for name in frame if name != values.name)
    for series in (0, *(own for own in others if own.nunique() <= len(own) / FEWEST_TIMES)):
        keys = pd.DataFrame({"task": tasks, "series": series, "time": values})
        cells = len(keys[["task", "series"]].drop_duplicates()) * values.nunique()
        if len(keys.drop_duplicates()) >= max(_NEARLY_ALL * len(keys), _LEAST_FILLED * cells):
            return True
    return False


def _why_time(column: Column, frame: pd.DataFrame, tasks: np.ndarray) -> str | None:
    name = name_words(column.name)
    if column.type == "number" and not (_TIME.fullmatch(name) or _TIME_UNIT.fullmatch(name)):
        return None
    values = time_values(frame[column.name])
    distinct = np.unique(values[~np.isnan(values)])
    if _OTHER_DATE.search(name) or len(distinct) < FEWEST_TIMES or np.isnan(values).mean() > _MOST_GAPS:
        return None
    if column.type == "date":
        is_clock = distinct[0] >= 0 and distinct[-1] < DAY
        is_scattered = len(distinct) > len(values) / 2 and not _is_regular(distinct)
        are_births = is_scattered and np.ptp(distinct) > _LIFETIME and not _TIME.fullmatch(name)
        return None if is_clock or are_births else "its dates order the rows"
    are_steps = _is_regular(distinct) or (distinct[0] >= 1800 and distinct[-1] <= 2200)
    if _TIME.fullmatch(name) and are_steps and column.form != "duration":
        return "its name and its even steps say so"
    if (are_steps or (_TIME.fullmatch(name) and len(distinct) <= len(values) / 2)) and _is_panel(
        frame[column.name], frame, tasks
    ):
        return "its name says so, and each series has a row at each of its values"
    return None


def _find_time(free: list[Column], frame: pd.DataFrame, tasks: np.ndarray) -> tuple[str, str] | None:
    """The best time axis and the reason: dates before numbers, then by name, then by more values."""
    found = {c: _why_time(c, frame, tasks) for c in free if c.type in ("date", "number")}

    def rank(column: Column) -> tuple[object, ...]:
        name, values = name_words(column.name), frame[column.name]
        is_named = _TIME.fullmatch(name) is not None or name.endswith(("year", "yr"))
        return column.type == "date", is_named, values.count(), values.nunique(), column.name

    best = max((column for column, why in found.items() if why), key=rank, default=None)
    return None if best is None else (best.name, str(found[best]))


def _label_differences(labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """The labels as ranks, and whether they are numbers, of which near ones count as alike."""
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce")
    if numbers.notna().all() and numbers.nunique() > _FEWEST_CODES // 2:
        return numbers.rank().to_numpy(), True
    return pd.factorize(labels)[0].astype(float), False


def _share_within(values: pd.Series, labels: np.ndarray, are_near_alike: bool) -> float:
    """How much two labels under one value differ, as a share of how much any two do.

    It is 1 if that says nothing: if the pairs are few, or if neighbouring numbers have like labels too, as
    those of a measurement do.
    """
    ranks, are_numbers = _label_differences(labels)
    rng, codes = np.random.default_rng(0), pd.factorize(values, sort=True)[0]

    def differences(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a - b) ** 2 if are_numbers and are_near_alike else (a != b).astype(float)

    by_rank = np.lexsort([ranks, codes])  # so that the order of the rows does not matter
    order = by_rank[np.lexsort([rng.random(len(codes)), codes[by_rank]])]
    following, is_same = differences(ranks[order][1:], ranks[order][:-1]), np.diff(codes[order]) == 0
    shuffled = rng.permutation(ranks[order])
    at_random = differences(shuffled[1:], shuffled[:-1])
    if np.mean(at_random > 0) * min(is_same.sum(), 2 * (~is_same).sum()) < _FEWEST_DIFFERING_PAIRS:
        return 1.0
    chance_margin = _STANDARD_ERRORS * at_random.std() / np.sqrt((~is_same).sum())
    least_between = max(at_random.mean() - chance_margin, at_random.mean() / 3)
    between = (
        min(following[~is_same].mean(), at_random.mean()) if values.dtype.kind == "f" else at_random.mean()
    )
    return float(following[is_same].mean() / between) if between >= least_between else 1.0


def _repeats(values: pd.Series, fewest: int, least_share: float) -> bool:
    distinct = values.nunique()
    return bool(distinct >= fewest and values.count() - distinct >= least_share * len(values))


def _by_labels(values: pd.Series, frame: pd.DataFrame, labels: np.ndarray, has_time: bool) -> float | None:
    """The `_share_within` of a column of any name, if that is low enough for a subject's."""
    is_known = values.notna().to_numpy() & pd.notna(labels)
    is_code = values.dtype.kind == "f" or values[is_known].str.fullmatch(_CODE).mean() >= _NEARLY_ALL
    are_near_alike = bool(is_code) and not has_time  # in time, like numbers only mark a series
    most = _MOST_WITHIN_CODES if are_near_alike else _MOST_WITHIN_WORDS
    if _share_within(values[is_known], labels[is_known], are_near_alike) > most:
        return None
    is_known = is_known & ~frame.duplicated().to_numpy()  # copies of a row agree in every column
    if not _repeats(values[is_known], _FEWEST_CODES, _LEAST_REPEATED_PEOPLE):
        return None
    share = _share_within(values[is_known], labels[is_known], are_near_alike)
    return share if share <= most else None


def _find_subject(
    free: list[Column], frame: pd.DataFrame, context: Context, has_time: bool
) -> tuple[str, str] | None:
    """The subject and the reason: by a person's name, or else by the labels, or else as the only id."""
    people, by_labels, things = [], {}, []
    for column in free:
        name, values = name_words(column.name), frame[column.name]
        is_named = _PERSON.fullmatch(name) is not None
        if values.dtype.kind == "M" or column.type == "empty" or (column.type == "text" and not is_named):
            continue
        if values.dtype.kind == "f" and (values % 1 > 0).any():
            continue
        limits = (
            (_FEWEST_PEOPLE, _LEAST_REPEATED_PEOPLE) if is_named else (_FEWEST_CODES, _LEAST_REPEATED_CODES)
        )
        if not _repeats(values, *limits) or values.groupby(context.tasks).nunique().max() < 2:
            continue
        if is_named:
            people.append(column.name)
        elif _THING.fullmatch(name):
            things.append(column.name)
        if not (people or context.labels is None):
            by_labels[column.name] = _by_labels(values, frame, context.labels, has_time)
    if people:
        return max(
            sorted(people), key=lambda name: frame[name].nunique()
        ), "it is named as an id is, and repeats"
    if alike := {name: share for name, share in by_labels.items() if share is not None}:
        best = min(sorted(alike), key=lambda name: (name not in things, alike[name], -frame[name].nunique()))
        return best, "it repeats, and rows that share a value have much the same label"
    return (things[0], "it is the only id that repeats") if len(things) == 1 and not has_time else None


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
    return dataclasses.replace(
        column, role="time", read_as=f"{column.read_as}, which order the rows", why=why
    )


def _as_subject(column: Column, why: str, table: Table) -> Column:
    data, plain = (
        table.columns[column.name],
        Column(column.name, "subject", "category", missing=column.missing),
    )
    column = TYPES["category"].fit(data, dataclasses.replace(plain, letters=column.letters))
    return dataclasses.replace(column, read_as=f"the ids of {len(data.filled.cells):,} subjects", why=why)


def with_time_and_subject(
    schema: Schema, table: Table, context: Context, time: object, subject: object
) -> tuple[Schema, pd.DataFrame]:
    """A typed `schema` with these two roles given out, and the features as it reads them.

    `time` and `subject` are each a column, `auto` or None. `auto` leaves a column whose type the user gave.
    """
    given = {
        role: named_column(role, own, schema, table.origin)
        for role, own in (("time", time), ("subject", subject))
    }
    found = {role: None if name is None else (name, NAMED) for role, name in given.items()}
    named = [own[0] for own in found.values() if own]
    if len(set(named)) < len(named):
        raise InputError(f"{table.origin}: column {named[0]!r} cannot be both the time and the subject")
    frame = schema.apply(table)
    free = [c for c in schema.columns if c.role == "feature" and c.name not in named]
    free = [column for column in free if not column.is_declared or column.type == "date"]
    guessed = _find_time(free, frame, context.tasks) if time == AUTO else None
    if subject == AUTO and sum(column.is_used for column in schema.columns) > 1:
        others = [column for column in free if not guessed or column.name != guessed[0]]
        found["subject"] = _find_subject(others, frame, context, bool(found["time"] or guessed))
    if guessed and found["subject"]:
        # A number is then most often each subject's own clock, and a date that it keeps its birth or entry.
        kept = frame[guessed[0]].groupby(frame[found["subject"][0]].to_numpy()).nunique().max() < 2
        dates = [c for c in free if c.type == "date" and not (kept and c.name == guessed[0])]
        guessed = _find_time(dates, frame, context.tasks)
    found["time"] = found["time"] or guessed
    changed = []
    for role, as_role in (("time", _as_time), ("subject", _as_subject)):
        if own := found[role]:
            changed.append(as_role(schema[own[0]], own[1], table))
            if own[1] != NAMED:
                message = "taking column %r as the %s, since %s; --%s COLUMN or --%s none overrules that"
                log.warning(message, own[0], role, own[1], role, role)
    retyped = Schema(tuple(column for column in changed if column.type != schema[column.name].type))
    if retyped.columns:
        frame[retyped.names] = retyped.apply(table)
    schema = schema.updated(changed)
    schema.note_types()
    return schema, frame
