"""Which columns a model relies on, and which differ between two domains. Neither needs labels."""

import numpy as np
import pandas as pd
import scipy.stats

from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.methods.models import outputs_of

ROWS = 512  # that are worth passing to `reliance`
_MOST_COLUMNS, _MOST_LIKE_COLUMNS = 300, 99  # more are pixels or deep features, of which none stands out


def _by_column(learnt: EstimatorState) -> dict[str, list[int]]:
    """Each column's features. Empty unless the model takes a table with columns worth naming."""
    found: dict[str, list[int]] = {}
    if not isinstance(encoder := learnt.encoder, TableEncoder):
        return found
    for i, feature in enumerate(encoder.describe()):
        found.setdefault(str(feature.get("column", feature.get("is_missing"))), []).append(i)
    most = _MOST_COLUMNS if encoder.schema.columns and not learnt.scaling.by_row else _MOST_LIKE_COLUMNS
    return found if 1 < len(found) <= most else {}


def reliance(learnt: EstimatorState, X: object, group: np.ndarray) -> pd.Series:
    """Each column's permutation importance, the largest first: how far the answers move when it is shuffled.

    For classes that is points of probability; for a number, the label's units; for several, percent of the
    answers' own deviation.
    """
    if not (columns := _by_column(learnt)):
        return pd.Series(dtype=float)
    x, order = learnt.encoder.checked_transform(X), np.random.default_rng(0).permutation(len(group))

    def answers(shuffled: list[int]) -> np.ndarray:
        own = x.copy()
        own[:, shuffled] = x[order][:, shuffled]
        return learnt.target.link(outputs_of(learnt.model, learnt.scaling.transform(own), group), group)

    before, parts = answers([]), learnt.target.columns()

    def distance(after: np.ndarray) -> float:
        change = np.abs(after - before)
        if parts[0].kind == "classification":
            return float(100 * change.sum(-1).mean() / 2)
        return float(change.mean() if len(parts) == 1 else 100 * (change / (before.std(0) + 1e-12)).mean())

    moved = {name: distance(answers(features)) for name, features in columns.items()}
    return pd.Series(moved).sort_values(ascending=False, kind="stable")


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
