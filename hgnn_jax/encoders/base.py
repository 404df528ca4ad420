"""What an encoder is. Only `transform` has to be written; the rest has defaults."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.parts import Part
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.matrices import numbers


class Layout(NamedTuple):
    """The columns that an encoder was fitted on."""

    width: int
    names: tuple[str, ...] = ()  # none: columns go by position


class TrainingLabels(NamedTuple):
    """The training rows' labels, for an encoder that learns from them."""

    y: (
        np.ndarray
    )  # [rows, columns]: indicators of classes, or standard scores; NaN where not to be learnt from
    task: np.ndarray  # [rows]
    fold: np.ndarray | None = None  # [rows]: rows that are not independent share one. None: all rows are


LabelSource: TypeAlias = Callable[
    [int], TrainingLabels
]  # takes the number of rows, to check the labels against


class Traced(NamedTuple):
    """The share of an encoder's work that is JAX, and so goes inside an exported model."""

    shape: tuple[int, ...]  # of one row
    dtype: DTypeLike
    apply: Callable[[Array], Array]


class Encoder(Part):
    """Learns how inputs become numbers, does it, and says what it did. Its fields are what gets saved.

    `what` names the input in messages: "X", "the source" or "the target".
    """

    auto_scaling: ClassVar[ScalingName] = "auto"  # what `scaling="auto"` means for these numbers

    def for_inputs(self, inputs: Sequence[object]) -> Self:
        """A copy that is to read all these inputs alike, though it will be fitted on the first alone."""
        return self

    def fit(self, X: object, what: str = "X") -> Self:
        """A copy that has learnt from the training inputs whatever `transform` needs."""
        return self

    def fit_with_labels(self, X: object, teacher: LabelSource, what: str = "X") -> tuple[Self, np.ndarray]:
        """The fitted copy, and the numbers to train on. No row's may depend on that row's own label."""
        fitted = self.fit(X, what)
        return fitted, fitted.checked_transform(X, what)

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        """Finite numbers `[rows, features]`."""
        raise NotImplementedError

    def checked_transform(self, X: object, what: str = "X") -> np.ndarray:
        """`transform`, as the estimators call it: the result is checked, and made dense floats."""
        x = self.transform(X, what)
        where = f"{what}, as {type(self).__name__} encodes it"
        if not (isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype in (np.float32, np.float64)):
            x = numbers(x if hasattr(x, "dtype") else np.asarray(x), where)
        if not (finite := np.isfinite(x).all(1)).all():
            raise InputError(f"{where}: row {finite.argmin()} (counting from 0) has a gap or an infinity")
        return x

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray | None:
        """A row for each text, in the space of `transform`'s; None if it reads none. For `class_names`."""
        return None

    def scaling_for(self, setting: ScalingName) -> ScalingName:
        """The scaling to fit to this encoder's numbers, given the user's `scaling`."""
        return self.auto_scaling if setting == "auto" else setting

    def describe(self) -> object:
        """What an exported model's input holds, as JSON."""
        return f"the features that {type(self).__name__}.transform returns"

    def feature_names(self) -> list[str] | None:
        """The column that each feature comes from, for notes; "" for no note. None: they go by number."""
        return None

    def layout(self) -> Layout | None:
        """The number and the names of the input columns, or None if the inputs are no table."""
        return None

    def traced(self, features: int) -> Traced:
        """The part of the encoder that goes into an export. By default none: that takes the `features`."""
        return Traced((features,), np.float32, lambda x: x)

    def with_weights(self, path: PathLike) -> Self:
        """A copy that looks for its pretrained weights, if it has any, at `path`."""
        return self
