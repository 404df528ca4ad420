"""The rows of a file that are no data: blank ones, repeated headers, totals and subtotals."""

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


def _share_summed(
    columns: list[np.ndarray], row: int, terms: np.ndarray, is_named: bool, means: bool = False
) -> float:
    """The share of the row's numbers that are sums of the `terms`, or with `means` either."""
    hits = []
    for values in (values for values in columns if np.isfinite(values[row])):
        own = values[terms][np.isfinite(values[terms])]
        if np.count_nonzero(own) < (_FEWEST_TERMS if is_named else _FEWEST_UNNAMED_TERMS):
            hits.append(False)
            continue
        is_sum = abs(values[row] - own.sum()) <= _ROUNDING * abs(values[row])
        is_mean = means and abs(values[row] - own.mean()) < 10 * _ROUNDING * own.std()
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


def _are_totals(columns: list[np.ndarray], is_named: np.ndarray) -> bool:
    """Whether the numbers bear out half of the named rows. The rest may sum up too few rows to tell."""
    named, others = np.flatnonzero(is_named).tolist(), np.flatnonzero(~is_named)

    def is_total(row: int, before: int) -> bool:
        if _share_summed(columns, row, np.arange(before + 1, row), is_named=True) >= 0.5:
            return True
        return not others[0] < row < others[-1] and (
            all(np.isnan(values[row]) for values in columns)  # formulas that were never computed
            or _share_summed(columns, row, others, is_named=True) > 0
            or _share_summed(columns, row, others, is_named=True, means=True) > 0.5
        )

    step = 1 + len(named) // _MOST_CHECKED_ROWS
    return bool(np.mean(list(map(is_total, named[::step], [-1, *named][::step]))) >= 0.5)


def totals(table: Table) -> np.ndarray:
    """A mask of the rows that sum up others. The numbers must show it, as `Total` may be a brand."""
    table, is_total = table.select(table.names[:_MOST_COLUMNS]), np.zeros(table.cells.num_rows, bool)
    if (last := len(is_total) - 1) < _FEWEST_TERMS:
        return is_total
    is_named = _named_rows(table)
    has_names = 0 < is_named.sum() <= len(is_named) / _FEWEST_TERMS
    if not (has_names or _ends_large(table)):
        return is_total
    columns = [values for data in table.columns.values() if (values := _numbers(data)) is not None]
    if has_names and columns and _are_totals(columns, is_named):
        return is_named
    is_total[last] = _share_summed(columns, last, np.arange(last), is_named=False) >= 0.5
    return is_total
