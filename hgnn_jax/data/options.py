"""How a file is to be read."""

import dataclasses
from collections.abc import Mapping

from hgnn_jax.core.choices import DateOrder, Kind
from hgnn_jax.schema.roles import Roles


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Roles):
    """The columns' roles, and what the user has said about the file. None means that it is detected."""

    column_types: Mapping[str, str] | None = None
    missing: tuple[str, ...] = ()  # the user's own marks for a gap
    kind: Kind | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    width: int | None = None  # the number of feature columns that the earlier data had
    keep: tuple[str, ...] = ()  # the columns whose cells are wanted as they stand
    keeps_blank_rows: bool = False  # to be answered, if no column names the tasks
    resumes_older_run: bool = False  # one from before the schema, which must see its rows as it saw them
