"""Everything that a fit leaves with an estimator, as one record. It is what gets saved."""

import numpy as np

from hgnn_jax.core.parts import Part, static
from hgnn_jax.core.types import JsonObject, PyTree
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.encoders.targets import Target
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.models import Model
from hgnn_jax.training.loop import History


class FileLayout(Part, saved_as="file_layout"):
    """How a command read the training file, so that it can read others like it."""

    label: str | None = static()
    task: str | None = static()
    ignore: tuple[str, ...] = static()
    columns: tuple[str, ...] = static()


class Learnt(Part, saved_as="learnt"):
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
    file_layout: FileLayout | None = None

    def encode(self, X: object) -> np.ndarray:
        """The model's input for these rows."""
        return self.scaling.transform(self.encoder.checked_transform(X))
