"""The sizes past which input is refused. Each is far above the benchmarks, and guards time or memory."""

from hgnn_jax.core.errors import InputError

MAX_PIXELS = 120_000_000
MAX_CLASSES = 2_000
MAX_TASKS = 200_000
MAX_PAIRED_TASKS = 2_000  # for the methods that relate every task to every other; also of domains
MAX_CELLS = 1_000_000_000  # rows times columns, once dense: 4 GB of float32
MAX_SPARSE_COLUMNS = 100_000_000


def check_dense_size(rows: int, columns: int, where: object) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{where}: {rows:,} rows of {columns:,} columns exceed the limit of {MAX_CELLS:,} cells; "
            "use fewer rows or reduce the columns first"
        )
