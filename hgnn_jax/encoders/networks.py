"""A user's own linen module as an encoder. It starts from random weights, and trains with the model."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.collectives import AXIS
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.parts import static, unsaved
from hgnn_jax.core.types import Params
from hgnn_jax.encoders.base import Traced
from hgnn_jax.encoders.tuning import Examples, Trainable, Tunable
from hgnn_jax.training.blocks import over_rows
from hgnn_jax.training.placement import local_devices

# The usual names of the argument that says whether this is training, and its value if it is.
_IN_TRAINING = {"train": True, "training": True, "is_training": True, "deterministic": False}
_COLLECTIONS = ("params", "batch_stats")


@dataclasses.dataclass(frozen=True)
class _Caller:
    """Calls the module as a backbone is called, and gives a flat row of features for each example."""

    module: nn.Module = dataclasses.field(hash=False)  # one with a list among its fields has no hash

    def _mode(self, is_training: bool) -> dict[str, bool]:
        taken = inspect.signature(self.module.__call__).parameters
        return {name: value == is_training for name, value in _IN_TRAINING.items() if name in taken}

    def init(self, seed: Array, x: Array) -> Params:
        keys = dict(zip(("params", "dropout"), jax.random.split(jax.random.key(seed)), strict=True))
        return dict(self.module.init(keys, x, **self._mode(False)))  # type: ignore[arg-type]

    def __call__(self, variables: Params, x: Array) -> Array:
        found = self.module.apply(variables, x, **self._mode(False))  # type: ignore[arg-type]
        return cast(Array, found).reshape(x.shape[0], -1)

    def apply(
        self, variables: Params, x: Array, mask: Array, *, mutable: Sequence[str], rngs: Mapping[str, Array]
    ) -> tuple[Array, Params]:
        """The features and new statistics in training. Padding is filled with copies of real rows."""
        real = jnp.argsort(~mask, stable=True)[np.arange(len(x)) % jnp.maximum(mask.sum(), 1)]
        x = x[jnp.where(mask, np.arange(len(x)), real)]
        keys = {name: jax.random.fold_in(key, jax.lax.axis_index(AXIS)) for name, key in rngs.items()}
        found, changed = self.module.apply(variables, x, mutable=mutable, rngs=keys, **self._mode(True))  # type: ignore[arg-type]
        return found.reshape(len(x), -1), jax.lax.pmean(changed, AXIS)


_init = jax.jit(_Caller.init, static_argnums=0)


def _array(X: object, what: str) -> np.ndarray:
    try:
        x = np.asarray(X)
    except ValueError as error:
        raise InputError(f"the rows of {what} differ in their shapes") from error
    if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
        raise InputError(f"with a linen module as encoder, {what} must be an array of numbers [rows, ...]")
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
        raise InputError(f"{what}: row {finite.argmin()} (counting from 0) has a gap or an infinity")
    return x.astype(jax.dtypes.canonicalize_dtype(x.dtype), copy=False)


class Network(Tunable, saved_as="network"):
    """An encoder around a linen module. Its weights are saved; the module must be given again on loading."""

    module: nn.Module | None = unsaved()
    seed: int = static(default=0)
    name: str = static(default="")  # of the module's class
    shape: tuple[int, ...] = static(default=())  # of one example
    dtype: str = static(default="")
    variables: Params | None = None

    auto_scaling: ClassVar[ScalingName] = "rows"
    is_pretrained: ClassVar[bool] = False

    def fit(self, X: object, what: str = "X") -> Self:
        x, name = _array(X, what), type(self.module).__name__
        with jax.default_device(local_devices()[0]):
            variables = jax.device_get(_init(self._caller(), np.uint32(self.seed), x[:1]))
        if others := sorted(set(variables) - set(_COLLECTIONS)):
            raise InputError(f"{name} may have params and batch_stats, but it also has {listing(others)}")
        return dataclasses.replace(
            self, name=name, shape=x.shape[1:], dtype=x.dtype.name, variables=variables
        )

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        x = _array(X, what)
        if x.shape[1:] != self.shape:
            raise InputError(f"the rows of {what} have shape {x.shape[1:]}, and the model's {self.shape}")
        return over_rows(self._caller(), self.variables, x).astype(np.float32)

    def with_module(self, module: nn.Module | None) -> Self:
        """A copy of a loaded encoder with its `module`, whose shapes must match the saved weights."""
        loaded = dataclasses.replace(self, module=module)
        example = jax.ShapeDtypeStruct((1, *self.shape), self.dtype)
        wanted = jax.eval_shape(loaded._caller().init, np.uint32(0), example)
        if jax.tree.map(np.shape, wanted) != jax.tree.map(np.shape, self.variables):
            raise InputError(f"this encoder's weights do not match those of the {self.name} that was saved")
        return loaded

    def describe(self) -> str:
        return f"what {self.name} takes: {self.dtype} of shape {self.shape} for each row"

    def traced(self, features: int) -> Traced:
        return Traced(self.shape, self.dtype, functools.partial(self._caller(), self.variables or {}))

    def weights_digest(self) -> str:
        return digest(np.array([self.name]), *jax.tree.leaves(self.variables))

    def examples(self, X: object) -> Examples:
        x = _array(X, "X")
        return Examples(x, np.array([digest(row) for row in x]))

    def trainable(self) -> Trainable:
        return Trainable(cast(nn.Module, self._caller()), {"params": {}, **(self.variables or {})}, rate=1.0)

    def loader(self, items: np.ndarray, seed: int) -> Callable[[np.ndarray, int, np.ndarray], np.ndarray]:
        return lambda rows, step, slots: items[rows]

    def with_variables(self, variables: Params) -> Self:
        return dataclasses.replace(self, variables=variables)

    def _caller(self) -> _Caller:
        if not isinstance(self.module, nn.Module):
            raise InputError(
                f"this model was trained with the linen module {self.name}; open it in Python, with "
                f"hgnn_jax.load(path, encoder={self.name}(...))"
            )
        return _Caller(self.module)
