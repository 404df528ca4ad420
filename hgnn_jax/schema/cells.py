"""What one cell means, wherever it stands: a gap, a truth value, or the same value as another cell."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgnn_jax.schema.arrow import as_text, from_series
from hgnn_jax.schema.column import FEW, MOST

T = TypeVar("T")
Cells: TypeAlias = pa.Array | pa.ChunkedArray  # of text, stripped
Place: TypeAlias = Callable[[int], str]  # names a column's cell in a message, given its row

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "—", ".", "<na>", "\\n"]
_GAP_SPELLINGS = sorted(  # in any case
    {"".join(cased) for word in MISSING for cased in itertools.product(*({c, c.upper()} for c in word))}
)
# Among numbers these are gaps too. The first are nothing else; the others may be symbols, as of a rating.
_ERRORS = (
    r"(?i)#[^\d\s#]{2,12}0?[!?]|#(n/?[avdb]|n\.?a\.?|n/a n/a|name|nul+)|err:\d+|\*{3,}|#{3,}"
    r"|-?nan(\(ind\))?|-?1\.#(ind|qnan)0*|nat|n\.a\.?|k\. ?a\.|\(?(missing|blank|empty|not available)\)?"
)
_SYMBOLS = r"(?i)[-–—_*#?./:…]+|x+|unknown|error"
INFINITE = r"(?i)[-+]?(inf|infinity|∞)"
_HAS_DIGITS = r"[^A-Za-z#]*\d.*|[A-Za-z]{3,9} \d.*"  # early on, as a number or a date has
_SAMPLE = 1000
_TRUTH = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_INITIALS = {"t": 1, "y": 1, "f": 0, "n": 0}
_NUMERIC = re.compile(r"[-+−]?[$€£]? ?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£]?")
_PLAIN_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,39})(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?", re.ASCII)


def looks_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    is_gap = cell.lower() in MISSING or re.fullmatch(r"\*{3,}|#[A-Z/0]+[!?]", cell)
    return not (looks_numeric(cell) or re.fullmatch(INFINITE, cell) or is_gap)


def matches(cells: Cells, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, f"^({pattern})$").fill_null(False))


def is_among(cells: Cells, words: Iterable[str]) -> np.ndarray:
    return np.asarray(pc.is_in(cells, pa.array(list(words), pa.string())))


def is_missing(cells: Cells) -> np.ndarray:
    return is_among(cells, _GAP_SPELLINGS)


def is_placeholder(cells: Cells, symbols: bool = True) -> np.ndarray:
    """A mask of the cells that stand in for a number, such as `#DIV/0!`; and of `symbols` such as `*`."""
    return matches(cells, _ERRORS) | (matches(cells, _SYMBOLS) if symbols else False)


def letters_in(texts: Iterable[object]) -> str:
    """The letters beyond ASCII in these texts, sorted."""
    return "".join(sorted(c for c in set("".join(map(str, texts))) if c.isalpha() and not c.isascii()))


def natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """A key under which `x2` sorts before `x10`."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def plain_text(value: object) -> str:
    """The value as text, without differences of case, spacing and character width."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def spelling(value: object) -> str:
    """One text for one value: `1`, `1.0` and `+1` are `1`. Words keep their case, and `007` its zeros."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    if not _PLAIN_NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text):f}"  # a float would round long codes
    digits = digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def truth(value: object, initials: bool = True) -> int | None:
    """1 or 0, if this is a way to say yes or no."""
    word = plain_text(spelling(value))
    return _TRUTH.get(word, _INITIALS.get(word) if initials else None)


def are_codes(values: Iterable[object]) -> bool:
    """Whether a column's distinct values show that a last zero matters, as in `250.1`, `250.10` and `V58.6`.

    Two programs that write the same numbers differently give every value a twin, or only the whole ones.
    """
    written = [str(value).strip() for value in values]
    if any(re.fullmatch(r"([A-Za-z]+|0)\d+\.\d+", each) for each in written):
        return True
    spellings = Counter(spelling(each) for each in set(written) if _PLAIN_NUMBER.fullmatch(each))
    twins = [key for key, count in spellings.items() if count > 1]
    return any("." in key for key in twins) and not 1 < len(twins) == len(spellings)


def keys(values: Iterable[object]) -> list[str]:
    """A key for each of a column's distinct values, equal where they mean the same.

    In a column that only says yes and no, `True`, `yes` and `1` are one value too.
    """
    spelt = [spelling(value) for value in values]
    if all(truth(each, initials=False) is not None for each in spelt):
        return [str(truth(each)) for each in spelt]
    return spelt


def unified(values: Sequence[T], counts: Iterable[int]) -> list[T]:
    """The commonest spelling in the column of each of its distinct values."""
    named, commonest = keys(values), dict[str, T]()
    for _, key, value in sorted(
        zip(counts, named, values, strict=True), key=lambda e: (-e[0], len(str(e[2])), str(e[2]))
    ):
        commonest.setdefault(key, value)
    return [commonest[key] for key in named]


def find(values: Iterable[object], names: Iterable[object]) -> np.ndarray:
    """Each value's index among the names, or -1: as written, or else by meaning where that is unambiguous."""
    names = list(names)
    ways: list[Callable[[object], object]] = [str, spelling, without_zeros]
    if len(names) <= 2 and all(truth(name) is not None for name in names):
        ways.append(truth)
    values = list(values)
    found = np.full(len(values), -1, np.int32)
    for way in ways:
        if len(open_places := np.flatnonzero(found < 0)):
            index: dict[object, int] = {}
            for i, key in enumerate(map(way, names)):
                index[key] = -1 if key in index else i
            found[open_places] = [index.get(way(values[i]), -1) for i in open_places]
    return found


def without_zeros(value: object) -> str:
    """The spelling without leading zeros, which a spreadsheet drops from `007`."""
    return spelling(re.sub(r"^0+(?=\d)", "", spelling(value)))


class Distinct(NamedTuple):
    """A column of any type, as its distinct values in text. Work on those is done once for all their rows."""

    cells: pa.Array
    codes: np.ndarray  # each row's index into `cells`, or -1 at a gap
    counts: np.ndarray

    @classmethod
    def of(cls, column: pd.Series | pa.ChunkedArray) -> "Distinct":
        cells = as_text(from_series(column) if isinstance(column, pd.Series) else column)
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(cells)).combine_chunks()
        codes = encoded.indices.fill_null(-1).to_numpy()
        return cls(
            encoded.dictionary, codes, np.bincount(codes + 1, minlength=len(encoded.dictionary) + 1)[1:]
        )

    def without(self, is_gap: np.ndarray) -> "Distinct":
        """A copy in which the `cells` in this mask are gaps."""
        codes = self.by_row(np.where(is_gap, -1, np.cumsum(~is_gap) - 1), -1)
        return Distinct(self.cells.filter(pa.array(~is_gap, pa.bool_())), codes, self.counts[~is_gap])

    def filled(self) -> "Distinct":
        return self.without(is_missing(self.cells))

    def without_placeholders(self) -> "Distinct":
        """A copy in which stand-ins for numbers are gaps, if the other cells are numbers or dates."""
        if not matches(self.cells[:_SAMPLE], _HAS_DIGITS).any():
            return self
        is_numeric = matches(self.cells, _HAS_DIGITS)
        is_gap = is_placeholder(self.cells, symbols=is_numeric.sum() > FEW)
        are_numbers = self.share(is_numeric) >= MOST * self.share(~is_gap)
        return self.without(is_gap) if is_gap.any() and are_numbers else self

    def by_row(self, values: np.ndarray, gap: object = np.nan) -> np.ndarray:
        """Each row's value, given one for each of the `cells`."""
        return np.concatenate([values, np.full((1, *values.shape[1:]), gap)])[self.codes]

    def text(self) -> pd.Series:
        """Each row's cell."""
        return self.cells.take(pa.array(self.codes, mask=self.codes < 0)).to_pandas()

    def share(self, mask: np.ndarray) -> float:
        """The share of the filled rows whose cell is in this mask."""
        return float(self.counts[mask].sum() / max(self.counts.sum(), 1))

    def first(self, mask: np.ndarray, place: Place) -> str:
        """The place and the content of the first cell in this mask, for a message."""
        row = int(self.by_row(mask, False).argmax())
        return f"{place(row)}: {self.cells[self.codes[row]].as_py()!r}"
