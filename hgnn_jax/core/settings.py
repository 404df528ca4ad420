"""A setting is one field of a dataclass. Its check, its flag and its line of help all come from there."""

import dataclasses
import math
import textwrap
from collections.abc import Collection
from numbers import Integral, Real
from types import UnionType
from typing import Literal, TypeVar, Union, get_args, get_origin

from hgnn_jax.core.errors import InputError, check_choice

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Setting:
    """All that is known of one setting."""

    help: str
    metavar: str | None = None  # what `--help` calls its value
    choices: Collection[str] = ()
    least: int = 1  # of a whole number
    below: float = math.inf  # of a real number, which starts at 0
    none_is_default: bool = True  # whether None may stand for the default, where that is no choice
    # From the field:
    name: str = ""
    default: object = None
    type: object = None  # its annotation, less `| None`

    def checked(self, value: object) -> object:
        """`value`, if this setting may have it."""
        if value is None and (self.default is None or (self.none_is_default and not self.choices)):
            return self.default
        if self.choices:
            check_choice(self.name, value, self.choices)
        elif self.type is int and not (isinstance(value, Integral) and int(value) >= self.least):
            raise InputError(f"{self.name} must be a whole number, {self.least} or more, not {value!r}")
        elif self.type is float and not (isinstance(value, Real) and 0 <= float(value) < self.below):
            raise InputError(f"{self.name} must be a number from 0 up to {self.below}, not {value!r}")
        elif self.type is bool and value not in (True, False):
            raise InputError(f"{self.name} must be True or False, not {value!r}")
        return value


def setting(
    default: T,
    help: str,
    metavar: str | None = None,
    *,
    choices: Collection[str] = (),
    least: int = 1,
    below: float = math.inf,
    none_is_default: bool = True,
) -> T:
    """Declares a field. A `Literal` type lists its choices; give `choices` only for a set that can grow."""
    about = Setting(help, metavar, choices, least, below, none_is_default)
    return dataclasses.field(default=default, metadata={"setting": about})


def _without_none(annotation: object) -> object:
    """`int` from `int | None`."""
    return get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation


def declared(record: type) -> dict[str, Setting]:
    """The settings of a dataclass by name, the positional ones first."""
    found = {}
    for field in sorted(dataclasses.fields(record), key=lambda field: field.kw_only is True):
        about, annotation = field.metadata["setting"], _without_none(field.type)
        listed = get_args(annotation) if get_origin(annotation) is Literal else ()
        found[field.name] = dataclasses.replace(
            about,
            name=field.name,
            default=field.default,
            type=annotation,
            choices=about.choices or listed,
        )
    return found


def checked(record: type[T], holder: object) -> T:
    """A new `record` with the values that `holder`, such as an estimator, has now; each is checked."""
    return record(**{name: about.checked(getattr(holder, name)) for name, about in declared(record).items()})


def arguments_section(record: type) -> str:
    """The `Args:` part of a docstring."""
    lines = ["Args:"]
    for name, about in declared(record).items():
        choices = f" One of {', '.join(about.choices)}." if about.choices else ""
        text = f"{name}: {about.help}.{choices}"
        lines += textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
    return "\n".join(lines)


def changed_settings(settings: object) -> set[str]:
    """The names of the settings that differ from their defaults."""
    defaults = {name: about.default for name, about in declared(type(settings)).items()}
    return {
        name
        for name, default in defaults.items()
        if (value := getattr(settings, name)) is not None and (default is None or value != default)
    }
