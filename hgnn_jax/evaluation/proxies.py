"""What can be measured of an adapter without target labels. None of it is accuracy."""

import numpy as np
import pandas as pd

from hgnn_jax.data.dataset import Dataset
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.evaluation.baselines import logistic_regression
from hgnn_jax.evaluation.splits import training_rows

_MOST_ROWS = 1000  # from each side, which bounds the cost
_FEWEST_DISTINCT_ROWS = 4  # on each side, to have two for training and two for scoring


def class_shares(codes: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(codes, minlength=classes) / len(codes)


def features_of_both(model: Adapter, source: Dataset, target: Dataset) -> np.ndarray:
    """The source's rows, then the target's, each as the model treats that side."""
    return np.concatenate([model.transform(source.x, domain=source.domain), model.transform(target.x)])


def separability(model: Adapter, source: Dataset, target: Dataset) -> float:
    """The held-out balanced accuracy of telling the two sides apart from the model's features."""
    rows = min(_MOST_ROWS, len(source), len(target))
    source, target = source.sample(rows), target.sample(rows)
    keys = [side.row_keys().astype(str) for side in (source, target)]
    if min(len(set(side)) for side in keys) < _FEWEST_DISTINCT_ROWS:
        return np.nan
    x, side = features_of_both(model, source, target), np.repeat([0, 1], rows)
    x = x / (x.std() + 1e-12)
    train = training_rows(np.concatenate(keys), [side], 0.5, 0)
    right = logistic_regression(x[train], side[train]).predict(x[~train]) == side[~train]
    return float(pd.Series(right).groupby(side[~train]).mean().mean())
