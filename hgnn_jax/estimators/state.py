"""Everything that a fit leaves with an estimator, as one record. It is what gets saved."""

import logging

import numpy as np

from hgnn_jax.core.errors import listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import Part, static
from hgnn_jax.core.types import JsonObject, PyTree
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.labels.targets import Target
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.methods.adaptation.shift.novelty import Novelty
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.models import Model
from hgnn_jax.schema.schema import Schema
from hgnn_jax.training.loop import History


class EstimatorState(Part, saved_as="estimator_state"):
    """The first five fields make a prediction, in their order. The rest is for people."""

    encoder: Encoder
    scaling: Scaling
    groups: np.ndarray = static()  # the names of the tasks, or of the sources
    model: Model
    target: Target
    diagnostics: Diagnostics
    params: PyTree
    history: History
    recipe: JsonObject = static()
    schema: Schema = static(default=Schema())  # of the training table, with the columns that are no features
    novelty: Novelty | None = None  # of an adapter for classes

    def encode(self, X: object) -> np.ndarray:
        """The model's input for these rows."""
        x = self.encoder.checked_transform(X)
        note_bounds(self.encoder, self.scaling, x)
        return self.scaling.transform(x)


def note_bounds(encoder: Encoder, scaling: Scaling, x: np.ndarray) -> bool:
    """Names the columns in which `scaling` will not take the values of `x` as they are. True if any."""
    names = encoder.feature_names() or [f"feature {i}" for i in range(x.shape[1])]
    with_outliers, ignored = (
        dict.fromkeys(names[i] for i in found if names[i]) for found in scaling.bounded_columns(x)
    )
    if with_outliers:
        log.warning("bounding values far outside the usual range of column %s", listing(with_outliers))
    if ignored:  # among deep features there are always a few
        level = logging.INFO if scaling.by_row else logging.WARNING
        log.log(level, "ignoring column %s: in training it was constant or empty", listing(ignored))
    return bool(with_outliers or ignored)
