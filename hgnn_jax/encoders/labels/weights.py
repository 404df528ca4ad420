"""How much each row counts in training: its own weight, times that of its class."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import cast

import numpy as np

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.schema import labels


def _factors(class_weight: object, names: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The weight of each class of one label. `totals` are the classes' summed row weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a weight for each class, not {class_weight!r}")
    factors = np.ones(len(names))
    for name, weight in class_weight.items():
        (index,) = labels.positions(np.array([name], object), names)
        if index < 0:
            raise InputError(f"class_weight names {str(name)!r}, but the classes are {listing(names)}")
        if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
            raise InputError(f"the class_weight of {str(name)!r} must be a number above 0, not {weight!r}")
        factors[index] = weight
    return factors


def training_weights(
    target: Target, coded: np.ndarray, sample_weight: np.ndarray | None, class_weight: object
) -> np.ndarray | None:
    """The weights in the shape of `coded`: 0 at a gap, and 1 on average. None if all count the same.

    With several labels, `class_weight` serves each of them, or is a list with an entry for each.
    """
    if sample_weight is None and class_weight is None:
        return None
    parts, columns = target.columns(), coded.reshape(len(coded), -1)
    is_list = isinstance(class_weight, list | tuple)
    by_label = cast(Sequence[object], class_weight) if is_list else [class_weight] * len(parts)
    if len(by_label) != len(parts):
        raise InputError(f"class_weight has {len(by_label)} entries for {len(parts)} labels")
    weights = np.zeros(columns.shape, np.float32)
    for i, (part, wanted) in enumerate(zip(parts, by_label, strict=True)):
        known = ~np.isnan(columns[:, i])
        own = np.ones(known.sum()) if sample_weight is None else sample_weight[known] / sample_weight.max()
        if wanted is not None and isinstance(part, Classes):
            codes = columns[known, i].astype(int)
            own = own * _factors(wanted, part.names, np.bincount(codes, own))[codes]
        weights[known, i] = own / own.mean()
    return None if (weights[~np.isnan(columns)] == 1).all() else weights.reshape(coded.shape)
