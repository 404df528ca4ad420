"""Which columns a model relies on, and which differ between two domains. Neither needs labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.stats

from hgnn_jax.core.notes import silenced
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.base import Estimator, query_of
from hgnn_jax.estimators.state import Absent, EstimatorState

_MOST_COLUMNS, _MOST_LIKE_COLUMNS = 300, 99  # more are pixels or deep features, of which none stands out
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 600, 60, 10_000  # that are explained
_MOST_TASKS, _FEWEST_TASK_ROWS = 8, 10


def _by_column(learnt: EstimatorState) -> dict[str, list[int]]:
    """Each column's features. Empty unless the model takes a table with columns worth naming."""
    if not isinstance(encoder := learnt.encoder, TableEncoder):
        return {}
    found = encoder.features_by_column()
    most = _MOST_COLUMNS if encoder.schema.columns and not learnt.scaling.by_row else _MOST_LIKE_COLUMNS
    return found if 1 < len(found) <= most else {}


class Importance(NamedTuple):
    """The mean size of each column's Shapley contribution, the largest first.

    For classes that is in points of the predicted class's probability; for a number, in the label's units;
    for several, in percent of the answers' own deviation.
    """

    overall: pd.Series
    by_task: pd.DataFrame  # [columns, tasks], for the largest tasks
    of_inputs: pd.Series  # `overall`, without the task


def importance(model: Estimator, data: Dataset, tasks: np.ndarray | None) -> Importance:
    """The importance on a sample of these rows. `tasks` are theirs as the model knows them, if it has any."""
    learnt = model.learnt_
    if not (columns := _by_column(learnt)) or isinstance(learnt.explainer, Absent):
        return Importance(pd.Series(dtype=float), pd.DataFrame(), pd.Series(dtype=float))
    order = np.random.default_rng(0).permutation(len(data))
    count = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    sizes = pd.Series(data.domain).value_counts()
    largest = sizes.index[(sizes >= _FEWEST_TASK_ROWS) & (tasks is not None)][:_MOST_TASKS]
    each = max(count // _MOST_TASKS, 2 * _FEWEST_TASK_ROWS)
    rows = np.unique(
        np.concatenate([order[:count], *(order[data.domain[order] == task][:each] for task in largest)])
    )
    with silenced():
        query = query_of(model, data.take(rows).x, None if tasks is None else tasks[rows])
    frames = [frame.iloc[:, 1:].abs() for frame in query.contributions()]
    if learnt.target.columns()[0].kind == "classification":
        frames = [100 * frame for frame in frames]
    elif len(frames) > 1:
        frames = [
            100 * frame / (own.std() + 1e-12) for frame, own in zip(frames, query.answers.T, strict=True)
        ]
    by_row = pd.concat(frames).groupby(level=0).mean()
    overall = by_row[np.isin(rows, order[:count])].mean().sort_values(ascending=False, kind="stable")
    overall = overall[overall > 0]
    by_task = by_row[overall.index].groupby(data.domain[rows]).mean().reindex(largest).T
    inputs = set(learnt.column_names().values()) - set(learnt.schema.tasks)
    return Importance(overall, by_task, overall[overall.index.isin(inputs)])


def shifts(learnt: EstimatorState, source: object, target: object) -> pd.Series:
    """Each column's Kolmogorov-Smirnov distance between the domains, in points, the largest first."""
    if not (columns := _by_column(learnt)):
        return pd.Series(dtype=float)
    a, b = (learnt.encoder.checked_transform(X) for X in (source, target))
    gaps = 100 * scipy.stats.ks_2samp(a, b, method="asymp").statistic
    # Scores were learnt from the source's labels, and so always differ between it and other rows.
    described = learnt.encoder.describe()
    gaps[[str(feature.get("derived")).startswith("score") for feature in described]] = 0  # type: ignore[attr-defined]
    found = {name: gaps[features].max() for name, features in columns.items()}
    return pd.Series(found).sort_values(ascending=False, kind="stable")
