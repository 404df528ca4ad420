"""Loss curves, small enough to keep with a result."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Curve: TypeAlias = tuple[Sequence[float] | Sequence[str], Sequence[float]]  # x and y


def thinned(values: np.ndarray, points: int = 100) -> Curve:
    """The steps and the means of a curve, small enough to keep with a result."""
    blocks = np.array_split(np.arange(len(values)), min(points, len(values)))
    return [int(block[-1]) + 1 for block in blocks], [float(values[block].mean()) for block in blocks]
