"""The rows of a file that are no data: blank ones, repeated headers, totals and subtotals."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.schema.cells import is_word, matches
from hgnn_jax.schema.table import HEAD_ROWS, ColumnData, Table

_WORDS = "totals?|subtotals?|sum|average|mean|avg|summe|zwischensumme|gesamt[a-z]*|mittelwert|totale|totaal"
_WORDS += "|moyenne|suma|soma|promedio|итого|всего"
_SUMMARY = rf"(?i)(.*[^a-z])?({_WORDS})([^a-z].*)?|.*(合计|合計|总计|小计|小計)"
_MOST_COLUMNS, _MOST_CHECKED_ROWS = 50, 100  # that are looked at
_FEWEST_TERMS, _FEWEST_UNNAMED_TERMS = 3, 10  # that are not zero
_ROUNDING = 1e-3


def rows_like(columns: list[pa.ChunkedArray], cells: list[str]) -> np.ndarray:
    """A mask of the rows that hold just these cells. A gap is an empty one."""
    same = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if same.any() and pa.types.is_string(column.type):
            same &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), cell))
        elif same.any():
            same &= np.asarray(column.is_null()) & (cell == "")
    return same


def blank_rows(table: Table) -> np.ndarray:
    return rows_like(table.cells.columns, [""] * len(table.names))


def repeated_headers(table: Table) -> np.ndarray:
    """A mask of the rows where one file was joined to another."""
    return rows_like(table.cells.columns, table.names) & any(map(is_word, table.names))


def _numbers(data: ColumnData) -> np.ndarray | None:
    """Each row's number, with NaN where it has none; or None for a column of something else."""
    if data.floats is not None or not data.is_string:
        return data.floats
    return data.filled.by_row(data.parsed.values) if np.isfinite(data.parsed.values).sum() > 1 else None


@dataclasses.dataclass
class Above:
    """What the earlier blocks of a file held, for the totals in a later one."""

    sums: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # by column: count and sum
    has_named_totals: bool = False
    has_rows_below: bool = False  # the block at hand is not the last

    def add(self, columns: Mapping[str, np.ndarray], is_term: np.ndarray) -> None:
        for name, values in columns.items():
            own = values[is_term & np.isfinite(values)]
            self.sums[name] = self.sums.get(name, 0) + np.array([len(own), own.sum()])


def _share_summed(
    columns: Mapping[str, np.ndarray],
    row: int,
    terms: np.ndarray,
    above: Above,
    is_named: bool,
    means: bool = False,
) -> float:
    """The share of the row's numbers that are sums of the `terms` and those `above`; with `means`, either."""
    hits = []
    for name, values in (pair for pair in columns.items() if np.isfinite(pair[1][row])):
        own = values[terms][np.isfinite(values[terms])]
        if np.count_nonzero(own) < (_FEWEST_TERMS if is_named else _FEWEST_UNNAMED_TERMS):
            hits.append(False)
            continue
        count, total = above.sums.get(name, 0) + np.array([len(own), own.sum()])
        is_sum = abs(values[row] - total) <= _ROUNDING * abs(values[row])
        is_mean = means and abs(values[row] - total / count) < 10 * _ROUNDING * own.std()
        hits.append(
            (is_sum or is_mean) if is_named else (is_sum and abs(values[row]) > 2 * np.abs(own).max())
        )
    return float(np.mean(hits)) if hits else 0.0


def _ends_large(table: Table) -> bool:
    """Whether some number of the last row is far larger than those of the first rows, as a sum would be."""
    sample = table.take(np.arange(-1, min(table.cells.num_rows - 1, HEAD_ROWS)))
    columns = (values for data in sample.columns.values() if (values := _numbers(data)) is not None)
    return any(abs(own[0]) > 2 * np.fmax.reduce(np.abs(own[1:]), initial=0) for own in columns)


def _named_rows(table: Table) -> np.ndarray:
    """A mask of the rows with a word such as `Total`, in the first column or in one of text."""
    is_named = np.zeros(table.cells.num_rows, bool)
    for i, cells in enumerate(table.cells.columns):
        if pa.types.is_string(cells.type) and (
            i == 0 or matches(cells[:HEAD_ROWS], r".*[^\d\s.,+-]{2}.*").any()
        ):
            distinct = pc.unique(cells)
            is_named |= np.asarray(pc.is_in(cells, distinct.filter(matches(distinct, _SUMMARY))))
    return is_named


def _are_totals(columns: Mapping[str, np.ndarray], is_named: np.ndarray, above: Above) -> bool:
    """Whether the numbers bear out half of the named rows. The rest may sum up too few rows to tell."""
    named, others = np.flatnonzero(is_named).tolist(), np.flatnonzero(~is_named)

    def is_total(row: int, before: int) -> bool:
        if (
            _share_summed(
                columns, row, np.arange(before + 1, row), above if before < 0 else Above(), is_named=True
            )
            >= 0.5
        ):
            return True
        return not others[0] < row < others[-1] and (
            all(np.isnan(values[row]) for values in columns.values())  # formulas that were never computed
            or _share_summed(columns, row, others, above, is_named=True) > 0
            or _share_summed(columns, row, others, above, is_named=True, means=True) > 0.5
        )

    step = 1 + len(named) // _MOST_CHECKED_ROWS
    return bool(np.mean(list(map(is_total, named[::step], [-1, *named][::step]))) >= 0.5)


def _columns(table: Table) -> dict[str, np.ndarray]:
    return {name: values for name, data in table.columns.items() if (values := _numbers(data)) is not None}


def _totals(table: Table, above: Above) -> np.ndarray:
    is_total = np.zeros(table.cells.num_rows, bool)
    if (last := len(is_total) - 1) < _FEWEST_TERMS:
        return is_total
    is_named = _named_rows(table)
    has_names = 0 < is_named.sum() <= len(is_named) / _FEWEST_TERMS
    if not (has_names or _ends_large(table)):
        return is_total
    columns = _columns(table)
    if has_names and columns and (above.has_named_totals or _are_totals(columns, is_named, above)):
        above.has_named_totals = True
        return is_named
    if not above.has_rows_below:
        is_total[last] = _share_summed(columns, last, np.arange(last), above, is_named=False) >= 0.5
    return is_total


def totals(table: Table, above: Above | None = None) -> np.ndarray:
    """A mask of the rows that sum up others. The numbers must show it, as `Total` may be a brand.

    If the table is one block of several, `above` has the earlier ones, and this one is added to it.
    """
    table = table.renamed([name or f"(column {i})" for i, name in enumerate(table.names)])
    table, above = table.select(table.names[:_MOST_COLUMNS]), above or Above()
    is_total = _totals(table, above)
    if above.has_rows_below and len(is_total):
        above.add(_columns(table), ~is_total)
    return is_total
