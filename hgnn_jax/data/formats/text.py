"""A file's text, out of any compression and encoding."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import chardet
import pyarrow as pa

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.schema.cells import letters_in

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WESTERN = "cp1252"  # offered more code pages unguided, a detector misreads short French and Spanish tables
_CODE_PAGES = [_WESTERN, "cp850", "mac-roman", "cp1250", "iso8859-2", "cp852", "cp1251", "koi8-r", "cp866"]
_CODE_PAGES += ["cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874"]
_CODE_PAGES += ["cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"]
_PUNCTUATION = "€‘’“”–—…"  # which any text may have
_SAMPLE_WORDS = 500
_NO_WESTERN_WORD = re.compile("[À-ÿ]{4}")  # as Cyrillic or Greek looks in that code page
_ADVICE = "name its encoding, as in --encoding cp1251"


_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


def _unzipped(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {listing(names, 3) or 'nothing'}, not one table")
        return archive.open(names[0])


_BY_MAGIC: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, "zstd"),
    rb"PK\x03\x04": _unzipped,
}


def byte_blocks(path: Path, size: int | None) -> Iterator[bytes]:
    """The file's bytes, out of any compression, `size` at a time or all at once."""
    with path.open("rb") as plain:
        unpack = next((own for magic, own in _BY_MAGIC.items() if re.match(magic, plain.peek(8))), None)
        if unpack is None:
            yield from iter(lambda: plain.read(size), b"")
            return
    try:
        with unpack(path) as stream:
            yield from iter(lambda: stream.read(size), b"")
    except MemoryError:
        raise
    except Exception as error:  # each library has its own
        raise InputError(f"{path} could not be unpacked: {error}") from error


def plain_name(path: Path) -> Path:
    """The path without a suffix of compression: `north.csv` for `north.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def _code_pages(text: bytes, letters: str | None) -> list[str]:
    """The code pages in which the text has most of these letters. Without any, or in a tie, the Western."""
    if not letters or text.isascii():
        return [_WESTERN]
    words = itertools.islice(re.finditer(rb"[\x80-\xff][\x40-\xff]*", text), _SAMPLE_WORDS)
    sample, known = b" ".join(word[0] for word in words), set(letters + _PUNCTUATION)
    counts = {page: sum(c in known for c in sample.decode(page, "ignore")) for page in _CODE_PAGES}
    best = [page for page, count in counts.items() if count == max(counts.values())]
    return [_WESTERN] if _WESTERN in best else best


def _is_garbled(text: str, letters: str | None) -> bool:
    """Whether text in a guessed code page has no Western words, or none of another alphabet's `letters`."""
    if letters is None:
        return _NO_WESTERN_WORD.search(text) is not None
    is_western = b"?" not in letters.encode(_WESTERN, "replace")
    return not is_western and bool(found := letters_in([text])) and set(found).isdisjoint(letters)


def _encoding_of(text: bytes, letters: str | None) -> str:
    reach = chardet.DEFAULT_MAX_BYTES if text.isascii() else len(text)  # the first accent may come late
    pages = _code_pages(text, letters)
    offer = {"max_bytes": reach, "include_encodings": _UNICODE + pages, "no_match_encoding": pages[0]}
    found = chardet.detect(text, **offer)["encoding"]  # type: ignore[arg-type]
    return found or "utf-8"  # it names none for text with many control characters


def _check_guess(path: Path, taken: str, text: bytes, letters: str | None) -> None:
    if not taken.lower().startswith(("ascii", "utf-8")):
        if not taken.lower().startswith("utf") and _is_garbled(text.decode(taken, "ignore"), letters):
            raise InputError(f"{path} is not Unicode, and its code page cannot be told; {_ADVICE}")
        log.warning("%s is not UTF-8, and was read as %s; if that is wrong, %s", path, taken, _ADVICE)


def _in_utf8(path: Path, size: int | None, encoding: str | None, letters: str | None) -> Iterator[bytes]:
    """The file's text, block by block. The first that is not plain ASCII tells the encoding."""
    unreadable = InputError(f"{path} is cut off, or no {encoding or 'text'} file; if it is text, {_ADVICE}")
    decoder, guess = codecs.getincrementaldecoder(encoding)() if encoding else None, None
    try:
        for raw in (blocks := byte_blocks(path, size)):
            if decoder is None and not (raw.isascii() and b"\0" not in raw):
                raw += next(blocks, b"")  # the block may end within its only such letter
                decoder = codecs.getincrementaldecoder(guess := _encoding_of(raw, letters))()
            text = raw if decoder is None else decoder.decode(raw).replace("\ufeff", "").encode()
            if b"\0" in text:
                raise unreadable
            if guess:
                _check_guess(path, guess, raw, letters)
            guess = None
            yield text
        if decoder is not None:
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise unreadable from error


def _tidied(text: bytes) -> bytes:
    text = text if text.isascii() else unicodedata.normalize("NFC", text.decode()).encode()
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def text_blocks(path: Path, size: int | None, encoding: str | None, letters: str | None) -> Iterator[bytes]:
    """The file's text in UTF-8, as Arrow parses it; in NFC, and with `\\n` at the end of every line.

    Each block has whole lines of about `size` bytes, or all. `letters` are those beyond ASCII in the data
    that this file must match, if there are such data.
    """
    text = b""
    for more in _in_utf8(path, size, encoding, letters):
        filled = text.rstrip(b"\r\n\x1a")  # its last line waits, as blank ones at the file's end are no rows
        if more.strip(b"\r\n\x1a") and (end := max(filled.rfind(b"\n"), filled.rfind(b"\r")) + 1):
            yield _tidied(text[:end])
            text = text[end:]
        text += more
    text = _tidied(text)
    yield (
        text.rstrip(b"\x1a\n") + b"\n"
        if not text.endswith(b"\n") or text.endswith((b"\x1a\n", b"\n\n"))
        else text
    )


def read_text(path: Path, encoding: str | None = None, letters: str | None = None) -> bytes:
    """All of `text_blocks`."""
    (text,) = text_blocks(path, None, encoding, letters)
    if not any(lines(text)):
        raise InputError(f"{path} is empty")
    return text


def lines(text: bytes) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    stripped = (line.decode().strip() for line in io.BytesIO(text))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)
