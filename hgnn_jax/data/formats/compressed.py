"""A file's bytes, out of any compression."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")


def _unzipped(raw: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {listing(names, 3) or 'nothing'}, not one table")
        return archive.read(names[0])


_BY_MAGIC: dict[bytes, Callable[[bytes], bytes]] = {
    rb"\x1f\x8b": gzip.decompress,
    rb"BZh\d1AY": bz2.decompress,
    rb"\xfd7zXZ": lzma.decompress,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.input_stream(pa.py_buffer(raw), "zstd").read(),
    rb"PK\x03\x04": _unzipped,
}


def content(path: Path) -> bytes:
    raw = path.read_bytes()
    for magic, unpack in _BY_MAGIC.items():
        if re.match(magic, raw):
            try:
                return unpack(raw)
            except MemoryError:
                raise
            except Exception as error:  # each library has its own
                raise InputError(f"{path} could not be unpacked: {error}") from error
    return raw


def plain_name(path: Path) -> Path:
    """`north.csv` for `north.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
