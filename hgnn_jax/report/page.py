"""A report that is printed as it grows and saved as one self-contained HTML page."""

import base64
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 1.5rem auto; padding: 0 1rem;
  color: #1d2329; background: #fff; overflow-wrap: break-word }
code { white-space: nowrap; font-size: .9em } h1 { font-size: 1.45rem; line-height: 1.25 }
p, dl { max-width: 48rem }
h2 { font-size: 1.2rem; margin-top: 2.4rem; border-bottom: 1px solid #ddd }
.verdict { background: #f1f6fb; border-left: 5px solid #1f77b4; padding: .2rem 1.1rem; font-size: 1.08rem }
.verdict p { max-width: none } .verdict b { display: block; font-size: .85rem; color: #175a88 }
.table { overflow: auto; max-height: 32rem; margin: .8rem 0; width: fit-content; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #eee; text-align: right; white-space: nowrap }
thead th { position: sticky; top: 0; background: #fff; white-space: normal; vertical-align: bottom;
  z-index: 1 }
tbody th { text-align: left; position: sticky; left: 0; background: #fff; max-width: 40vw; overflow: hidden;
  text-overflow: ellipsis }
.marked th, .marked td { background: #f1f6fb; font-weight: 700 }
.words th, .words td, details td { text-align: left }
details { margin-top: 2rem } details td { white-space: normal; overflow-wrap: anywhere }
dl, figcaption { color: #4a545e; font-size: .9rem } dl div { margin: .15rem 0 }
dt, dd { display: inline; margin: 0 } dt { font-weight: 600 }
figure { margin: 1rem 0 } img { max-width: 100%; height: auto }
.side, .gallery { display: flex; flex-wrap: wrap; gap: 0 1.5rem }
.side figure { width: 27rem; max-width: 100% }
.gallery { gap: 0 .6rem } .gallery figure { width: 6.5rem; margin: .4rem 0; line-height: 1.2 }
.gallery figcaption { font-size: .75rem; overflow-wrap: anywhere }
@media (max-width: 30rem) { table { font-size: .78rem } th, td { padding: .25rem .35rem } }
"""
_PRIVATE = (
    "This page holds cells of your rows, or small copies of your images with their paths. Share it only with "
    "those who may see the data. The report itself holds none of these."
)
_PNG_PIXELS = 1.5  # to one of the page's, so that plots stay sharp


class Verdict(NamedTuple):
    """The three sentences that open a report."""

    answer: str
    trust: str
    next_step: str


_QUESTIONS = Verdict("Did it help?", "How far can I trust that?", "What should I do next?")


def _prose(text: str) -> str:
    """The text as HTML, with no line break within a flag."""
    return re.sub(
        r"(?<= )--[a-z-]+( (tasks|rows|none|shared|LABEL|balanced_accuracy))?",
        r"<code>\g<0></code>",
        escape(text),
    )


def _figure(image: bytes, caption: str, kind: str = "png") -> str:
    width = f' width="{int.from_bytes(image[16:20]) / _PNG_PIXELS:.0f}"' if kind == "png" else ""
    source = f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
    text = escape(caption)
    return f'<figure><img alt="{text}"{width} src="{source}"><figcaption>{text}</figcaption></figure>'


class Report:
    """A page that escapes all text given to it. `echo` receives the parts that suit a terminal."""

    def __init__(self, title: str, echo: Callable[[str], object] = lambda text: None):
        self.title, self.echo = title, echo
        self._parts: list[str] = []

    @functools.cached_property
    def examples(self) -> "Report":
        """A second page, for whatever quotes the user's rows. This one is then safe to pass on."""
        page = Report(f"Examples of rows. {self.title}")
        page._parts.append(f'<section class="verdict"><p><b>Private</b> {_PRIVATE}</p></section>')
        return page

    def conclude(self, verdict: Verdict) -> None:
        """Adds the verdict, which comes last in a terminal and first on the page."""
        pairs = list(zip(_QUESTIONS, verdict, strict=True))
        lines = "".join(f"<p><b>{question}</b> {_prose(answer)}</p>" for question, answer in pairs)
        self._parts.insert(0, f'<section class="verdict">{lines}</section>')
        self.echo("".join(f"\n{question} {answer}" for question, answer in pairs))

    def heading(self, text: str, printed: bool = True) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")
        if printed:
            self.echo(f"\n{text}")

    def text(self, text: str, printed: bool = True) -> None:
        self._parts.append(f"<p>{_prose(text)}</p>")
        if printed:
            self.echo(text)

    def terms(self, meanings: Mapping[str, str]) -> None:
        entries = (f"<div><dt>{escape(k)}:</dt> <dd>{escape(v)}.</dd></div>" for k, v in meanings.items())
        self._parts.append(f"<dl>{''.join(entries)}</dl>")

    def table(self, table: pd.DataFrame, printed: bool = True, left: bool = False, marked: str = "") -> None:
        """Adds a table; aligned `left` if it is one of words. The row named `marked` stands out."""
        html = table.to_html(border=0, escape=True, na_rep="", classes="words" if left else None)
        if marked:
            html = re.sub(rf"<tr>(?=\s*<th>{re.escape(escape(marked))}</th>)", '<tr class="marked">', html)
        self._parts.append(f'<div class="table" tabindex="0">{html}</div>')
        if printed and left:
            rows = [["", *table.columns], *map(list, table.itertuples())]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            self.echo("".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows))
        elif printed:
            self.echo(table.to_string(na_rep="") + "\n")

    def figure(self, png: bytes, caption: str) -> None:
        self._parts.append(_figure(png, caption))

    def figures(self, *captioned: tuple[bytes, str]) -> None:
        """Adds figures, side by side on a wide screen and one under another on a narrow one."""
        self._parts.append(f'<div class="side">{"".join(_figure(*each) for each in captioned)}</div>')

    def gallery(self, jpegs: Sequence[bytes], captions: Sequence[str]) -> None:
        figures = (_figure(jpeg, caption, "jpeg") for jpeg, caption in zip(jpegs, captions, strict=True))
        self._parts.append(f'<div class="gallery">{"".join(figures)}</div>')

    def html(self, settings: Mapping[str, object]) -> str:
        """The whole page. Settings that are None were not given, and are left out."""
        shown = {
            name.replace("_", " "): _plain(value) for name, value in settings.items() if value is not None
        }
        rows = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in shown.items())
        foot = f"<details><summary>Settings and versions</summary><table>{rows}</table></details>" * bool(
            rows
        )
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f"<title>{escape(self.title)}</title>"
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<style>{_STYLE}</style></head>\n"
            f"<body><h1>{escape(self.title)}</h1>\n" + "\n".join(self._parts) + "\n"
            f"{foot}</body></html>\n"
        )


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_plain(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
