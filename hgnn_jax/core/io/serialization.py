"""Records as JSON and named arrays, without pickling.

The JSON names each record's class by its registered name. A file cannot make anything be imported or called
that the program has not itself registered.
"""

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import JsonObject

T = TypeVar("T")

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def saved_as(name: str) -> Callable[[type[T]], type[T]]:
    """A decorator that lets a dataclass be saved, under a name that outlives its being moved or renamed."""

    def register(cls: type[T]) -> type[T]:
        holder = _CLASSES.get(name, cls)
        if full_name(holder) != full_name(cls):  # the same name again is a notebook's cell, run twice
            raise InputError(f"{full_name(holder)} is already saved as {name!r}; choose another name")
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def pack(value: object, arrays: dict[str, np.ndarray] | None, path: str = "") -> object:
    """The JSON for `value`. Arrays of numbers go into `arrays` under their path, unless that is None."""
    if type(value) in _NAMES:
        fields: JsonObject = {"$part": _NAMES[type(value)]}
        for field in dataclasses.fields(value):  # type: ignore[arg-type]
            if field.metadata.get("unsaved"):
                continue
            store = None if field.metadata.get("static") else arrays
            fields[field.name] = pack(getattr(value, field.name), store, f"{path}/{field.name}")
        return fields
    if hasattr(value, "__array_namespace__") and not isinstance(value, np.generic):
        return _pack_array(np.asarray(value), arrays, path)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") and "/" not in key for key in value):
            return {key: pack(item, arrays, f"{path}/{key}") for key, item in value.items()}
        return {"$items": pack([list(pair) for pair in value.items()], arrays, path)}
    if isinstance(value, list):
        return [pack(item, arrays, f"{path}/{i}") for i, item in enumerate(value)]
    if type(value) is tuple:  # not a named tuple, which would come back without its names
        return {"$tuple": pack(list(value), arrays, path)}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"cannot save {path.lstrip('/')}, a {type(value).__name__}: nothing is ever pickled")


def _pack_array(array: np.ndarray, arrays: dict[str, np.ndarray] | None, path: str) -> JsonObject:
    is_for_orbax = array.dtype.kind not in "OUSmM" and array.ndim > 0 and array.size > 0
    if arrays is None or not is_for_orbax:
        return {"$values": array.tolist(), "dtype": array.dtype.str, "shape": array.shape}
    arrays[path.lstrip("/")] = array
    return {"$array": path.lstrip("/")}


def unpack(packed: object, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value that `pack` was given."""
    if isinstance(packed, list):
        return [unpack(item, arrays) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if "$array" in packed:
        return arrays[packed["$array"]]
    if "$values" in packed:
        return np.array(packed["$values"], packed["dtype"]).reshape(packed["shape"])
    if "$tuple" in packed:
        return tuple(unpack(packed["$tuple"], arrays))
    if "$items" in packed:
        return dict(unpack(packed["$items"], arrays))
    fields = {key: unpack(item, arrays) for key, item in packed.items()}
    name = fields.pop("$part", None)
    if name is not None and name not in _CLASSES:
        raise InputError(f"it needs the part {name!r}; first import the module that defines it")
    return fields if name is None else _CLASSES[name](**fields)
