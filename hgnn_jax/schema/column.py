"""What has been decided about one column."""

import dataclasses
from typing import Literal, TypeAlias

from hgnn_jax.core.choices import DateOrder
from hgnn_jax.core.io.serialization import saved_as

Role: TypeAlias = Literal["feature", "label", "task", "time", "subject", "weight", "ignored"]
# What training showed of a column's numbers, and a few later rows may not: all were whole, or durations, or
# counted from 1970, or were codes such as 1.1 and 1.10.
Form: TypeAlias = Literal["whole", "duration", "unix", "codes"]
TimePart: TypeAlias = tuple[str, int, int]  # a column's name, its first value, and the length of its cycle

MOST = 0.8  # of a column's cells: if so many are numbers or dates, so is the column
DECLARED = "you gave its type"
FEW = 12  # distinct values: no more than these do as well as categories, whatever they look like


@saved_as("column")
@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    role: Role = "feature"
    type: str = ""  # a key of `types.TYPES`; empty until it is decided
    read_as: str = ""  # in words
    why: str = ""
    label_index: int = 0  # among several labels, or several columns of the tasks
    missing: tuple[str, ...] = ()  # the user's own marks for a gap
    letters: str = ""  # those beyond ASCII that training had, which tell the code page of a later file
    form: Form | None = None
    # Numbers:
    decimal: str | None = None  # the mark, if training showed one
    units: tuple[str, ...] = ()  # what stood beside the numbers; "" for nothing
    largest: float | None = None  # absolute value, which tells what `1,234` or `12%` is in a later table
    finer: tuple[TimePart, ...] = ()  # of the time: the columns that divide it, as weeks do a year
    # Dates such as 01/02/2024:
    order: DateOrder | None = None
    order_is_guess: bool = False
    zone: str | None = None  # of the clock that all moments are put on; None leaves each on its own
    # Categories and text:
    words: tuple[str, ...] = ()  # those that usually mark a gap but are values here, such as `none`

    @property
    def is_used(self) -> bool:
        """Whether later tables must have it. Without a subject, a row is of a new one."""
        return self.role in ("feature", "time") and self.type not in ("id", "empty")

    @property
    def finer_names(self) -> list[str]:
        return [name for name, _, _ in self.finer]

    @property
    def is_declared(self) -> bool:
        return self.why == DECLARED
