"""Bytes into text."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import chardet

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.compressed import content

# Offered more code pages, a detector misreads short French and Spanish tables.
_LIKELY = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_EXAMINED = 10_000_000  # bytes
_ADVICE = "name its encoding, as in --encoding cp1251"


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text in NFC, with `\\n` at the end of every line."""
    raw = content(path)
    taken = encoding or chardet.detect(raw, max_bytes=_EXAMINED, include_encodings=_LIKELY)["encoding"]
    taken = "utf-8" if taken == "ascii" else taken  # which it may turn out to be, further on
    unreadable = InputError(f"{path} is cut off, or no {encoding or 'text'} file; if it is text, {_ADVICE}")
    try:
        if taken is None or "\0" in (text := raw.decode(taken).replace("\ufeff", "")):
            raise unreadable
    except UnicodeError as error:
        raise unreadable from error
    if not encoding and not taken.lower().startswith("utf-8"):
        log.warning("%s is not UTF-8, and was read as %s; if that is wrong, %s", path, taken, _ADVICE)
    if "\r" in text:  # this and the next are asked first, since the text may be gigabytes
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n") or text.endswith(("\x1a\n", "\n\n")):
        text = text.rstrip("\x1a\n") + "\n"
    if text.isspace():
        raise InputError(f"{path} is empty")
    return unicodedata.normalize("NFC", text)


def lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    stripped = (line[0].strip() for line in re.finditer(".*\n", text))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)
