"""Bytes into text."""

import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import chardet

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.compressed import content

# Offered more code pages, a detector misreads short French and Spanish tables.
_LIKELY = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_ADVICE = "name its encoding, as in --encoding cp1251"


def read_text(path: Path, encoding: str | None = None) -> bytes:
    """The file's text in UTF-8, as Arrow parses it; in NFC, and with `\\n` at the end of every line."""
    text = content(path)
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
