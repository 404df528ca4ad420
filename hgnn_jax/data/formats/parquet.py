"""Parquet."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.arrow import from_frame
from hgnn_jax.schema.table import Table

_CELL_BYTES = 8  # about as many as a cell takes in text


def is_parquet(file: File) -> bool:
    return file.magic.startswith(b"PAR1") or file.suffix == ".parquet"


def _damaged(file: File) -> InputError:
    return InputError(f"{file.path} is a truncated or damaged Parquet file")


def read_parquet(file: File) -> Table:
    try:
        opened = pyarrow.parquet.ParquetFile(file.path)
        check_dense_size(opened.metadata.num_rows, opened.metadata.num_columns, file.path)
        cells = opened.read()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(file) from error
    return Table(from_frame(cells), str(file.path))


def parquet_blocks(file: File) -> Iterator[Table]:
    assert file.block_bytes is not None
    try:
        # Without a buffer, a whole group of rows is read at once, and that may be the whole file.
        opened, first = pyarrow.parquet.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False), 0
        rows = 1 + file.block_bytes // (_CELL_BYTES * max(opened.metadata.num_columns, 1))
        if opened.metadata.num_rows <= rows:
            yield read_parquet(file)
            return
        for batch in opened.iter_batches(rows):
            cells = from_frame(pa.table(batch), range(first, first + len(batch)))
            yield Table(cells, str(file.path), file.row_locator(first))
            first += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(file) from error
