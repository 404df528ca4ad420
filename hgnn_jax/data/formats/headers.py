"""Where a table starts in a file or a sheet: the titles above it, and whether it has a header."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.dataset import Options
from hgnn_jax.schema.cells import MISSING, is_word

HEAD_ROWS = 200  # that are looked at
Row = tuple[int, list[str]]  # its line's number, and its cells


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    sparse = filled == 1 < width or filled < width / 2
    return is_word(cells[0]) and (sparse or len(cells) < width - 1 or cells[0].startswith("# "))


def _has_header(head: list[list[str]], options: Options, path: Path) -> bool:
    first, body = head[0], head[1:]
    if options.header is not None:
        return options.header
    known = {name.casefold() for name in (*options.not_features, *options.layout) if is_word(name)}
    if known & {cell.casefold() for cell in first} or first == [str(i) for i in range(max(len(first), 3))]:
        return True
    columns = [[c for c in column if c.lower() not in MISSING] for column in zip(*body, strict=False)]
    tops = [(top, column) for top, column in zip(first, columns, strict=False) if column and is_word(top)]
    if not body and not options.layout:
        return any(map(is_word, first))
    if any(np.mean([not is_word(cell) for cell in column]) >= 0.5 for _, column in tops):
        return True
    repeating = [(top, column) for top, column in tops if len(set(column)) < len(column) / 5]
    if repeating and not any(top in column for top, column in repeating) and not options.layout:
        if {"label", "class", "target"} & {top.casefold() for top, _ in repeating}:
            return True
        raise InputError(f"{path}: cannot tell whether the first row is a header; add --header yes or no")
    return False


def find_header(
    rows: Iterable[Row], width: int, options: Options, path: Path
) -> tuple[list[str] | None, int]:
    """From the rows that are not blank: any header, and the last line above the data."""
    if not (head := list(itertools.islice(rows, HEAD_ROWS))):
        raise InputError(f"{path} has no rows of data")
    used = max((i + 1 for _, cells in head for i, cell in enumerate(cells[:width]) if cell), default=0)
    skip = 0
    while len(head) > 1 and _is_title(head[0][1], used):
        (skip, _), *head = head
        log.info("%s: skipped line %d as a title", path, skip)
    if not _has_header([cells for _, cells in head], options, path):
        return None, skip
    skip, header = head[0]
    if len(header) == width - 1:  # rows end in a delimiter, or start with a name, as R writes them
        header = [*header, ""] if used < width else ["", *header]
    if len(header) < width or any(header[width:]):
        raise InputError(f"{path}: the header has {len(header)} names but the rows have {width} cells")
    return header[:width], skip
