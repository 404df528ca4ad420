"""Whether intervals and sets keep their promise on held-out rows, overall and in each task."""

import numpy as np
import pandas as pd
import scipy.stats

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.coverage import COVERAGE
from hgnn_jax.evaluation.metrics import RMSE
from hgnn_jax.report.page import Report
from hgnn_jax.runs.multitask import FEWEST_JUDGED_ROWS, HoldoutResults

_MOST_TASKS, _MOST_LABELS = 50, 6
_CHANCE = 0.05  # of calling any task short that is not
_NOTABLE = 0.05  # below the coverage


def _summary(entries: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "rows": entries.row.nunique(),
            "covered": np.average(entries.is_covered, weights=entries.weight),
            "size": np.average(entries["size"], weights=entries.weight),
        }
    )


def _describe_label(report: Report, entries: pd.DataFrame, are_classes: bool, label: str) -> None:
    overall, sizes = _summary(entries), entries.groupby("task").row.nunique()
    shown = sizes[sizes >= FEWEST_JUDGED_ROWS].nlargest(_MOST_TASKS).index if len(sizes) > 1 else []
    found = pd.DataFrame(
        [overall, *(_summary(entries[entries.task == task]) for task in shown)], ["all rows", *shown]
    )
    chance = scipy.stats.binom.cdf(np.round(found.covered * found.rows), found.rows, COVERAGE)
    is_short = (chance < _CHANCE / len(found)) & (found.covered < COVERAGE - _NOTABLE)
    show = "{:.2f}".format if are_classes else RMSE.show
    size = f"had {show(overall['size'])} classes" if are_classes else f"were {show(overall['size'])} wide"
    report.text(
        f"{COVERAGE:.0%} {'sets' if are_classes else 'intervals'}{label} held the true label in "
        f"{overall.covered:.0%} of the held-out rows, and {size} on average."
        + " That is too few: do not count on them for such rows."
        * bool(is_short.iloc[0])
    )
    if len(shown):
        cells = {
            "held-out rows": found.rows.map("{:,.0f}".format),
            "covered, %": (100 * found.covered).map("{:.0f}".format),
            "classes in a set" if are_classes else "width": found["size"].map(show),
            "": is_short.map({True: "too few", False: ""}),
        }
        report.table(pd.DataFrame(cells), printed=False, marked="all rows")


def describe_coverage(report: Report, data: Dataset, results: HoldoutResults) -> None:
    if not (coverage := results.coverage):
        return
    report.heading("How far off may an answer be?")
    if isinstance(coverage, str):
        report.text(f"Intervals and sets could not be checked on these held-out rows: {coverage}.")
        return
    weight = 1.0 if data.weight is None else data.weight[coverage.row]
    entries = pd.DataFrame(coverage._asdict()).assign(task=data.domain[coverage.row], weight=weight)
    for i, truth in enumerate(results.truths[:_MOST_LABELS]):
        if len(own := entries[entries.label == i]):
            _describe_label(
                report, own, truth.classes is not None, f" for '{truth.name}'" * (len(results.truths) > 1)
            )
    report.text(
        f"predict gives them with --interval {COVERAGE}. The promise is for rows on average, and not for "
        "each one. A task with few rows may miss it by chance; those that miss by more are marked.",
        printed=False,
    )
