"""Labels that are durations or dates. They are learnt as seconds, and answered as they were given."""

import dataclasses

import numpy as np
import pandas as pd

from hgnn_jax.core.io.serialization import saved_as

_DURATIONS, _DATES = ("timedelta", "timedelta64"), ("date", "datetime", "datetime64", "period")
_LONGEST = 9e9  # seconds that nanoseconds can count


@saved_as("time_unit")
@dataclasses.dataclass(frozen=True)
class TimeUnit:
    are_dates: bool
    zone: str | None = None

    @classmethod
    def of(cls, y: np.ndarray) -> "TimeUnit | None":
        """The unit of these labels, or None if they are neither durations nor dates."""
        if y.dtype.kind not in "mMO":
            return None
        if (found := pd.api.types.infer_dtype(known := y[pd.notna(y)])) in _DURATIONS:
            return cls(are_dates=False)
        if found not in _DATES:
            return None
        zone = getattr(known[0], "tzinfo", None) if len(known) else None
        return cls(True, zone and (getattr(zone, "key", None) or getattr(zone, "zone", None) or str(zone)))

    @property
    def name(self) -> str:
        return "seconds since 1970" if self.are_dates else "seconds"

    def seconds(self, y: np.ndarray) -> np.ndarray:
        series = pd.Series(y)
        if self.are_dates:
            series = series.dt.start_time if isinstance(series.dtype, pd.PeriodDtype) else series
            series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
        return pd.to_timedelta(series).dt.total_seconds().to_numpy(float)

    def times(self, seconds: np.ndarray) -> np.ndarray:
        """The durations or dates. Dates with a zone are pandas' timestamps, as NumPy has none."""
        if not self.are_dates:
            return np.round(seconds.clip(-_LONGEST, _LONGEST) * 1e9).astype("timedelta64[ns]")
        moments = np.round(seconds * 1e6).astype("datetime64[us]")
        if self.zone is None:
            return moments
        return pd.DatetimeIndex(moments, tz="UTC").tz_convert(self.zone).to_numpy(object)
