"""Training and test splits that keep exact duplicates on one side."""

import math

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.dataset import Dataset


def check_fraction(fraction: float) -> None:
    if not 0 < fraction < 1:
        raise InputError(f"the training fraction must lie between 0 and 1, not {fraction}")


def training_rows(keys: np.ndarray, strata: list[np.ndarray], fraction: float, seed: int) -> np.ndarray:
    """A mask with `fraction` of every stratum, rounded up, as nearly as duplicates allow.

    Rows with equal `keys` stay together, across strata too, and every stratum gets a training row.
    """
    check_fraction(fraction)
    group, distinct = pd.factorize(keys)
    side = np.zeros(len(distinct), np.int8)  # 1 training, -1 test, 0 not yet placed
    rng = np.random.default_rng(seed)
    for _, part in pd.Series(group).groupby(strata, sort=False):
        members, sizes = np.unique(part, return_counts=True)
        wanted = math.ceil(fraction * len(part) - 1e-9) - sizes[side[members] == 1].sum()
        free = rng.permutation(np.flatnonzero(side[members] == 0))
        side[members[free]] = np.where(np.cumsum(sizes[free]) - sizes[free] < wanted, 1, -1)
        if not (side[members] == 1).any():
            side[rng.choice(members)] = 1
    if (side == 1).all():
        raise InputError(
            "there are too few distinct rows to hold any out; add rows or lower --train-fraction"
        )
    return side[group] == 1


def _rarest(y: np.ndarray) -> np.ndarray:
    """A stratum for each row of several labels: the rarest of its values, so that training sees them all."""
    codes = np.column_stack([pd.factorize(column)[0] for column in y.T])  # -1 at a gap
    sizes = np.column_stack([np.bincount(column + 1)[column + 1] for column in codes.T])
    label = np.where(codes < 0, len(y) + 1, sizes).argmin(1)
    return codes[np.arange(len(y)), label] * y.shape[1] + label


def strata_of(data: Dataset) -> list[np.ndarray]:
    """The groupings that a split divides in proportion: the tasks, and any classes."""
    y = data.labels()
    if data.kind != "regression":
        return [data.domain, y if y.ndim == 1 else _rarest(y)]
    return [data.domain] if y.ndim == 1 else [data.domain, _rarest(np.where(pd.isna(y), np.nan, 1))]
