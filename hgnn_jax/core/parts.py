"""Typed records that JAX can trace and that save themselves, without pickling.

A part packs into JSON and named arrays. The JSON names each part's class by a key in `_CLASSES`; a file
cannot make anything be imported or called that the program has not itself defined as a part.
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, ClassVar, dataclass_transform

import jax
import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import JsonObject

_CLASSES: dict[str, type["Part"]] = {}


def static(*, default: object = dataclasses.MISSING) -> Any:
    """A field that JAX does not trace, such as a size, a flag or a name. It is saved as readable JSON."""
    return dataclasses.field(default=default, metadata={"static": True})


def static_dict() -> Any:
    """A `static` field that is an empty dict by default."""
    return dataclasses.field(default_factory=dict, metadata={"static": True})


def unsaved() -> Any:
    """A `static` field for what cannot be saved, such as code. It is None in a loaded part."""
    return dataclasses.field(default=None, metadata={"static": True, "unsaved": True})


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Part:
    """A subclass is a frozen dataclass and a pytree: `class Linear(Model, saved_as="mine.linear"): ...`.

    Its fields may hold arrays, numbers, text, None, other parts, and lists, tuples and dicts of those.
    `saved_as` names the class in saved files, which then outlive its being moved or renamed.
    """

    saved_as: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        cls.saved_as = saved_as or _full_name(cls)
        holder = _CLASSES.get(cls.saved_as, cls)
        if _full_name(holder) != _full_name(cls):  # the same name again is a notebook's cell, run twice
            raise InputError(
                f"{_full_name(holder)} is already saved as {cls.saved_as!r}; choose another name"
            )
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_dataclass(cls)
        _CLASSES[cls.saved_as] = cls


def pack(value: object, arrays: dict[str, np.ndarray] | None, path: str = "") -> object:
    """The JSON for `value`. Arrays of numbers go into `arrays` under their path, unless that is None."""
    if isinstance(value, Part):
        fields: JsonObject = {"$part": value.saved_as}
        for field in dataclasses.fields(value):  # type: ignore[arg-type]
            if field.metadata.get("unsaved"):
                continue
            store = None if field.metadata.get("static") else arrays
            fields[field.name] = pack(getattr(value, field.name), store, f"{path}/{field.name}")
        return fields
    if isinstance(value, np.ndarray | jax.Array):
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
    """Undoes `pack`."""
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
