"""Where training runs: the devices, and what else changes a result only by rounding."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from typing import Any, TypeAlias

import jax

from hgnn_jax.core.defaults import CHECKPOINT_SECONDS
from hgnn_jax.core.types import PathLike
from hgnn_jax.training.accelerators import start_devices

Devices: TypeAlias = tuple[jax.Device, ...]


@dataclasses.dataclass(frozen=True)
class Runtime:
    """Settings that change where and how safely a fit runs, and its result only by rounding."""

    devices: Devices | None = None  # None: every device of every host
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    checkpoint_at_end: bool = True
    tensorboard: PathLike | None = None  # a folder for each job's losses; "" is one in a command's output
    checks_folders: bool = True  # whether several hosts are to make sure that they share a fit's checkpoints


_current: contextvars.ContextVar[Runtime | None] = contextvars.ContextVar("runtime", default=None)


def current() -> Runtime:
    return _current.get() or Runtime()


def training_devices() -> Devices:
    start_devices()
    return tuple(current().devices or jax.devices())


def local_devices() -> Devices:
    return tuple(d for d in training_devices() if d.process_index == jax.process_index())


def host_device() -> jax.Device:
    """This host's CPU, unless `JAX_PLATFORMS` leaves it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return local_devices()[0]


def is_first_host() -> bool:
    start_devices()
    return jax.process_index() == 0


@contextlib.contextmanager
def runtime(**changes: Any) -> Iterator[None]:
    """Changes fields of `Runtime` for the fits inside: `with runtime(devices=jax.devices()[:2]):`."""
    token = _current.set(dataclasses.replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
