"""A report that is printed as it grows and saved as one self-contained HTML page."""

import base64
from collections.abc import Callable, Mapping
from html import escape

import pandas as pd

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem; color: #222 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd } div { overflow-x: auto } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .8rem 0 }
figure { margin: 1rem 0 }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #eee; text-align: right; white-space: nowrap }
tbody th { text-align: left } figcaption { color: #555 } details td { text-align: left; white-space: normal }
.words th, .words td { text-align: left }
"""


class Report:
    """Everything given to it is treated as text. `echo` receives what suits a terminal."""

    def __init__(self, title: str, echo: Callable[[str], object] = lambda text: None):
        self.title, self.echo = title, echo
        self._parts: list[str] = []

    def heading(self, text: str, printed: bool = True) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")
        if printed:
            self.echo(f"\n{text}")

    def text(self, text: str, printed: bool = True) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")
        if printed:
            self.echo(text)

    def table(self, table: pd.DataFrame, printed: bool = True, left: bool = False) -> None:
        """`left` suits a table of words."""
        html = table.to_html(border=0, escape=True, na_rep="", classes="words" if left else None)
        self._parts.append(f"<div>{html}</div>")
        if printed and left:
            rows = [["", *table.columns], *map(list, table.itertuples())]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            self.echo("".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows))
        elif printed:
            self.echo(table.to_string(na_rep="") + "\n")

    def figure(self, png: bytes, caption: str) -> None:
        image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        self._parts.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")

    def html(self, settings: Mapping[str, object]) -> str:
        rows = "".join(f"<tr><th>{escape(k)}</th><td>{escape(str(v))}</td></tr>" for k, v in settings.items())
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f"<title>{escape(self.title)}</title>"
            f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style></head>\n'
            f"<body><h1>{escape(self.title)}</h1>\n" + "\n".join(self._parts) + "\n"
            f"<details><summary>Settings and versions</summary><table>{rows}</table></details>"
            "</body></html>\n"
        )
