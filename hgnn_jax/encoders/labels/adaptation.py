"""The labels of an adaptation: all of the source's, and any that were given for the target."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.schema import labels
from hgnn_jax.schema.missing_labels import MissingLabels


class AdaptationLabels(NamedTuple):
    """The labels and the domains that an adapter's `fit` was given."""

    y: ArrayLike
    domain: ArrayLike | None = None
    y_target: ArrayLike | None = None
    unknown: object = None  # the setting


class EncodedLabels(NamedTuple):
    """The coded labels of the source's rows, and then of the target's."""

    target: Target
    y: np.ndarray  # 0 where there is no label
    is_given: np.ndarray  # a row of the target, with a label
    is_unknown_class: np.ndarray  # with `unknown`: that label is no class of the source
    values: np.ndarray | None  # numeric labels as they were given, with NaN where there is none


def _classes(y: np.ndarray, target_labels: np.ndarray, unknown: object) -> tuple[Classes, np.ndarray]:
    """The classes, and the codes of `y` and then of `target_labels`, with -1 for an unknown class."""
    if labels.are_measurements(y):
        raise InputError(
            f"the labels are {len(pd.unique(y)):,} different numbers, so they look like measurements: "
            "use DomainRegressor, or pass them as text if they are classes"
        )
    target, coded = Classes.fit(y, np.zeros(len(y), int))
    found = labels.positions(target_labels, target.names)
    new = pd.unique(target_labels[found < 0])
    if unknown is not None:
        if others := [name for name in new if str(name) != str(unknown)]:
            log.warning(
                "the source has no class %s; counting those target rows as %r", listing(others), unknown
            )
    elif len(new):
        log.warning("the source has no class %s; learning it from the target's labels alone", listing(new))
        target_labels = np.where(found < 0, target_labels, target.names.astype(object)[found])
        return Classes.fit(
            np.concatenate([y.astype(object), target_labels]), np.zeros(len(y) + len(target_labels), int)
        )
    return target, np.concatenate([coded, found])


def _values(y: np.ndarray, target_labels: np.ndarray, groups: int) -> tuple[Values, np.ndarray]:
    """The coding and the coded values. Every domain gets the source's units, as the target's are unknown."""
    source, coded = Values.fit(y, np.zeros(len(y), int))
    target = source.among(np.zeros(1, int), groups)
    return target, np.concatenate([coded, (target_labels - source.centre) / source.spread], dtype=np.float32)


def encode_adaptation_labels(
    target_type: type[Target], given: AdaptationLabels, group: np.ndarray, missing: MissingLabels
) -> EncodedLabels:
    """The coded labels of all rows. `group` is each row's domain, and the target's is the last."""
    in_target, is_given = group == group.max(), np.zeros(len(group), bool)
    y, rows = labels.as_vector(given.y, int((~in_target).sum()), "the label"), int(in_target.sum())
    target_labels = np.full(rows, np.nan)
    if given.y_target is not None:
        target_labels = labels.as_vector(given.y_target, rows, "the target's label", gaps=True)
        target_labels = missing.in_target(target_labels, y, target_type is Values, given.unknown)
    is_given[in_target] = pd.notna(target_labels)
    if given.y_target is not None and not is_given.any():
        log.warning("y_target is empty in every row, so the target counts as unlabelled")
    target: Target
    values = None
    if target_type is Values:
        target_labels = labels.as_values(target_labels, rows, "the target's label", gaps=True)
        values = np.concatenate([labels.as_values(y, len(y)), target_labels])
        target, known = _values(y, target_labels[pd.notna(target_labels)], group.max() + 1)
    else:
        target, known = _classes(y, target_labels[pd.notna(target_labels)], given.unknown)
    coded = np.zeros(len(group), known.dtype)
    coded[~in_target | is_given] = known
    is_unknown_class = (coded < 0) & (target_type is Classes)
    coded[is_unknown_class] = 0
    return EncodedLabels(target, coded, is_given, is_unknown_class, values)
