"""A folder that is one table, in partitions or in shards, as Spark, Dask, Arrow and the like write it."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.data.image_folders import is_hidden
from hgnn_jax.schema.cells import natural_sort_key
from hgnn_jax.schema.table import Table, concatenated

_SHARD = re.compile(
    r"(part[-.]([rm]-)?|(chunk|shard)[-_.]?)\d+.*|\d{6}_\d+|[0-9a-f]{32}(-\d+)?\.parquet"
    r"|(?P<split>.*?)-?\d+-of-\d+.*"
)
_MARKERS = {"_SUCCESS", "_metadata", "_common_metadata"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _visible(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not (is_hidden(path.name) or path.name.startswith("_"))]


def _files(folder: Path, is_table: Callable[[Path], bool]) -> list[Path]:
    entries = _visible(folder)
    partitions = (path for path in entries if path.is_dir() and "=" in path.name)
    own = [path for path in entries if path.is_file() and is_table(path) and path.stat().st_size]
    return own + [file for partition in partitions for file in _files(partition, is_table)]


def find_shards(root: Path, is_table: Callable[[Path], bool]) -> list[Path]:
    """The folder's files if they are parts of one table, and else none."""
    if (root / "_delta_log").is_dir():
        raise InputError(f"{root} is a Delta table, whose files hold deleted rows too; save it as Parquet")
    files = sorted(_files(root, is_table), key=lambda file: natural_sort_key(file.as_posix()))
    files = [file for file in files if file.suffix == ".parquet"] or files  # notes may lie beside them
    shards = [_SHARD.fullmatch(file.name) for file in files]
    are_shards = all(shards) and len({shard["split"] for shard in shards if shard}) == 1
    is_marked = root.suffix == ".parquet" or any((root / marker).exists() for marker in _MARKERS)
    return files if are_shards or is_marked or any(file.parent != root for file in files) else []


def with_partitions(table: Table, folders: tuple[str, ...]) -> Table:
    cells = table.cells
    for name, _, value in (map(unquote, folder.partition("=")) for folder in folders):
        if name not in cells.column_names:
            is_number = not table.is_text and re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", value)
            scalar = pa.scalar(None if value == _NO_VALUE else value, pa.string())
            cells = cells.append_column(name, pa.repeat(int(value) if is_number else scalar, len(cells)))
    return dataclasses.replace(table, cells=cells)


def read_shards(root: Path, files: list[Path], read: Callable[[Path], Table]) -> Table:
    """The files as one table. A folder such as `site=north` gives its rows that cell."""
    tables = [with_partitions(read(file), file.parent.relative_to(root).parts) for file in files]
    tables = [table for table in tables if table.cells.num_rows] or tables[:1]
    for table in tables:
        if odd := sorted(set(table.names) ^ set(tables[0].names)):
            raise InputError(f"{tables[0].origin} and {table.origin} differ in their columns: {listing(odd)}")
    log.info("%s: reading its %d files as one table", root, len(files))
    return concatenated(tables, str(root))
