"""The `Schema`: each column's role and type. It is decided once, and applied to every later table by name."""

import dataclasses
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from numbers import Real

import pandas as pd

from hgnn_jax.core.errors import InputError, check_choice, listing
from hgnn_jax.core.io.serialization import saved_as
from hgnn_jax.core.notes import log
from hgnn_jax.schema.cells import letters_in, plain_text
from hgnn_jax.schema.column import DECLARED, Column, Role
from hgnn_jax.schema.guessing import guess
from hgnn_jax.schema.table import IS_READ, Table
from hgnn_jax.schema.time_parts import joined_time
from hgnn_jax.schema.types import TYPES

_SAMPLE = 2000  # of a column's values, which show its letters


class MissingColumns(InputError):
    """A table lacks columns that the model needs."""

    def __init__(self, message: str, names: Sequence[str] = ()):
        super().__init__(message)
        self.names = names


def marks_of(missing: object) -> tuple[str, ...]:
    """The setting `missing`, checked, as text."""
    marks = [missing] if isinstance(missing, str | Real) else [] if missing is None else missing
    if not (isinstance(marks, list | tuple) and all(isinstance(mark, str | Real) for mark in marks)):
        raise InputError(
            f"missing must be a list of words or numbers, such as [-200, 'n.d.'], not {missing!r}"
        )
    return tuple(map(str, marks))


def find_column(wanted: object, names: Sequence[str]) -> str | None:
    """The name that `wanted` stands for: as written, as a zero-based position, or in another case."""
    if (wanted := str(wanted)) in names:
        return wanted
    if re.fullmatch(r"-?\d+", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    alike = [name for name in names if plain_text(name) == plain_text(wanted)]
    return alike[0] if len(alike) == 1 else None


def _note(column: Column) -> None:
    if column.type in ("id", "mixed") and not column.is_declared:
        log.warning(
            "column %r: %s, as %s; --column-type overrules that", column.name, column.read_as, column.why
        )
    elif column.type not in ("number", "category") or any(column.units) or column.words:
        log.info("column %r: %s", column.name, column.read_as)


@saved_as("schema")
@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns, in the order of the training table. It has none for images or a matrix."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def of_features(cls, names: Iterable[object]) -> "Schema":
        """Features whose types are still to be decided."""
        return cls(tuple(Column(str(name)) for name in names))

    @classmethod
    def of_numbers(cls, names: Iterable[object]) -> "Schema":
        """Features that are all numbers, as a matrix has them."""
        return cls(
            tuple(Column(str(name), "feature", "number", "numbers", "it is a matrix") for name in names)
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def features(self) -> list[Column]:
        """The columns that an encoder is given. The tasks' are among them if there are several."""
        roles = ("feature", "time", "subject", *(["task"] if len(self.tasks) > 1 else []))
        return [column for column in self.columns if column.role in roles]

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def labels(self) -> list[str]:
        """The labels' names, in the order in which they were given."""
        return sorted(self.with_role("label"), key=lambda name: self[name].label_index)

    @property
    def tasks(self) -> list[str]:
        """The columns that name the tasks, in the order in which they were given."""
        return sorted(self.with_role("task"), key=lambda name: self[name].label_index)

    @property
    def task(self) -> str | None:
        """The first of those."""
        return next(iter(self.tasks), None)

    @property
    def time(self) -> str | None:
        return next(iter(self.with_role("time")), None)

    @property
    def subject(self) -> str | None:
        return next(iter(self.with_role("subject")), None)

    @property
    def is_typed(self) -> bool:
        others = [column for column in self.features if column.role != "task"]  # a task has its type at once
        return any(column.type for column in others or self.features)

    @property
    def missing(self) -> tuple[str, ...]:
        """The user's own marks for a gap."""
        return next((column.missing for column in self.columns if column.missing), ())

    @property
    def letters(self) -> str:
        """The letters beyond ASCII in the columns' names and words."""
        return letters_in([*self.names, *(column.letters for column in self.columns)])

    def __getitem__(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def with_role(self, role: Role) -> list[str]:
        return [column.name for column in self.columns if column.role == role]

    def updated(self, columns: Iterable[Column]) -> "Schema":
        """A copy with these columns in place of those of the same names."""
        by_name = {column.name: column for column in columns}
        return Schema(tuple(by_name.get(column.name, column) for column in self.columns))

    def declared_types(self, column_types: object, origin: str) -> dict[str, str]:
        """The user's `column_types`, checked, by the features' own names."""
        if not isinstance(column_types, Mapping | None):
            raise InputError(
                f"column_types must be a dict such as {{'ward': 'category'}}, not {column_types!r}"
            )
        found = {}
        for wanted, type_name in (column_types or {}).items():
            if (name := find_column(wanted, self.names)) is None:
                known = listing(self.names, 30)
                raise InputError(f"{origin} has no column {wanted!r} to give a type; its columns are {known}")
            if (role := self[name].role) != "feature":
                advice = "; --kind says whether it has classes or numbers" * (role == "label")
                raise InputError(f"column {name!r} has the role {role!r}, so it takes no type{advice}")
            check_choice(
                f"the type of column {name!r}", type_name, [each for each in TYPES if each != "empty"]
            )
            found[name] = type_name
        return found

    def fit(self, table: Table, column_types: object = None, missing: Sequence[str] = ()) -> "Schema":
        """A copy with each feature's type: the one in `column_types`, or else the format's, or a guess.

        `missing` has the user's own marks for a gap.
        """
        table = table.with_gaps(dict.fromkeys(self.with_role("feature"), missing))
        declared = self.declared_types(column_types, table.origin)
        table.parse_numbers(self.with_role("feature"))
        free = [column for column in self.columns if column.role == "feature"]
        guesses = {c.name: guess(table.columns[c.name]) for c in free if c.name not in declared}
        decided = guesses | {name: (type_name, DECLARED) for name, type_name in declared.items()}
        if all(type_name in ("id", "empty") for type_name, _ in decided.values()):
            for name in (name for name, (type_name, _) in guesses.items() if type_name == "id"):
                type_name = "text" if table.columns[name].floats is None else "number"
                decided[name] = type_name, "there is nothing else to learn from"
        fitted = []
        for name in self.with_role("feature"):
            type_name, why = decided[name]
            data, is_words = table.columns[name], type_name in ("category", "mixed", "text")
            letters = letters_in(data.distinct.cells[:_SAMPLE].to_pylist()) if is_words else ""
            column = Column(name, type=type_name, why=why, missing=tuple(missing), letters=letters)
            fitted.append(TYPES[type_name].fit(data, column))
        return self.updated(fitted)

    def note_types(self) -> None:
        """Tells the user of each feature that is not read in a plain way."""
        for column in self.columns:
            if column.role == "feature":
                _note(column)

    def spelled(self, names: Sequence[str]) -> list[str]:
        """These names, as the schema has those that differ from its own only in case or spacing."""
        own, given = set(self.names), set(names)
        absent = {plain_text(name): name for name in own - given}
        return [name if name in own else absent.pop(plain_text(name), name) for name in names]

    def apply(self, table: Table, without: Container[str] = ()) -> pd.DataFrame:
        """The table's features as floats, datetimes and text, found by name. Unused ones may be absent."""
        table = table.renamed(self.spelled(table.names))
        needed = (column.name for column in self.features if column.is_used or column.role == "task")
        if absent := [name for name in needed if name not in table.columns]:
            message = f"{table.origin} lacks the columns {listing(absent)}; it has {listing(table.names)}"
            raise MissingColumns(message, absent)
        present = [each for each in self.features if each.name in table.columns and each.name not in without]
        table = table.with_gaps({column.name: column.missing for column in present})
        table.parse_numbers(column.name for column in present if column.type == "number")
        read = {
            column.name: TYPES[column.type].read(table.columns[column.name], column) for column in present
        }
        frame = pd.DataFrame(read, pd.RangeIndex(table.cells.num_rows), copy=False)
        for column in present:
            if column.finer:
                frame[column.name] = joined_time(column, frame)
        frame.attrs[IS_READ] = True
        return frame

    def to_frame(self) -> pd.DataFrame:
        """A row for each column, by name: its `role`, its `type`, what it is `read_as`, and `why`."""
        fields = ["role", "type", "read_as", "why"]
        rows = [[getattr(column, field) for field in fields] for column in self.columns]
        return pd.DataFrame(rows, pd.Index(self.names, name="column"), fields)
