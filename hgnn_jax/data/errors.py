"""The error for anything a user can put right, and the limits past which input is refused."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

MAX_PIXELS = 120_000_000
MAX_CLASSES = 2_000
MAX_TASKS = 2_000
MAX_CELLS = 1_000_000_000  # rows times columns, once dense: 4 GB of float32


class InputError(ValueError):
    """Bad data or settings. The message names the cause and is fit to show without a traceback."""


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Quotes the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 20)}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Accepts None, which stands for a default."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


def check_weight(name: str, value: Any, below: float = float("inf")) -> None:
    """Accepts None, which stands for a default."""
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < below):
        raise InputError(f"{name} must be a number from 0 up to {below}, not {value!r}")


def check_dense_size(rows: int, columns: int, where: object) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{where}: {rows:,} rows of {columns:,} columns exceed the limit of {MAX_CELLS:,} cells; "
            "use fewer rows or reduce the columns first"
        )
