"""What a numeric label can be, as far as its training values show."""

from typing import Self

import numpy as np

from hgnn_jax.core.parts import Part, static
from hgnn_jax.schema.time_labels import TimeUnit

_LEAST_SHARE, _FEWEST_ROWS = 0.01, 3  # on an extreme, for it to be the end of a scale
_ROUND_ENDS = ((1.0, 0.5), (100.0, 95.0))  # of shares and of percentages, and how near a label must come


class Limits(Part, saved_as="label_limits"):
    """The ends of a label's scale, or None where it has none.

    An end is firm if labels pile up on it, as counts do on 0 and ratings on 5. Otherwise it is a round
    number that no label passed, maybe by chance, and it gives way to a prediction that passes it. In later
    rows so does every end but 0, as a trend may have only paused there.
    """

    low: float | None = static()
    high: float | None = static()
    are_firm: tuple[bool, bool] = static()

    @classmethod
    def of(cls, values: np.ndarray, unit: TimeUnit | None = None) -> Self:
        if unit is not None and unit.are_dates:
            return cls(None, None, (False, False))
        least, most = float(values.min()), float(values.max())
        enough = max(_FEWEST_ROWS, _LEAST_SHARE * len(values))
        firm_low, firm_high = (bool((values == end).sum() >= enough) for end in (least, most))
        round_high = next((end for end, near in _ROUND_ENDS if least >= 0 and near < most <= end), None)
        low = least if firm_low else 0.0 if least >= 0 else None
        return cls(low, most if firm_high else round_high, (firm_low, firm_high))

    def clipped(self, bounds: np.ndarray, predictions: np.ndarray, is_later: np.ndarray) -> np.ndarray:
        """The `bounds` `[rows, 2]` around these predictions, within the limits."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        firm_low, firm_high = self.are_firm[0] & (~is_later | (low == 0)), self.are_firm[1] & ~is_later
        return bounds.clip(
            np.where(firm_low | (predictions >= low), low, -np.inf)[:, None],
            np.where(firm_high | (predictions <= high), high, np.inf)[:, None],
        )
