"""A table of any length, a part at a time, with the result that reading it whole would give.

A first pass finds the rows that are no data, and takes a sample of the others. The second reads each block
together with that sample, so that what some rows prove, such as the order of day and month, holds for all.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.buckets import local_path
from hgnn_jax.core.notes import silenced
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.records import json_blocks
from hgnn_jax.data.formats.registry import format_of
from hgnn_jax.data.layout.shards import with_partitions
from hgnn_jax.data.layout.totals import Above
from hgnn_jax.data.options import Options
from hgnn_jax.data.paths import shards_of
from hgnn_jax.data.reading import finished, read
from hgnn_jax.data.tables import as_described, data_rows, from_table, kept_cells
from hgnn_jax.schema.roles import assign_roles
from hgnn_jax.schema.table import Table, concatenated

BLOCK_BYTES = 2_000_000
_SAMPLE_ROWS, _SAMPLED_BLOCKS = 50, 40  # of each block; and twice as many blocks are thinned to so many


def _files(path: Path, options: Options) -> list[File]:
    """The files of one table that can be read in blocks; or none."""
    paths = shards_of(path) if path.is_dir() else [path] * path.is_file()
    with silenced():
        has_blocks = all(format_of(File(each, options, BLOCK_BYTES)).blocks for each in paths)
    return [File(each, options, BLOCK_BYTES) for each in paths] if has_blocks else []


def _blocks_of_each(root: Path, files: Sequence[File]) -> Iterator[Table]:
    """The files' blocks that have rows. Only records may differ in their columns, and only within a file."""
    first: Table | None = None
    for file in map(dataclasses.replace, files):  # a copy, which keeps its text no longer than needed
        blocks = format_of(file).blocks
        assert blocks is not None
        for table in filter(lambda table: table.cells.num_rows, blocks(file)):
            if file.path != root:
                table = with_partitions(table, file.path.parent.relative_to(root).parts)
            first = first or table
            if blocks is not json_blocks and (odd := sorted(set(table.names) ^ set(first.names))):
                raise InputError(f"{first.origin} and {table.origin} differ in their columns: {listing(odd)}")
            yield as_described(table, file.options)


def _blocks(root: Path, files: Sequence[File]) -> Iterator[Table]:
    """The files' blocks, with those of small files joined."""
    waiting: list[Table] = []
    for table in _blocks_of_each(root, files):
        is_full = sum(each.cells.nbytes for each in waiting) > BLOCK_BYTES // 2
        if waiting and (is_full or table.origin == waiting[-1].origin or table.names != waiting[0].names):
            yield concatenated(waiting, str(root)) if waiting[1:] else waiting[0]
            waiting = []
        waiting.append(table)
    if waiting:
        yield concatenated(waiting, str(root)) if waiting[1:] else waiting[0]


def _sample(table: Table, is_data: np.ndarray) -> Table:
    """A few rows of data, which keep nothing else of the table alive."""
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_data))[:_SAMPLE_ROWS])
    places = list(map(table.place, rows))
    return dataclasses.replace(
        table, cells=table.cells.take(rows), locate=places.__getitem__, decimal_elsewhere=table.decimal_mark
    )


def _with_columns(table: Table, types: dict[str, pa.DataType]) -> Table:
    """The table with all these columns. One that it lacks, or has nothing in, is gaps of that type."""
    rows, own = table.cells.num_rows, dict(zip(table.names, table.cells.columns, strict=True))
    columns = [
        own[name] if name in own and own[name].null_count < rows else pa.nulls(rows, kind)
        for name, kind in types.items()
    ]
    return dataclasses.replace(table, cells=pa.table(columns, list(types)))


class _Survey(NamedTuple):
    sizes: list[int]  # of the blocks
    skipped: list[np.ndarray]  # in each, the rows that are no data
    types: dict[str, pa.DataType]
    samples: list[Table]

    @classmethod
    def of(cls, blocks: Iterator[Table], options: Options) -> "_Survey":
        found, above, stride = cls([], [], {}, []), Above(), 1
        for i, (table, below) in enumerate(itertools.pairwise(itertools.chain(blocks, [None]))):
            assert table is not None
            has_tasks = assign_roles(table.names, options, table.origin).task is not None
            above.has_rows_below = below is not None
            is_data = data_rows(table, options.keeps_blank_rows and not has_tasks, above)
            found.sizes.append(len(is_data))
            found.skipped.append(np.flatnonzero(~is_data))
            for name, cells in zip(table.names, table.cells.columns, strict=True):
                if name not in found.types or cells.null_count < len(cells):
                    found.types[name] = cells.type
            if i % stride == 0 and is_data.any():
                found.samples.append(_sample(table, is_data))
            if len(found.samples) == 2 * _SAMPLED_BLOCKS:
                found.samples[:], stride = found.samples[::2], 2 * stride
        return found


def _in_parts(blocks: Callable[[], Iterator[Table]], options: Options, origin: str) -> Iterator[Dataset]:
    sizes, skipped, types, samples = _Survey.of(blocks(), options)
    if not samples:
        raise InputError(f"{origin} has no rows of data")
    sample = concatenated([_with_columns(each, types) for each in samples], origin)
    is_filled = [size > len(own) for size, own in zip(sizes, skipped, strict=True)]
    last, waiting = (
        int(np.flatnonzero(is_filled)[-1]),
        0,
    )  # blocks without data join the next part, or the last
    for i, table in enumerate(itertools.islice(blocks(), last + 1)):
        if not is_filled[i]:
            waiting += sizes[i]
            continue
        table = _with_columns(table, types).take(np.delete(np.arange(sizes[i]), skipped[i]))
        joined, rows = concatenated([table, sample], origin), np.arange(table.cells.num_rows)
        data = from_table(joined, options, np.ones(joined.cells.num_rows, bool))
        after = sizes[i] + np.arange(sum(sizes[i + 1 :]) if i == last else 0)
        yield dataclasses.replace(
            finished(data, options).take(rows),
            skipped=tuple((waiting + np.concatenate([np.arange(-waiting, 0), skipped[i], after])).tolist()),
            kept=kept_cells(table.renamed(data.schema.names), options),
        )
        waiting = 0


def read_in_parts(name: str, options: Options) -> Iterator[Dataset]:
    """What `read` gives, in order: in parts for long text and Parquet tables, and else whole.

    The options' earlier schema or width must say how to read the features.
    """
    path = local_path(name)
    try:
        files = _files(path, options)
        with silenced():
            is_long = len(list(itertools.islice(_blocks(path, files), 2))) > 1
    except OSError:  # which `read` will put into words
        is_long = False
    if not is_long:
        yield read(name, options)
        return
    for data in _in_parts(lambda: _blocks(path, files), options, str(path)):
        yield dataclasses.replace(data, inputs=tuple(file.path for file in files))
