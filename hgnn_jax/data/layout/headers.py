"""Where a table starts in a file or a sheet: the titles above it, and whether it has a header."""

import itertools
import re
from collections import Counter

import numpy as np
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.layout.totals import rows_like
from hgnn_jax.schema.cells import MISSING, is_placeholder, is_word
from hgnn_jax.schema.table import Table

Row = tuple[int, list[str]]  # its line's number, and its cells

_FEWEST_ROWS = 3  # below a row, to tell from them that it is a header


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    sparse = filled == 1 < width or filled < width / 2
    return is_word(cells[0]) and (sparse or len(cells) < width - 1 or cells[0].startswith("# "))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _has_header(head: list[list[str]], file: File) -> bool:
    first, body, options = head[0], head[1:], file.options
    if options.header is not None:
        return options.header
    named = (
        *options.label_columns,
        *options.task_columns(()),
        options.task,
        options.weight,
        *options.ignore,
        *options.earlier_names,
    )
    known = {name.casefold() for name in named if name and is_word(name)}
    if known & {cell.casefold() for cell in first} or first == [str(i) for i in range(max(len(first), 3))]:
        return True
    columns = [[c for c in column if c.lower() not in MISSING] for column in zip(*body, strict=False)]
    tops = [(top, column) for top, column in zip(first, columns, strict=False) if column and is_word(top)]
    if not body and not options.earlier_names:
        return any(map(is_word, first))
    if any(np.mean([not is_word(cell) for cell in column]) >= 0.5 for _, column in tops):
        return True
    if any(
        not _has_digit(top) and len(own) > _FEWEST_ROWS and all(map(_has_digit, own)) for top, own in tops
    ):
        return True  # above dates, durations or numbers with units
    repeating = [(top, column) for top, column in tops if len(set(column)) < len(column) / 5]
    if repeating and not any(top in column for top, column in repeating) and not options.earlier_names:
        if {"label", "class", "target"} & {top.casefold() for top, _ in repeating}:
            return True
        raise InputError(
            f"{file.path}: cannot tell whether the first row is a header; add --header yes or no"
        )
    return False


def _is_second_header(top: list[str], rows: list[list[str]]) -> bool:
    """Whether the first of the `rows` below a header has more names, or units, and no data."""
    if len(rows) <= _FEWEST_ROWS or any(len(cells) != len(top) for cells in rows):
        return False
    lower, columns = rows[0], list(zip(*rows[1:], strict=True))
    has_groups = any(name and name == after for name, after in itertools.pairwise(top))
    has_groups |= any(name and name == below for name, below in zip(top, lower, strict=True))
    names_over_numbers, below_text = 0, []
    for name, below, column in zip(top, lower, columns, strict=True):
        is_name = (
            re.match(r"[^\d<>≤≥+.,-]", below)
            and is_word(below)
            and not is_placeholder(pa.array([below]), symbols=False)[0]
        )
        filled = [cell for cell in column if cell.lower() not in MISSING]
        are_numbers = 2 * sum(map(is_word, filled)) < len(filled)
        below_text += [below] * (not are_numbers)
        if below in ("", "-", name) or (
            has_groups and re.fullmatch(r"(19|20)\d\d", below) and below not in column
        ):
            continue
        if below in column or not is_name:
            return False
        names_over_numbers += int(are_numbers)
    are_units = names_over_numbers > (0 if below_text and not any(below_text) else 1)
    return lower != top and (are_units or (has_groups and any(lower)))


def _joined(top: list[str], lower: list[str]) -> list[str]:
    """One name from two rows: the upper above a unit, the lower in a group, and both if that repeats."""
    if all(top) and len(set(top)) == len(top) and not set(top) & set(lower):
        return top
    groups = [next(filter(None, top[i::-1]), "") for i in range(len(top))]
    names = [
        name if re.fullmatch(r"-?|[(\[].*[)\]]", below) else below
        for name, below in zip(top, lower, strict=True)
    ]
    counts = Counter(names)
    return [
        f"{group} {name}" if name and group != name and (counts[name] > 1 or name.isdigit()) else name
        for group, name in zip(groups, names, strict=True)
    ]


def find_header(head: list[Row], width: int, file: File) -> tuple[list[str] | None, int]:
    """Any header among the first rows that are not blank, and the number of the last line above the data."""
    path = file.path
    if not head:
        raise InputError(f"{path} has no rows of data")
    used = max((i + 1 for _, cells in head for i, cell in enumerate(cells[:width]) if cell), default=0)
    titles = []
    while len(head) > 1 and _is_title(head[0][1], used):
        titles.append(head[0])
        head = head[1:]
    has_header = _has_header([cells for _, cells in head], file)
    if not has_header and file.options.earlier_names:  # then a full row is one with gaps, to be answered
        titles = list(itertools.takewhile(lambda title: len(title[1]) != width, titles))
    for number, _ in titles:
        log.info("%s: skipped line %d as a title", path, number)
    if not has_header:
        return None, titles[-1][0] if titles else 0
    skip, header = head[0]
    if len(header) == width - 1:  # rows end in a delimiter, or start with a name, as R writes them
        header = [*header, ""] if used < width else ["", *header]
    if len(header) < width or any(header[width:]):
        raise InputError(f"{path}: the header has {len(header)} names but the rows have {width} cells")
    if _is_second_header(header[:width], [cells[:width] for _, cells in head[1:]]):
        header, skip = _joined(header[:width], head[1][1][:width]), head[1][0]
        log.info("%s: the header has two rows, and gives the names %s", path, listing(header))
    return header[:width], skip


def named_table(header: list[str] | None, cells: pa.Table, numbers: np.ndarray, file: File) -> Table:
    """The `cells` below a header. `numbers` has each row's line."""
    columns, expected = cells.columns, len(file.options.earlier_names)
    while columns[1:] and not (header[len(columns) - 1] if header else len(columns) == expected):
        if not rows_like(columns[-1:], [""]).all():
            break
        columns.pop()  # a delimiter at the end of every line
    names = header[: len(columns)] if header else file.options.positional_names(len(columns), file.path)
    cells = pa.table(columns, [" ".join(name.split()) for name in names])
    return Table(cells, str(file.path), file.locator(numbers), is_text=True)
