"""One scale for a data set's images of 16 or 32 bits, which a backbone takes as 8."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image

# The values that become black and white, for images of whole numbers ("I") and of floats ("F").
Levels: TypeAlias = Mapping[str, Sequence[float]]

_DEPTHS = (8, 10, 12, 14, 16)  # in bits: sensors fill 10 to 14 of them
_STRAY_SHARE = 0.001  # of an image's pixels, at each end, that may be hot or dead


def kind_of(image: Image.Image) -> str | None:
    """The image's key in `Levels`, or None if it has 8 bits."""
    return image.mode[0] if image.mode[0] in "IF" else None


def usual_range(image: Image.Image) -> tuple[float, float]:
    """The image's least and greatest value, but for a few stray pixels."""
    values = np.asarray(image).ravel()
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 0.0
    strays = min(1 + int(_STRAY_SHARE * len(values)), (len(values) - 1) // 2)
    low, high = np.partition(values, [strays, -1 - strays])[[strays, -1 - strays]]
    return float(low), float(high)


def _full_span(span: float) -> float:
    """The span of the fewest bits that hold this one."""
    return next((2**bits - 1 for bits in _DEPTHS if span < 2**bits), span)


def levels_for(kind: str, ranges: Iterable[tuple[float, float]]) -> list[float]:
    """Black and white for images with these ranges. They are rounded, so that like sets get the same."""
    lows, highs = zip(*ranges, strict=True)
    low, high = min(lows), max(highs)
    # Scanners write numbers below zero, and thermal cameras far above it.
    black = 0.0 if 0 <= low <= high / 2 else low
    span = high - black
    if kind == "F":
        return [black, black + float(2 ** np.ceil(np.log2(span or 1)))]
    return [black, black + _full_span(span)]


def _own_levels(kind: str, values: np.ndarray) -> tuple[float, float]:
    """Black and white as models up to format 6 have them: from each image alone."""
    if kind == "F":
        return 0, 1 if values.max() <= 1 else max(255, values.max())
    black = min(values.min(), 0)
    return black, black + _full_span(values.max() - black)


def in_eight_bits(image: Image.Image, levels: Levels | None) -> Image.Image:
    """The image with 8 bits a value. Pillow's own conversion would clip at 255."""
    if (kind := kind_of(image)) is None:
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    black, white = levels[kind] if levels and kind in levels else _own_levels(kind, values)
    scaled = (values.clip(black, white) - np.float32(black)) * np.float32(255 / (white - black))
    return Image.fromarray(np.round(scaled).astype(np.uint8))
