"""Everything that a fit leaves with an estimator, as one record. It is what gets saved."""

import logging
from typing import TypeVar

import numpy as np

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import Part, static
from hgnn_jax.core.types import JsonObject, PyTree
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.labels.targets import Target
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.drift.summaries import Summaries
from hgnn_jax.estimators.explanations import Explainer
from hgnn_jax.methods.adaptation.novelty.base import Novelty
from hgnn_jax.methods.adaptation.suggestions import KnownRows
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.conformal.calibration import Calibration
from hgnn_jax.methods.models import Model
from hgnn_jax.schema.schema import Schema
from hgnn_jax.training.loop import History

T = TypeVar("T")


class Absent(Part, saved_as="absent"):
    """Stands for a part that a model lacks."""

    reason: str = static()


_OLDER = Absent("it was saved by an earlier release, which kept nothing for that; fit it again")


def present(part: T | Absent, purpose: str) -> T:
    if isinstance(part, Absent):
        raise InputError(f"this model cannot {purpose}: {part.reason}")
    return part


class EstimatorState(Part, saved_as="estimator_state"):
    """The first five fields make a prediction, in their order. The rest says more about it."""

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
    calibration: Calibration | Absent = _OLDER
    explainer: Explainer | Absent = _OLDER
    summaries: Summaries | Absent = _OLDER
    labelled_target_rows: KnownRows | None = None  # of an adapter, which does not suggest them again

    def column_names(self) -> dict[str, str]:
        """The user's name for each of the encoder's columns. Positions differ if the tasks had one."""
        if not isinstance(self.encoder, TableEncoder):
            return {}
        own, given = self.encoder.schema.names or self.encoder.numeric_names, self.schema.feature_names
        return dict(
            zip(own, given if len(given) == len(own) and set(given) != set(own) else own, strict=True)
        )

    def encode(self, X: object) -> np.ndarray:
        """The model's input for these rows."""
        return self.scaled(self.encoder.checked_transform(X))

    def scaled(self, features: np.ndarray) -> np.ndarray:
        note_bounds(self.encoder, self.scaling, features)
        return self.scaling.transform(features)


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
