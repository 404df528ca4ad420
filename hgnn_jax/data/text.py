"""Bytes into text."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data.compressed import content

# Offered more code pages, the library misreads short French and Spanish tables, and some in UTF-8.
_LIKELY = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_ANY_MESS = 10  # by its measure, which is for prose, every table is a mess
_ADVICE = "name its encoding, as in --encoding cp1251"


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text in NFC, with `\\n` at the end of every line."""
    raw = content(path)
    likely = [encoding.replace("utf-8-sig", "utf-8")] if encoding else _LIKELY
    match = charset_normalizer.from_bytes(raw, cp_isolation=likely, threshold=_ANY_MESS).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is cut off, or no {encoding or 'text'} file; if it is text, {_ADVICE}")
    if not encoding and match.encoding not in ("ascii", "utf_8"):
        log.warning(
            "%s is not UTF-8, and was read as %s; if that is wrong, %s", path, match.encoding, _ADVICE
        )
    text = str(match).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
    if not (text := text.rstrip("\x1a\n")) or text.isspace():
        raise InputError(f"{path} is empty")
    return unicodedata.normalize("NFC", text + "\n")


def lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    stripped = (line[0].strip() for line in re.finditer(".*\n", text))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)
