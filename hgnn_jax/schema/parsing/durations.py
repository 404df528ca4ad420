"""Lengths of time in text, as pandas, Python, spreadsheets and ISO 8601 write them."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hgnn_jax.schema.cells import Cells, matches

_CLOCK = r"(?:(?P<days>-?\d+) days?,? \+?|(?P<minus>-))?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
_CLOCK += r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_ISO = r"P(\d+D)?T(\d+H)?(\d+M)?([\d.]+S)?"
_NO_TIME_OF_DAY = rf".*day.*|(-\d+|2[5-9]|[3-9]\d|\d{{3,}}):\d\d:.*|{_ISO}"


def seconds_in(cells: Cells) -> np.ndarray | None:
    """Each cell's seconds, if all can be durations."""
    if not len(cells) or not matches(cells[:1], f"{_CLOCK}|{_ISO}").all():
        return None
    if matches(cells, _ISO).all():
        return pd.to_timedelta(cells.to_pylist(), errors="coerce").total_seconds().to_numpy()
    if not matches(cells, _CLOCK).all():
        return None
    parts = pc.extract_regex(cells, f"^{_CLOCK}$")
    days, hours, minutes, seconds = (
        np.asarray(pc.cast(pc.utf8_lpad(pc.struct_field(parts, name), 1, "0"), "float64"))
        for name in ("days", "hours", "minutes", "seconds")
    )
    sign = np.where(matches(pc.struct_field(parts, "minus"), "-"), -1, 1)
    return sign * (86_400 * days + 3600 * hours + 60 * minutes + seconds)


def are_certain(cells: Cells) -> bool:
    """Whether some of these durations cannot be a time of day, as `02:30:00` can."""
    return bool(matches(cells, _NO_TIME_OF_DAY).any())
