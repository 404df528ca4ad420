"""The record of how a column is read. It is settled in training, and saved with the model."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from hgnn_jax.core.choices import DateOrder

ColumnKind: TypeAlias = Literal["number", "date", "category", "mixed", "text", "identifier", "empty"]

MOST = 0.8  # of a column's cells: if so many are numbers or dates, so is the column
FEW = 12  # distinct values: no more than these do as well as categories, whatever they look like


class Meaning(NamedTuple):
    """`mixed` is numbers among words, or codes that are numbers: such a column is used in both ways."""

    kind: ColumnKind
    decimal: str | None = None  # the mark, if training showed one
    units: tuple[str, ...] = ()  # what stood beside the numbers; "" for nothing
    largest: float | None = (
        None  # of the numbers' sizes, which tells what `1,234` or `12%` is in another file
    )
    has_limits: bool = False  # such as `<5`
    order: DateOrder | None = None  # of dates such as 01/02/2024
    is_guess: bool = False  # nothing proved that order
    words: tuple[str, ...] = ()  # those that are gaps elsewhere and categories here, such as `none`


def in_use(meanings: Mapping[str, Meaning]) -> list[str]:
    """The columns that a model learns from."""
    return [name for name, meaning in meanings.items() if meaning.kind not in ("identifier", "empty")]
