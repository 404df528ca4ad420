"""Single images: their digests, and decoding them into the backbones' input."""

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hgnn_jax.core.defaults import IMAGE_SIZE
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import MAX_PIXELS
from hgnn_jax.data import grey_levels
from hgnn_jax.data.grey_levels import Levels

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
HEIC_ADVICE = "HEIC photos need the extra `heic`, which is: pip install pillow-heif"
_HAS_HEIC = importlib.util.find_spec("pillow_heif") is not None
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"),
    *(HEIC_SUFFIXES if _HAS_HEIC else ()),
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_EIGHT_BITS = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".bmp",
    ".gif",
    ".webp",
    ".avif",
    *HEIC_SUFFIXES,
)  # as Pillow opens them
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


@contextlib.contextmanager
def _checked(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """The open image. Any fault in reading it is an error that names the file."""
    too_large = f"{path} exceeds the limit of {MAX_PIXELS:,} pixels and {_MAX_ASPECT}:1 sides; scale it down"
    try:
        with _opened(path) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > _MAX_ASPECT * min(image.size):
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a readable image (empty, cut off or damaged); fix or remove it"
        ) from error


def open_image(path: str | os.PathLike[str], levels: Levels | None = None) -> Image.Image:
    """The image in RGB of 8 bits, upright, with any transparency laid over white."""
    with _checked(path) as opened:
        ImageOps.exif_transpose(opened, in_place=True)
        image = grey_levels.in_eight_bits(opened, levels)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


@functools.lru_cache(maxsize=1 << 20)
def _deep_range(path: str, content: str, known: tuple[str, ...]) -> tuple[str, tuple[float, float]] | None:
    with _checked(path) as image:
        kind = grey_levels.kind_of(image)
        return (kind, grey_levels.usual_range(image)) if kind and kind not in known else None


def levels_of(paths: Iterable[str], known: Levels | None = None) -> Levels:
    """The one scale for those of these images that have 16 or 32 bits; for a `known` kind, that scale."""
    candidates = [path for path in paths if not path.lower().endswith(_EIGHT_BITS)]
    ranges = functools.partial(_deep_range, known=tuple(known or ()))
    found = list(filter(None, workers().map(ranges, candidates, content_digests(candidates))))
    kinds = sorted({kind for kind, _ in found})
    own = {kind: grey_levels.levels_for(kind, (r for k, r in found if k == kind)) for kind in kinds}
    return own | dict(known or {})


def thumbnail(path: str | os.PathLike[str], levels: Levels, side: int = 160) -> bytes:
    """The whole picture within a white square, in JPEG."""
    ImageOps.pad(open_image(path, levels), (side, side), color="white").save(
        jpeg := io.BytesIO(), "JPEG", quality=80
    )
    return jpeg.getvalue()


class Framing(NamedTuple):
    """How a picture is scaled and cropped. The defaults are ImageNet's usual 256 pixels for 224."""

    share: Fraction = Fraction(224, 256)  # of the shorter side, that the crop takes
    resampling: Image.Resampling = Image.Resampling.BICUBIC
    rounds_down: bool = False  # where the crop cannot be exactly central; or else to the even pixel
    levels: Levels | None = None  # of images with more than 8 bits
    squeezes: bool = False  # the whole picture into a square, which changes its proportions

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
    image, short = open_image(path, framing.levels), framing.shorter_side(size)
    width, height = (short if framing.squeezes else side * short // min(image.size) for side in image.size)
    image = image.resize((width, height), framing.resampling)
    left, top = ((int if framing.rounds_down else round)((side - size) / 2) for side in (width, height))
    if chance is not None:
        left, top = int(chance[0] * (width - size + 1)), int(chance[1] * (height - size + 1))
    pixels = np.asarray(image.crop((left, top, left + size, top + size)))
    return pixels[:, ::-1] if chance is not None and chance[2] < 0.5 else pixels
