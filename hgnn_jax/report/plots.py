"""The reports' plots, each returned as PNG bytes."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.runs.curves import Curve

_DPI = 150


@contextlib.contextmanager
def figure_of(png: io.BytesIO, count: int, size: tuple[float, float], per_row: int = 4) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    columns = min(count, per_row)
    rows = -(-count // columns)
    style = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
        figure.savefig(png, dpi=_DPI)


def short(names: Iterable[object], most: int = 24) -> list[str]:
    return [text if len(text) <= most else text[: most - 1] + "…" for text in map(str, names)]


def curves(panels: Mapping[str, Mapping[str, Curve]], x_label: str = "step") -> bytes:
    """A plot of the lines `panels[title][line]`, each of which has one colour in all panels."""
    png, names = io.BytesIO(), list(dict.fromkeys(name for lines in panels.values() for name in lines))
    with figure_of(png, len(panels), (4.2, 3.1), 3) as axes:
        for ax, (title, lines) in zip(axes, panels.items(), strict=True):
            for name, (x, y) in lines.items():
                ax.plot(x, y, "o-" if len(x) < 10 else "-", label=name, color=f"C{names.index(name) % 10}")
            values = np.concatenate([y for _, y in lines.values()])
            if values.min() > 0 and values.max() > 300 * values.min():
                ax.set_yscale("log")
                ax.yaxis.set_major_formatter("{x:g}")
            ax.set(title=title, xlabel=x_label)
            ax.legend(frameon=False, fontsize=8)
    return png.getvalue()


def heat_maps(panels: Mapping[str, ArrayLike], names: Sequence[object], signed: bool = False) -> bytes:
    """Square matrices on one colour scale. `signed` centres it on zero and blanks the diagonal."""
    png, side = io.BytesIO(), float(np.clip(2.6 + 0.11 * len(names), 3.6, 7.5))
    matrices = [np.where(signed & np.eye(len(names), dtype=bool), np.nan, m) for m in panels.values()]
    top = max(np.nanmax(np.abs(matrices)), 1e-9)
    with figure_of(png, len(panels), (side + 0.5, side), 2) as axes:
        for ax, title, matrix in zip(axes, panels, matrices, strict=True):
            image = ax.imshow(matrix, cmap="RdBu_r" if signed else "Blues", vmin=-top * signed, vmax=top)
            ticks = range(0, len(names), -(-len(names) // 45))
            ax.set_xticks(ticks, short([names[i] for i in ticks]), rotation=90, fontsize=7)
            ax.set_yticks(ticks, short([names[i] for i in ticks]), fontsize=7)
            ax.set_title(title)
        axes[0].figure.colorbar(image, ax=axes, shrink=0.7)
    return png.getvalue()


def bars(table: pd.DataFrame, label: str) -> bytes:
    png = io.BytesIO()
    with figure_of(png, 1, (float(np.clip(0.3 * len(table), 6, 12)), 3.6)) as (ax,):
        width, places = 0.8 / table.shape[1], np.arange(len(table))
        for i, name in enumerate(table.columns):
            ax.bar(places - 0.4 + (i + 0.5) * width, table[name], width, label=name)
        ax.set_xticks(places, short(list(table.index)), rotation=90)
        ax.set_ylabel(label)
        ax.figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return png.getvalue()


def tsne(features: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if len(features) < 4:
        return np.zeros((len(features), 2))
    return TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=500, random_state=0).fit_transform(
        features
    )
