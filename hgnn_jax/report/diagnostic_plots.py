"""Plots of one model's outcomes. Each is one panel, narrow enough for a phone, as PNG bytes."""

import io
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hgnn_jax.evaluation.intervals import Gain
from hgnn_jax.evaluation.outcomes import Outcomes, Truth
from hgnn_jax.report.plots import figure_of, short

MOST_CONFUSED = 12  # classes that a matrix shows
_WIDTH = 4.2  # inches
_BINS, _BIN_ROWS = 10, 30
_MOST_POINTS, _MOST_MARKED = 2000, 40


def confusion(outcomes: Outcomes, truth: Truth) -> bytes:
    """Each true class's rows, in percent by the class predicted. Of many classes, those with most errors."""
    assert truth.classes is not None
    known = outcomes.take(outcomes.truth >= 0)
    counts = np.zeros((len(truth.classes),) * 2)
    np.add.at(counts, (known.truth.astype(int), known.predicted.astype(int)), known.weight)
    errors = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:MOST_CONFUSED])
    shares = (100 * counts / np.maximum(counts.sum(1, keepdims=True), 1e-12))[np.ix_(shown, shown)]
    png, names = io.BytesIO(), short(truth.classes[shown], 16)
    with figure_of(png, 1, (_WIDTH, _WIDTH * 0.9)) as (ax,):
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for (row, column), share in np.ndenumerate(shares):
            if share >= 0.5 or len(shown) <= 4:
                colour, size = "white" if share > 55 else "black", 11 if len(shown) <= 4 else 7
                ax.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour, size=size)
        ax.set_xticks(range(len(shown)), names, rotation=90 * (len("".join(names)) > 30))
        ax.set_yticks(range(len(shown)), names)
        ax.set(xlabel="predicted", ylabel="true", title="Confusion matrix, % of each true class")
    return png.getvalue()


def calibration(by_model: Mapping[str, Outcomes], truth: Truth) -> bytes:
    """A reliability diagram: of the rarer of two classes, or else of the confidence in the predicted one."""
    assert truth.classes is not None
    png, is_binary = io.BytesIO(), len(truth.classes) == 2
    rarer, top = truth.shares().index[-1], 0.0
    with figure_of(png, 1, (_WIDTH, _WIDTH * 0.9)) as (ax,):
        for name, own in by_model.items():
            said, happened = own.confidence, own.truth == own.predicted
            if is_binary:
                code = list(truth.classes).index(rarer)
                said, happened = np.where(own.predicted == code, said, 1 - said), own.truth == code
            count = int(np.clip(own.distinct_rows() // _BIN_ROWS, 1, _BINS))
            bins = np.array_split(np.argsort(said, kind="stable"), count)
            x, y = (
                [100 * np.average(v[rows], weights=own.weight[rows]) for rows in bins]
                for v in (said, happened)
            )
            ax.plot(x, y, "o-", label=name, markersize=4)
            top = max(top, *x, *y)
        ax.plot([0, top], [0, top], ":", color="0.4", label="perfect")
        what = f"of '{short([rarer])[0]}'" if is_binary else "of being right"
        ax.set(title="Calibration", xlabel=f"stated chance {what}, %", ylabel="how often it was so, %")
        ax.legend(frameon=False)
    return png.getvalue()


def against_truth(outcomes: Outcomes, truth: Truth) -> bytes:
    firsts = np.unique(outcomes.row, return_index=True)[1]
    png, shown = io.BytesIO(), outcomes.take(firsts[:: 1 + len(firsts) // _MOST_POINTS])
    with figure_of(png, 1, (_WIDTH, _WIDTH * 0.9)) as (ax,):
        is_few = len(shown.row) < 100
        ax.scatter(
            shown.truth, shown.predicted, s=30 if is_few else 9, alpha=0.8 if is_few else 0.35, linewidths=0
        )
        ends = [shown.truth.min(), shown.truth.max()]
        ax.plot(ends, ends, ":", color="0.3")
        ax.locator_params(nbins=5)
        ax.set(title="Predicted against true", xlabel=f"true {short([truth.name])[0]}", ylabel="predicted")
    return png.getvalue()


def over_time(points: pd.DataFrame, title: str, label: str) -> bytes:
    """A plot of the `truth` and, where there is one, the `prediction` against the `time`."""
    from matplotlib import dates

    png, style = io.BytesIO(), "o-" if len(points) < _MOST_MARKED else "-"
    with figure_of(png, 1, (_WIDTH, _WIDTH * 0.62)) as (ax,):
        ax.plot(points.time, points.truth, style, color="0.45", label="truth", linewidth=1, markersize=3)
        ax.plot(points.time, points.prediction, style, color="C0", label="your model", markersize=3)
        ax.axvline(points.time[points.prediction.notna()].min(), color="0.2", linestyle="--", linewidth=0.8)
        if points.time.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            ax.locator_params("x", nbins=5, integer=True)
        ax.set(title=short([title], 40)[0], ylabel=short([label])[0])
        ax.legend(frameon=False, fontsize=8)
    return png.getvalue()


def domains(points: np.ndarray, source_rows: int, title: str) -> bytes:
    """A scatter plot of the source's points, which come first, and the target's."""
    png = io.BytesIO()
    with figure_of(png, 1, (_WIDTH, _WIDTH * 0.9)) as (ax,):
        for name, own, marker in zip(
            ("source", "target"), np.split(points, [source_rows]), "o^", strict=True
        ):
            ax.scatter(*own.T, marker=marker, s=14, linewidths=0, alpha=0.65, label=name)
        ax.set(title=title, xticks=[], yticks=[])
        ax.figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return png.getvalue()


def ranking(values: pd.Series, label: str) -> bytes:
    png = io.BytesIO()
    with figure_of(png, 1, (_WIDTH, 0.8 + 0.22 * len(values))) as (ax,):
        ax.barh(range(len(values)), values)
        ax.set_yticks(range(len(values)), short(values.index))
        ax.locator_params("x", nbins=4)
        ax.set_ylim(len(values) - 0.5, -0.5)
        ax.figure.supxlabel(label, size=9)
    return png.getvalue()


def shares_by_task(shares: pd.DataFrame) -> bytes:
    """A grid of percentages, with a row for each column and a column for each task."""
    png, (rows, tasks) = io.BytesIO(), shares.shape
    with figure_of(png, 1, (2.2 + 0.42 * tasks, 1.1 + 0.24 * rows)) as (ax,):
        ax.imshow(shares, cmap="Blues", vmin=0, aspect="auto")
        for (row, task), share in np.ndenumerate(shares):
            is_dark = share > 0.6 * shares.max(axis=None)
            ax.text(task, row, f"{share:.0f}", ha="center", va="center", color="w" if is_dark else "k")
        ax.set_yticks(range(rows), short(shares.index))
        ax.set_xticks(
            range(tasks), short(shares.columns, 16), rotation=40, ha="right", rotation_mode="anchor"
        )
    return png.getvalue()


def gains(found: Mapping[str, Gain], label: str) -> bytes:
    """A plot of each gain as a dot with its interval. Clear gains are blue, and clear losses red."""
    png = io.BytesIO()
    with figure_of(png, 1, (_WIDTH, 0.9 + 0.24 * len(found))) as (ax,):
        for i, gain in enumerate(found.values()):
            colour = "C0" if gain.is_better else "C3" if gain.is_worse else "0.5"
            margin = gain.margin if np.isfinite(gain.margin) else None
            ax.errorbar(gain.value, i, xerr=margin, fmt="o", color=colour, markersize=4)
        ax.axvline(0, color="0.2", linewidth=0.8)
        ax.set_yticks(range(len(found)), short(list(found)))
        ax.locator_params("x", nbins=4)
        ax.set_ylim(len(found) - 0.5, -0.5)
        ax.figure.supxlabel(label, size=9)
    return png.getvalue()
