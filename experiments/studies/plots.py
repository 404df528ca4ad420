"""Plots that only the experiments show, each as PNG bytes."""

import io
from collections.abc import Mapping
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.report.plots import figure_of

_MARKERS = "o^sDvP*X"


class Scatter(TypedDict):
    points: ArrayLike  # [rows, 2]
    colour: ArrayLike  # an index for each
    group: ArrayLike  # a name for each, which sets its marker


def dots(by_seed: pd.DataFrame, label: str) -> bytes:
    """Each method's (column's) mean, with a grey dot for each seed (row)."""
    png = io.BytesIO()
    with figure_of(png, 1, (6.5, 0.9 + 0.3 * by_seed.shape[1])) as (ax,):
        places = np.arange(by_seed.shape[1])
        for _, row in by_seed.iterrows():
            ax.plot(row.to_numpy(), places, ".", color="0.65")
        ax.plot(by_seed.mean().to_numpy(), places, "D", color="C0")
        ax.set_yticks(places, list(by_seed.columns))
        ax.set(xlabel=label, ylim=(len(places) - 0.5, -0.5))
        ax.grid(axis="x", color="0.92")
    return png.getvalue()


def scatters(panels: Mapping[str, Scatter], per_row: int = 2) -> bytes:
    png = io.BytesIO()
    with figure_of(png, len(panels), (4.6, 4.2) if per_row < 3 else (3.0, 2.8), per_row) as axes:
        for ax, (title, panel) in zip(axes, panels.items(), strict=True):
            points, colour, group = map(np.asarray, (panel["points"], panel["colour"], panel["group"]))
            names = list(dict.fromkeys(group))
            for i, name in enumerate(names):
                own, marker = group == name, _MARKERS[i % len(_MARKERS)]
                colours = [f"C{c % 10}" for c in colour[own]]
                ax.scatter(
                    *points[own].T, c=colours, marker=marker, s=11, linewidths=0, alpha=0.7, label=name
                )
            ax.set(title=title, xticks=[], yticks=[])
            if 1 < len(names) <= len(_MARKERS):
                ax.legend(fontsize=7, markerscale=1.5)
    return png.getvalue()
