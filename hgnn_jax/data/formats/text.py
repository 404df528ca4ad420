"""A file's text, out of any compression and encoding."""

import bz2
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import chardet
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log

# Offered more code pages, a detector misreads short French and Spanish tables.
_LIKELY = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_ADVICE = "name its encoding, as in --encoding cp1251"


_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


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


def _decompressed(path: Path) -> bytes:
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
    """The path without a suffix of compression: `north.csv` for `north.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def read_text(path: Path, encoding: str | None = None) -> bytes:
    """The file's text in UTF-8, as Arrow parses it; in NFC, and with `\\n` at the end of every line."""
    text = _decompressed(path)
    reach = chardet.DEFAULT_MAX_BYTES if text.isascii() else len(text)  # the first accent may come late
    taken = encoding or chardet.detect(text, max_bytes=reach, include_encodings=_LIKELY)["encoding"]
    taken = taken or "utf-8"  # it names none for text with many control characters
    unreadable = InputError(f"{path} is cut off, or no {encoding or 'text'} file; if it is text, {_ADVICE}")
    try:
        if encoding or taken != "ascii":  # which is as wanted already, and may be gigabytes
            text = unicodedata.normalize("NFC", text.decode(taken).replace("\ufeff", "")).encode()
    except UnicodeError as error:
        raise unreadable from error
    if b"\0" in text:
        raise unreadable
    if not encoding and not taken.lower().startswith(("ascii", "utf-8")):
        log.warning("%s is not UTF-8, and was read as %s; if that is wrong, %s", path, taken, _ADVICE)
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text.endswith(b"\n") or text.endswith((b"\x1a\n", b"\n\n")):
        text = text.rstrip(b"\x1a\n") + b"\n"
    if not any(lines(text)):
        raise InputError(f"{path} is empty")
    return text


def lines(text: bytes) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    stripped = (line.decode().strip() for line in io.BytesIO(text))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)
