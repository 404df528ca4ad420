"""The errors that a user can put right. Their messages are fit to show without a traceback."""

from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Bad data or settings. The message names the cause and is fit to show without a traceback."""


class Damaged(InputError):
    """A file of the library's own is no longer as it was written."""


class UnusedSettings(InputError):
    """Settings were given that the method has no use for."""

    def __init__(self, message: str, names: Collection[str] = ()):
        super().__init__(message)
        self.names = names


class NonFiniteLoss(FloatingPointError):
    """A term of the loss became infinite or NaN."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quotes the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {listing(choices, len(choices))}, not {value!r}")
