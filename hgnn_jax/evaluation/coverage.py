"""How often intervals and sets held the true label of held-out rows, and how large they were."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.estimators.query import Query
from hgnn_jax.evaluation.outcomes import Truth
from hgnn_jax.schema import labels

COVERAGE = 0.9  # that a report checks


class Coverage(NamedTuple):
    """An entry for each label of a row that the model could make a promise for."""

    row: np.ndarray
    label: np.ndarray
    is_covered: np.ndarray
    size: np.ndarray  # the interval's width, or the number of classes

    @classmethod
    def of(cls, query: Query, truths: Sequence[Truth], rows: np.ndarray) -> Self:
        """For the `query` of these `rows`. It raises `InputError` if the model promises nothing for any."""
        regions, parts = query.regions(COVERAGE), []
        if not any(region.is_promised.any() for region in regions):
            raise InputError(regions[0].shortfall)
        for i, (truth, part, region) in enumerate(
            zip(truths, query.state.target.columns(), regions, strict=True)
        ):
            true, extent = truth.coded[rows], region.extent
            if isinstance(part, Classes) and truth.classes is not None:
                is_true = labels.positions(part.names, truth.classes) == true[:, None]
                is_covered, size = (extent & is_true).any(1), extent.sum(1)
            else:
                is_covered, size = (extent[:, 0] <= true) & (true <= extent[:, 1]), np.ptp(extent, axis=1)
            kept = region.is_promised & ~np.isnan(true)
            parts.append((rows[kept], np.full(kept.sum(), i), is_covered[kept], size[kept]))
        return cls.end_to_end(parts)

    @classmethod
    def end_to_end(cls, parts: Sequence[Sequence[np.ndarray]]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))
