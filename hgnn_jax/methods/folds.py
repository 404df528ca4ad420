"""Dealing rows into folds."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold


def stratified_folds(count: int, *strata: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each row's fold. Every stratum is spread evenly, those of the first array before the others.

    Unlike scikit-learn's `StratifiedKFold`, it takes strata of one row, and numbers to spread by rank.
    """
    order = np.lexsort([np.random.default_rng(seed).random(len(strata[0])), *reversed(strata)])
    return (np.argsort(order) % count).astype(np.int32)


def group_folds(count: int, groups: np.ndarray) -> np.ndarray:
    """Each row's fold, with every group in one. There are fewer folds if there are fewer groups."""
    fold = np.zeros(len(groups), np.int32)
    splits = GroupKFold(min(count, len(pd.unique(groups)))).split(fold, groups=pd.factorize(groups)[0])
    for index, (_, rows) in enumerate(splits):
        fold[rows] = index
    return fold
