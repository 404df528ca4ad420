"""A table as it arrives, from a file or a data frame: cells, names and any declared types."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.core.choices import DateOrder
from hgnn_jax.core.errors import InputError
from hgnn_jax.schema import arrow
from hgnn_jax.schema.arrow import as_text
from hgnn_jax.schema.cells import Distinct, Place, is_among, matches, truth
from hgnn_jax.schema.parsing import dates, durations, numerals

IS_READ = "hgnn_jax_read"  # among the `attrs` of a frame that a schema has made
HEAD_ROWS = 200  # that show the delimiter, the header and the decimal mark


@dataclasses.dataclass(frozen=True)
class Table:
    cells: pa.Table
    origin: str  # for messages
    locate: Place | None = None  # names a row in a message; by default, by its number
    is_text: bool = False  # the format declares no types, as CSV does not
    is_read: bool = False  # a schema has read it already, so its numbers are in training's units
    # What the user or the format says of this table:
    decimal: str | None = None
    date_order: DateOrder | None = None
    weights: np.ndarray | None = None  # of the rows
    # What the reader saw:
    decimal_elsewhere: str | None = None  # the mark of the whole, if this is a part
    has_semicolons: bool = False  # between its cells, as where a comma is the decimal mark

    @classmethod
    def of(cls, X: object, origin: str) -> "Table":
        """The table of a data frame of any library."""
        cells = arrow.from_frame(X)
        if 0 in cells.shape or len(set(cells.column_names)) < cells.num_columns:
            raise InputError(f"{origin} is empty or has two columns of the same name")
        return cls(cells, origin, is_read=IS_READ in getattr(X, "attrs", ()))

    @property
    def names(self) -> list[str]:
        return self.cells.column_names

    def place(self, row: int) -> str:
        return self.locate(row) if self.locate else f"{self.origin}, row {row + 1}"

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these indices, or where this mask holds."""
        rows = np.arange(self.cells.num_rows)[rows]
        return dataclasses.replace(
            self,
            cells=self.cells.take(rows),
            locate=lambda row: self.place(rows[row]),
            weights=None if self.weights is None else self.weights[rows],
        )

    def with_gaps(self, marks: Mapping[str, Sequence[str]]) -> "Table":
        """A copy with gaps in place of these marks, by column."""
        if not any(marks.values()):
            return self
        columns = [
            pc.if_else(self.columns[name].is_marked(marks[name]), None, cells) if marks.get(name) else cells
            for name, cells in zip(self.names, self.cells.columns, strict=True)
        ]
        return dataclasses.replace(self, cells=pa.table(columns, self.names))

    def select(self, names: Sequence[str]) -> "Table":
        """These columns. They keep the decimal mark that the whole table shows."""
        return dataclasses.replace(self, cells=self.cells.select(names), decimal_elsewhere=self.decimal_mark)

    def renamed(self, names: Sequence[str]) -> "Table":
        return (
            self if names == self.names else dataclasses.replace(self, cells=self.cells.rename_columns(names))
        )

    @functools.cached_property
    def decimal_mark(self) -> str | None:
        """The one that was given, or else the one that the first rows agree on, if they show one."""
        head = self.cells.slice(0, HEAD_ROWS).columns
        known = self.decimal or self.decimal_elsewhere
        if known or not any(pa.types.is_string(cells.type) for cells in head):
            return known
        shown = (
            cells for cells in head if pa.types.is_string(cells.type) or pa.types.is_floating(cells.type)
        )
        return numerals.decimal_mark({c.strip() for cells in shown for c in as_text(cells).to_pylist() if c})

    @functools.cached_property
    def columns(self) -> dict[str, "ColumnData"]:
        table = dataclasses.replace(self)  # or a cycle would keep the cells until the next garbage collection
        return {name: ColumnData(table, name) for name in self.names}

    def parse_numbers(self, names: Iterable[str]) -> None:
        """Fills in these columns' `floats` side by side, which a `cached_property` would do one by one."""
        waiting = [self.columns[name] for name in names if "floats" not in vars(self.columns[name])]
        if self.is_text and waiting:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                for data, values in zip(waiting, pool.map(ColumnData._floats, waiting), strict=True):
                    data.floats = values


class ColumnData:
    """One column of a table. Each way of parsing it is done once, and only if it is asked for."""

    def __init__(self, table: Table, name: str):
        self.table, self.name, self.cells = table, name, table.cells[name]
        self.is_string = pa.types.is_string(self.cells.type)
        self.where = f"{table.origin}, column {name!r}"

    def place(self, row: int) -> str:
        return f"{self.table.place(row)}, column {self.name!r}"

    @functools.cached_property
    def distinct(self) -> Distinct:
        if pa.types.is_nested(self.cells.type):
            raise InputError(f"{self.where} holds lists; spread it over columns, or leave it out (--ignore)")
        return Distinct.of(self.cells)

    @functools.cached_property
    def filled(self) -> Distinct:
        """The distinct cells, without the words for a gap."""
        return self.distinct.filled().without_placeholders() if self.is_string else self.distinct.filled()

    def is_marked(self, marks: Sequence[str]) -> np.ndarray:
        """A mask of the rows that hold one of these marks, in any case or spelling of a number."""
        if pa.types.is_nested(self.cells.type):
            return np.zeros(len(self.cells), bool)
        numbers = numerals.parse(pa.array(marks, pa.string()), ".")
        values = numbers.values[(numbers.units == "") & ~numbers.is_limit]
        if not self.is_string and self.floats is not None:
            return np.isin(self.floats, values) | np.isin(self.floats, values.astype(np.float32))
        own = numerals.parse(self.distinct.cells, self.table.decimal_mark)
        is_mark = is_among(pc.utf8_lower(self.distinct.cells), (mark.strip().lower() for mark in marks))
        return self.distinct.by_row(is_mark | (np.isin(own.values, values) & ~own.is_limit), False)

    def with_thousands(self) -> "ColumnData":
        """This column, with its points taken to mark thousands."""
        cells = pa.table([numerals.without_thousands_points(self.cells)], [self.name])
        return ColumnData(dataclasses.replace(self.table, cells=cells), self.name)

    def may_have_thousands(self) -> bool:
        """Whether it has numbers such as `1.250`, and neither it nor the user says what the point marks."""
        return self.is_string and not self.table.decimal and numerals.points_may_mark_thousands(self.cells)

    def has_thousands(self) -> bool:
        return self.may_have_thousands() and numerals.points_mark_thousands(self.filled.cells)

    @functools.cached_property
    def seconds(self) -> np.ndarray | None:
        """Each row's seconds, if all the cells can be durations."""
        if pa.types.is_duration(self.cells.type):
            return self.cells.to_pandas().dt.total_seconds().to_numpy(float)
        seconds = durations.seconds_in(self.filled.cells) if self.is_string else None
        return None if seconds is None else self.filled.by_row(seconds)

    def has_durations(self) -> bool:
        """Whether the cells are durations, and cannot be times of day."""
        if not self.is_string or not matches(self.cells[:HEAD_ROWS], r".*:.*|\s*P.*").any():
            return pa.types.is_duration(self.cells.type)
        return self.seconds is not None and durations.are_certain(self.filled.cells)

    @functools.cached_property
    def parsed(self) -> numerals.Parsed:
        """The number and the unit in each of the `filled` cells."""
        return numerals.parse(self.filled.cells, self.table.decimal_mark)

    @functools.cached_property
    def dates(self) -> dates.Readings:
        return dates.readings_of(self.filled.cells)

    @functools.cached_property
    def floats(self) -> np.ndarray | None:
        """Each row's value, if all are bare numbers, truth values or durations (in seconds), or gaps."""
        return self._floats()

    def _floats(self) -> np.ndarray | None:
        kind = self.cells.type
        if pa.types.is_duration(kind):
            return self.seconds
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return self.cells.cast(pa.float64(), safe=False).to_numpy()
        if not self.is_string:
            return None
        with contextlib.suppress(pa.ArrowInvalid):
            return numerals.bare_numbers(self.cells, self.table.decimal_mark)
        if self.has_durations():
            return self.seconds
        if matches(self.filled.cells[:3], "(?i)true|false").all() and len(self.filled.cells) <= 6:
            values = np.array([truth(cell) for cell in self.filled.cells.to_pylist()], float)
            return None if np.isnan(values).any() else self.filled.by_row(values)
        return None


def _with_decimal_points(cells: pa.ChunkedArray, mark: str | None) -> pa.ChunkedArray:
    return numerals.with_decimal_points(cells) if mark == "," and pa.types.is_string(cells.type) else cells


def concatenated(tables: Sequence[Table], origin: str) -> Table:
    """Tables with the same names, end to end. A column whose declared types differ becomes text."""
    marks = {table.decimal_mark if table.is_text else "." for table in tables} - {None}
    columns = []
    for name in tables[0].names:
        own = (table.columns[name] for table in tables)
        parts = [(data.with_thousands() if data.has_thousands() else data).cells for data in own]
        if len(marks) > 1:
            parts = list(map(_with_decimal_points, parts, (table.decimal_mark for table in tables)))
        parts = parts if len({part.type for part in parts}) == 1 else list(map(as_text, parts))
        columns.append(pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type))
    starts = np.cumsum([0, *(table.cells.num_rows for table in tables)])

    def locate(row: int) -> str:
        index = int(np.searchsorted(starts, row, "right")) - 1
        return tables[index].place(row - starts[index])

    are_alike = len({tuple(table.cells.select(tables[0].names).schema.types) for table in tables}) == 1
    is_text = any(table.is_text for table in tables) or not are_alike
    decimal = "." if len(marks) > 1 else next(iter(marks), None) if is_text else None
    are_declared = len(marks) == 1 and all(table.decimal for table in tables)
    return Table(
        pa.table(columns, tables[0].names),
        origin,
        locate,
        is_text,
        decimal=decimal if are_declared else None,
        date_order=tables[0].date_order,
        decimal_elsewhere=decimal,
        has_semicolons=all(table.has_semicolons for table in tables),
    )
