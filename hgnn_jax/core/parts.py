"""Parts: typed records that JAX can trace, and that can be saved."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

import jax

from hgnn_jax.core.io import serialization


def static(*, default: object = dataclasses.MISSING) -> Any:
    """A field that JAX does not trace, such as a size, a flag or a name. It is saved as readable JSON."""
    return dataclasses.field(default=default, metadata={"static": True})


def static_dict() -> Any:
    """A `static` field that is an empty dict by default."""
    return dataclasses.field(default_factory=dict, metadata={"static": True})


def unsaved() -> Any:
    """A `static` field for what cannot be saved, such as code. It is None in a loaded part."""
    return dataclasses.field(default=None, metadata={"static": True, "unsaved": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Part:
    """A subclass is a frozen dataclass and a pytree: `class Linear(Model, saved_as="mine.linear"): ...`.

    Its fields may hold arrays, numbers, text, None, other parts, and lists, tuples and dicts of those.
    `saved_as` names the class in saved files, which then outlive its being moved or renamed.
    """

    saved_as: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        cls.saved_as = saved_as or serialization.full_name(cls)
        serialization.saved_as(cls.saved_as)(cls)
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_dataclass(cls)
