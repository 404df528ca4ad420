"""The rows of a file that are no data: blank ones, repeated headers, totals and subtotals."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.schema.cells import is_word, matches
from hgnn_jax.schema.table import HEAD_ROWS, ColumnData, Table

_SUM = r"(grand |sub-? ?)?totals?|sum|summe|gesamt\pL*|zwischensumme|totale?|totaal|suma|soma|итого|всего"
_SUMMARY = (
    rf"(?i)(.*\PL)?({_SUM}|average|mean|avg|mittelwert|moyenne|promedio)(\PL.*)?|.*(合计|合計|总计|小计|小計)"
)
_MOST_COLUMNS = 50  # that are looked at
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


def _outweighs_the_head(table: Table, row: int) -> bool:
    """Whether some number of this row is far larger than those of the first rows, as a sum would be."""
    rows = np.arange(min(table.cells.num_rows, HEAD_ROWS))
    sample = table.take(np.append(row, rows[rows != row]))
    columns = (values for data in sample.columns.values() if (values := _numbers(data)) is not None)
    return any(abs(own[0]) > 2 * np.fmax.reduce(np.abs(own[1:]), initial=0) for own in columns)


def _named_rows(table: Table) -> np.ndarray:
    """A mask of the rows with a word such as `Total`, in the first column or in one of text."""
    is_named = np.zeros(table.cells.num_rows, bool)
    for i, cells in enumerate(table.cells.columns):
        if pa.types.is_string(cells.type) and (i == 0 or matches(cells[:HEAD_ROWS], r".*\pL\pL.*").any()):
            distinct = pc.unique(cells)
            is_named |= np.asarray(pc.is_in(cells, distinct.filter(matches(distinct, _SUMMARY))))
    return is_named


def totals(table: Table) -> np.ndarray:
    """A mask of the rows that sum up others. The numbers must show it, as `Total` may be a brand."""
    table = table.select(table.names[:_MOST_COLUMNS])
    is_total, is_named = np.zeros(table.cells.num_rows, bool), _named_rows(table)
    if len(is_total) <= _FEWEST_TERMS:
        return is_total
    ends = [row for row in (len(is_total) - 1, 0) if not is_named[row] and _outweighs_the_head(table, row)]
    if not (ends or 0 < is_named.sum() <= len(is_named) / _FEWEST_TERMS):
        return is_total
    columns = [values for data in table.columns.values() if (values := _numbers(data)) is not None]
    named, others = np.flatnonzero(is_named).tolist(), np.flatnonzero(~is_named)
    # One among the first or last rows may sum up all the others; any may sum up those since the one before.
    for row, before in zip(named, [-1, *named], strict=False):
        is_at_an_end = not others[0] < row < others[-1]
        is_total[row] = is_at_an_end and (
            _share_summed(columns, row, others, True) > 0
            or _share_summed(columns, row, others, True, means=True) > 0.5
        )
        is_total[row] |= _share_summed(columns, row, np.arange(before + 1, row), True) >= 0.5
    if len(named) and is_total[named].mean() >= 0.5:  # the rest sum up too few rows to tell
        return is_named
    is_total[:] = False
    for row in ends:
        is_total[row] = (
            _share_summed(columns, row, np.flatnonzero(np.arange(len(is_total)) != row), False) >= 0.5
        )
    return is_total
