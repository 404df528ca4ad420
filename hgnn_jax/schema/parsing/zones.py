"""Time zones. A column keeps the clock that it had in training, and later moments are put on that clock."""

import re
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from hgnn_jax.schema.cells import Cells

# Those of RFC 2822, and others that stand for one offset only.
_HOURS = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6}
_HOURS |= {"pst": -8, "pdt": -7, "bst": 1, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_HOURS |= {"msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_SAMPLE = 200


def _hours(zone: str) -> float:
    if found := re.search(r"([-+])(\d\d):?(\d*)", zone):
        return float(f"{found[1]}1") * (int(found[2]) + int(found[3] or 0) / 60)
    return _HOURS.get(zone, np.nan)


def offsets_of(zones: Cells) -> np.ndarray:
    """The seconds by which each zone, such as `+02:00` or `cet`, is ahead of UTC; or NaN."""
    codes, distinct = pd.factorize(zones.to_pandas())
    return 3600 * np.array([*map(_hours, distinct), np.nan])[codes]


def _offsets_in(zone: str, utc: np.ndarray) -> np.ndarray:
    moments = pd.to_datetime(np.floor(utc), unit="s")
    return (
        (moments.tz_localize("UTC").tz_convert(zone).tz_localize(None) - moments).total_seconds().to_numpy()
    )


def find_zone(local: np.ndarray, offsets: np.ndarray) -> str | None:
    """A zone that has these offsets at these local times; or else the commonest offset, as in `+02:00`."""
    if not (known := ~np.isnan(local + offsets)).any():
        return None
    utc, offsets = (local - offsets)[known], offsets[known]
    distinct, counts = np.unique(offsets, return_counts=True)
    if len(distinct) == 2:  # summer and winter
        for zone in sorted(zoneinfo.available_timezones()):
            steps = 1 + len(utc) // _SAMPLE, 1  # a sample rules out most of them
            if all(np.array_equal(_offsets_in(zone, utc[::step]), offsets[::step]) for step in steps):
                return zone
    minutes = int(distinct[counts.argmax()] // 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def on_clock(zone: str, local: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The local times, in seconds, on the clock of `zone`. Those without an offset are on it already."""
    utc = local - offsets
    return np.where(np.isnan(utc), local, utc + _offsets_in(zone, utc))


def local_times(cells: pa.ChunkedArray, zone: str | None) -> np.ndarray:
    """Timestamps on the clock of `zone`, or without one on their own."""
    if zone and cells.type.tz:
        cells = cells.cast(pa.timestamp(cells.type.unit, zone))
    return cells.to_pandas().dt.tz_localize(None).to_numpy()
