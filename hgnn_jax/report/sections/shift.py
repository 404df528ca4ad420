"""How a target differs from its source, and which of its rows to look at."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.stats

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.evaluation import column_effects
from hgnn_jax.evaluation.proxies import features_of_both
from hgnn_jax.methods.adaptation.shift.algebra import nearest
from hgnn_jax.report import diagnostic_plots, plots
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections import overview
from hgnn_jax.report.sections.scorecards import MOST_RANKED
from hgnn_jax.runs import inputs

_POINTS, _SHOWN_ROWS, _SHOWN_COLUMNS = 300, 8, 4  # as much as a page can show
_COMPARED_ROWS = 5000  # of each side


def _typical(data: Dataset, name: str, quotes: bool) -> str:
    """The mean of the middle half, or the commonest value; and the gaps, which may be what has shifted.

    Unless it `quotes` cells, values that are no numbers are only counted.
    """
    column = data.x[name] if isinstance(data.x, pd.DataFrame) else pd.Series(data.x[:, int(name)])
    gaps = f", {column.isna().mean():.0%} gaps" * bool(column.isna().mean() >= 0.01)
    if not len(column := column.dropna()):
        return "empty"
    if column.dtype.kind in "iuf":
        return f"{scipy.stats.trim_mean(column, 0.25):.5g}{gaps}"
    if not quotes:
        return f"{column.nunique():,} different{gaps}"
    shares = column.value_counts(normalize=True)
    return f"{overview.example(shares.index[:1])} ({shares.iloc[0]:.0%}){gaps}"


def describe_shift(report: Report, models: Mapping[str, Adapter], source: Dataset, target: Dataset) -> None:
    """Adds how the target differs from the source. The first of the `models` is the unadapted one."""
    report.heading("How does the target differ from the source?", printed=False)
    learnt = list(models.values())[-1].learnt_
    gaps = column_effects.shifts(learnt, source.sample(_COMPARED_ROWS).x, target.sample(_COMPARED_ROWS).x)
    if len(gaps):
        # Where Kolmogorov and Smirnov's test is at 5%.
        chance = 136 * np.sqrt(sum(1 / min(len(side), _COMPARED_ROWS) for side in (source, target)))
        report.text(
            "The columns that shifted most. A shift of 0 means that the domains' values are spread alike, "
            f"and 100 that they do not overlap. Chance alone would give up to {min(chance, 100):.0f}.",
            printed=False,
        )
        report.examples.heading("The columns that shifted most")
        for page, quotes in ((report, False), (report.examples, True)):
            rows = {
                name: [f"{gap:.0f}", _typical(source, name, quotes), _typical(target, name, quotes)]
                for name, gap in gaps[:MOST_RANKED].items()
            }
            columns = ["shift", "typical in source", "typical in target"]
            page.table(pd.DataFrame(rows, columns).T, printed=False)
    sides = source.sample(_POINTS), target.sample(_POINTS)
    titles = ["Before adaptation", "After adaptation"][: len(models)]
    captions = [
        "Rows that the model finds alike lie close together (t-SNE of its features).",
        "Better mixing is a good sign, unless the target really is different.",
    ]
    figures = [
        diagnostic_plots.domains(plots.tsne(features_of_both(model, *sides)), len(sides[0]), title)
        for title, model in zip(titles, models.values(), strict=True)
    ]
    report.figures(*zip(figures, captions, strict=False))


def _distance_to_source(model: Adapter, source: Dataset, target: Dataset) -> np.ndarray:
    """Each target row's distance to the nearest of some source rows."""
    known, x = model.learnt_.encode(source.sample(_COMPARED_ROWS).x), model.learnt_.encode(target.x)
    return np.linalg.norm(x - known[nearest(x, known, 1)[:, 0]], axis=1)


def describe_rows(
    report: Report,
    model: Adapter,
    answers: Mapping[str, np.ndarray],
    source: Dataset,
    target: Dataset,
    relied_on: list[str],
) -> None:
    """Adds the least certain and most novel target rows to the examples.

    `answers` start with the unadapted model's.
    """
    unadapted, adapted = next(iter(answers.values())), list(answers.values())[-1]
    said = pd.Series(model.learnt_.target.decide(adapted))
    if isinstance(model, DomainAdapter):
        confidence = adapted.max(1)
        said = said.astype(str) + pd.Series(confidence).map(" ({:.0%})".format)
        novelty = (
            model.novelty(target.x) if model.learnt_.novelty else _distance_to_source(model, source, target)
        )
        rankings = {"The least certain rows, with the model's confidence:": -confidence}
    else:
        said = said.map("{:.5g}".format if said.dtype.kind == "f" else str)
        novelty = _distance_to_source(model, source, target)
        title = "The least certain rows, going by how far adaptation moved their answers:"
        rankings = {title: np.abs(adapted - unadapted)} if (adapted != unadapted).any() else {}
    rankings["The most novel rows, which are least like the source:"] = novelty
    for page in (report, report.examples):
        page.heading("Which target rows deserve a look?", printed=False)
    report.text("The least certain and the most novel rows are in examples.html.", printed=False)
    report, numbers = (
        report.examples,
        1 + np.delete(np.arange(len(target) + len(target.skipped)), target.skipped),
    )
    for title, values in rankings.items():
        rows = np.argsort(-values, kind="stable")[:_SHOWN_ROWS]
        shown = target.take(rows)
        names = [f"row {number}" for number in numbers[rows]] if shown.path is None else list(shown.path)
        report.text(title, printed=False)
        if jpegs := inputs.thumbnails(shown):
            report.gallery(
                jpegs, [f"{answer}: {name}" for answer, name in zip(said[rows], names, strict=True)]
            )
            continue
        table = pd.DataFrame({"answer": list(said[rows])}, names)
        if isinstance(shown.x, pd.DataFrame):
            for name in (relied_on or list(shown.x))[:_SHOWN_COLUMNS]:
                cells = [
                    overview.example([cell], 120 // min(shown.x.shape[1], _SHOWN_COLUMNS))
                    for cell in shown.x[name]
                ]
                table.insert(table.shape[1], name, cells, allow_duplicates=True)
        report.table(table, printed=False, left=True)
