"""Text files as people save them: any common encoding, delimiter and preamble."""

import codecs
import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hgnn_jax.core.errors import InputError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_NUMBER = re.compile(r"[-+−]?[$€£]? ?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£]?")
WHITESPACE = " "


def _encodings(raw: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return [encoding]
    head = raw[:400]
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[offset::2].count(0) > len(head) / 4:
            return [encoding]
    return ["utf-8-sig", "cp1252"]


def read_text(path: Path) -> str:
    """The file's text in NFC, with `\\n` line ends."""
    raw = path.read_bytes()
    for encoding in _encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            break
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
        if not text.strip():
            raise InputError(f"{path} is empty")
        return unicodedata.normalize("NFC", text.replace("\ufeff", ""))
    raise InputError(f"{path} is truncated, or is neither text nor a format that hgnn-jax reads")


def lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    return ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def rows(text: str, delimiter: str, where: object, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers and their cells stripped."""
    source = (line + "\n" for line in text.split("\n"))
    if delimiter == WHITESPACE:
        source = (line.strip().replace("\t", " ") + "\n" for line in source)
    source = (re.sub(rf'" +(?=[{delimiter}\n])', '"', line) if '" ' in line else line for line in source)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise InputError(f"{where}, line {reader.line_num}: broken quoting or a cut-off file") from error


def find_delimiter(text: str) -> tuple[str, int]:
    """The delimiter that splits the first lines most evenly, and the number of cells it gives."""
    head = "".join(itertools.islice(io.StringIO(text[:20_000_000]), 200))
    found = {}
    for delimiter in ("\t", ";", "|", ",", WHITESPACE):
        sample = [cells for _, cells in rows(head, delimiter, "", strict=False)]
        widths = Counter(len(cells) for cells in sample if len(cells) > 1)
        if widths:
            width = max(widths, key=lambda w: (widths[w], w))
            found[delimiter] = (widths[width] / len(sample), width, sample[-1])
    if not found:
        return "\t", 1
    best = max(share for share, _, _ in found.values())
    even = [delimiter for delimiter, (share, _, _) in found.items() if share >= 0.7 * best]
    # `1,5 2,5` splits evenly at commas too, but only spaces leave numbers.
    spaced = even == [",", WHITESPACE] and all(re.fullmatch(r"-?\d+(,\d+)?", c) for c in found[" "][2])
    chosen = WHITESPACE if spaced else even[0]
    return chosen, found[chosen][1]
