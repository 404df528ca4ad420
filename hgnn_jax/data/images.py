"""Single images: their digests, and decoding them into the backbones' input."""

import functools
import hashlib
import importlib.util
import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hgnn_jax.core.defaults import IMAGE_SIZE
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import MAX_PIXELS

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
HEIC_ADVICE = "HEIC photos need the extra `heic`, which is: pip install pillow-heif"
_HAS_HEIC = importlib.util.find_spec("pillow_heif") is not None
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"),
    *(HEIC_SUFFIXES if _HAS_HEIC else ()),
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_DEPTHS = (8, 10, 12, 14, 16)  # in bits
_MAX_ASPECT = 100


@functools.cache
def workers() -> ThreadPoolExecutor:
    """Threads for decoding; Pillow releases the interpreter lock while it works."""
    return ThreadPoolExecutor(min(32, os.cpu_count() or 1))


@functools.lru_cache(maxsize=1 << 20)
def _digest(path: str, *identity: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def content_digests(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    found = []
    for path in map(os.path.abspath, paths):
        try:
            status = os.stat(path)
            found.append(_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
    return found


def _opened(path: str | os.PathLike[str]) -> Image.Image:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        if not _HAS_HEIC:
            raise
    from pillow_heif import HeifImageFile  # not its opener, which would register itself with Pillow

    return HeifImageFile(path)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion would clip at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        if image.mode == "F":
            top = 1 if values.max() <= 1 else max(255, values.max())
        else:  # sensors fill 10 to 14 of the bits, and scanners write numbers below zero
            values = values - min(values.min(), 0)
            top = next((2**bits - 1 for bits in _DEPTHS if values.max() < 2**bits), values.max())
        image = Image.fromarray(np.clip(np.round(values * (255 / top)), 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """The image in RGB, upright, with any transparency laid over white."""
    too_large = f"{path} exceeds the limit of {MAX_PIXELS:,} pixels and {_MAX_ASPECT}:1 sides; scale it down"
    try:
        with _opened(path) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > _MAX_ASPECT * min(image.size):
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a readable image (empty, cut off or damaged); fix or remove it"
        ) from error


def thumbnail(path: str | os.PathLike[str], side: int = 160) -> bytes:
    """The whole picture within a white square, in JPEG."""
    ImageOps.pad(open_image(path), (side, side), color="white").save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return jpeg.getvalue()


class Framing(NamedTuple):
    """How a picture is scaled and cropped. The defaults are ImageNet's usual 256 pixels for 224."""

    share: Fraction = Fraction(224, 256)  # of the shorter side, that the crop takes
    resampling: Image.Resampling = Image.Resampling.BICUBIC
    rounds_down: bool = False  # where the crop cannot be exactly central; or else to the even pixel

    def shorter_side(self, size: int) -> int:
        return int(size / self.share)


STANDARD = Framing()


def decode(
    path: str | os.PathLike[str],
    size: int = IMAGE_SIZE,
    chance: np.ndarray | None = None,
    framing: Framing = STANDARD,
) -> np.ndarray:
    """`[size, size, 3]` bytes: scaled, then cropped.

    The crop is central, unless `chance` gives three numbers in [0, 1) for its place and a flip.
    """
    image, short = open_image(path), framing.shorter_side(size)
    width, height = (side * short // min(image.size) for side in image.size)
    image = image.resize((width, height), framing.resampling)
    left, top = ((int if framing.rounds_down else round)((side - size) / 2) for side in (width, height))
    if chance is not None:
        left, top = int(chance[0] * (width - size + 1)), int(chance[1] * (height - size + 1))
    pixels = np.asarray(image.crop((left, top, left + size, top + size)))
    return pixels[:, ::-1] if chance is not None and chance[2] < 0.5 else pixels
