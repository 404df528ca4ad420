"""An experiment's tables in LaTeX and Markdown, with the best mean in bold and all names as text."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from hgnn_jax.report.page import Report

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or, like a star, it would be an argument of the line break before it
    "*": "{*}",
    "±": r"$\pm$",
    "->": r"$\rightarrow$",
}


class _Ranking(NamedTuple):
    methods: tuple[str, ...]
    higher_is_better: bool | Collection[str]
    reference: float | None


def ranked(
    table: pd.DataFrame,
    methods: Iterable[str],
    higher_is_better: bool | Collection[str],
    reference: float | None = None,
) -> pd.DataFrame:
    """`table`, marked as comparing the `methods`, which name its rows or columns. Cells start with a mean.

    `higher_is_better` may list the columns for which that holds. A `reference` is a rival that is not shown.
    """
    table.attrs["ranking"] = _Ranking(tuple(methods), higher_is_better, reference)
    return table


def _best(cells: pd.DataFrame, ranking: _Ranking | None) -> pd.DataFrame:
    """A mask of the cells with the best mean as it is shown, ties included."""
    is_best = cells.map(lambda _: False)
    if ranking is None or len(ranking.methods) + (ranking.reference is not None) < 2:
        return is_best
    if not set(ranking.methods) <= set(cells.index):
        return _best(cells.T, ranking).T if set(ranking.methods) <= set(cells.columns) else is_best
    higher = ranking.higher_is_better
    for i, name in enumerate(cells.columns):
        sign = 1 if (higher if isinstance(higher, bool) else name in higher) else -1
        means = sign * pd.to_numeric(cells.iloc[:, i].str.partition(" ")[0], errors="coerce")
        means = means.where(cells.index.isin(ranking.methods))
        wins = ranking.reference is None or means.max() >= sign * ranking.reference
        is_best.iloc[:, i] = (means == means.max()).to_numpy() & wins
    return is_best


def _text(value: object) -> str:
    parts = value if isinstance(value, tuple) else () if pd.isna(value) else (value,)  # type: ignore[call-overload]
    return " ".join(", ".join(map(str, parts)).split())


def _lines(table: pd.DataFrame, escaped: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    cells = table.map(_text)
    is_best = _best(cells, table.attrs.get("ranking")).to_numpy()
    yield ["", *(escaped(_text(name)) for name in table.columns)]
    for name, texts, marks in zip(table.index, cells.to_numpy(), is_best, strict=True):
        shown = (
            bold % escaped(text) if mark else escaped(text) for text, mark in zip(texts, marks, strict=True)
        )
        yield [escaped(_text(name)), *shown]


def _for_latex(text: str) -> str:
    return re.sub(r"->|.", lambda found: _LATEX.get(found[0], found[0]), text)


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", text)


def as_latex(caption: str, table: pd.DataFrame) -> str:
    header, *rows = (" & ".join(line) + r" \\" for line in _lines(table, _for_latex, r"\textbf{%s}"))
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{_for_latex(caption)}}}"]
    body = [rf"\begin{{tabular}}{{l{'c' * table.shape[1]}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def as_markdown(caption: str, table: pd.DataFrame) -> str:
    header, *rows = (f"| {' | '.join(line)} |" for line in _lines(table, _for_markdown, "**%s**"))
    return "\n".join([_for_markdown(caption), "", header, "|---|" + "---:|" * table.shape[1], *rows, ""])


class ExperimentReport(Report):
    """A report that also keeps its tables, each with the heading and the sentences before it as a caption."""

    def __init__(self, title: str, echo: Callable[[str], object]):
        super().__init__(title, echo)
        self.tables: list[tuple[str, pd.DataFrame]] = []
        self._heading, self._sentences = title, list[str]()

    def heading(self, text: str, printed: bool = True) -> None:
        super().heading(text, printed)
        self._heading, self._sentences = text, []

    def text(self, text: str, printed: bool = True) -> None:
        super().text(text, printed)
        self._sentences.append(text)

    def table(self, table: pd.DataFrame, printed: bool = True, left: bool = False, marked: str = "") -> None:
        super().table(table, printed, left, marked)
        self.tables.append((_text(" ".join([f"{self._heading}.", *self._sentences])), table))
        self._sentences = []

    def latex(self) -> str:
        return "\n".join([r"% Needs \usepackage{booktabs}", *(as_latex(*each) for each in self.tables)])

    def markdown(self) -> str:
        return "\n".join(as_markdown(*each) for each in self.tables)


def with_spread(values: pd.Series, digits: int = 3) -> str:
    if values.isna().all():
        return ""
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")
