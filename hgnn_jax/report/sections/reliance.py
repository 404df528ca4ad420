"""Which columns a model relies on, and where its tasks differ in that."""

import numpy as np
import pandas as pd

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.evaluation import column_effects
from hgnn_jax.report import diagnostic_plots
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections.scorecards import MOST_RANKED

_NOTABLE = 15  # points between two tasks' shares for one column


def _describe_by_task(report: Report, sizes: pd.DataFrame, tasks: int) -> None:
    shares = 100 * sizes / (sizes.sum() + 1e-12)
    gaps = shares.max(axis=1) - shares.min(axis=1)
    widest = shares.loc[gaps.idxmax()]
    difference = (
        f"They differ most in '{widest.name}', which has {widest.max():.0f}% in '{widest.idxmax()}' and "
        f"{widest.min():.0f}% in '{widest.idxmin()}'."
        if gaps.max() >= _NOTABLE
        else "They rely on much the same columns."
    )
    which = "each task" if shares.shape[1] == tasks else f"each of the {shares.shape[1]} largest tasks"
    shown = shares[shares.index.isin(shares.max(axis=1).nlargest(MOST_RANKED).index)]
    report.figure(
        diagnostic_plots.shares_by_task(shown),
        f"Each column's share of the contributions in {which}, %. {difference}",
    )


def describe_reliance(report: Report, model: Estimator, data: Dataset, tasks: np.ndarray | None) -> pd.Series:
    """Adds each column's importance, and returns that of the inputs. `tasks` are as the model knows them."""
    found, parts = column_effects.importance(model, data, tasks), model.learnt_.target.columns()
    if len(found.overall):
        unit = "in the label's units" if len(parts) == 1 else "% of the answers' spread"
        unit = "points of probability" if parts[0].kind == "classification" else unit
        some = f" These are the top {MOST_RANKED} of {len(found.overall)}." * (
            len(found.overall) > MOST_RANKED
        )
        report.heading("Which columns does the model rely on?", printed=False)
        report.figure(
            diagnostic_plots.ranking(found.overall[:MOST_RANKED], f"mean contribution, {unit}"),
            "How far a column moves a typical answer of the saved model, up or down (Shapley values). "
            f"Columns that say the same thing share the credit, and a column is not thereby a cause.{some}",
        )
    if min(found.by_task.loc[found.of_inputs.index].shape) > 1:
        _describe_by_task(report, found.by_task.loc[found.of_inputs.index], len(data.names))
    return found.of_inputs
