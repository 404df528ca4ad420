"""Parquet."""

import pyarrow as pa
import pyarrow.parquet

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.arrow import from_frame
from hgnn_jax.schema.table import Table


def is_parquet(file: File) -> bool:
    return file.magic.startswith(b"PAR1") or file.suffix == ".parquet"


def read_parquet(file: File) -> Table:
    try:
        opened = pyarrow.parquet.ParquetFile(file.path)
        check_dense_size(opened.metadata.num_rows, opened.metadata.num_columns, file.path)
        cells = opened.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.path} is a truncated or damaged Parquet file") from error
    return Table(from_frame(cells), str(file.path))
