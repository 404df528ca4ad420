"""Where training runs: devices, hosts, the compilation cache, and termination."""

import contextlib
import contextvars
import dataclasses
import signal
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

import jax

from hgnn_jax.core.defaults import CHECKPOINT_SECONDS
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.files import cache_folder

Devices: TypeAlias = tuple[jax.Device, ...]


@dataclasses.dataclass(frozen=True)
class Runtime:
    """Settings that change where and how safely a fit runs, and its result only by rounding."""

    devices: Devices | None = None  # None: every device of every host
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    checkpoint_at_end: bool = True
    tensorboard: PathLike | None = None  # a folder for each job's losses; "" is one in a command's output


_current: contextvars.ContextVar[Runtime | None] = contextvars.ContextVar("runtime", default=None)
termination = threading.Event()


class Terminated(SystemExit):
    """SIGTERM arrived, and the run has saved what it needs in order to continue."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def current() -> Runtime:
    return _current.get() or Runtime()


def training_devices() -> Devices:
    return tuple(current().devices or jax.devices())


def local_devices() -> Devices:
    return tuple(d for d in training_devices() if d.process_index == jax.process_index())


def is_first_host() -> bool:
    return jax.process_index() == 0


@contextlib.contextmanager
def runtime(**changes: Any) -> Iterator[None]:
    """Changes fields of `Runtime` for the fits inside: `with runtime(devices=jax.devices()[:2]):`."""
    token = _current.set(dataclasses.replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def deferring_termination(active: bool = True) -> Iterator[None]:
    """Turns SIGTERM into the `termination` flag, so that the work inside can save before it stops."""
    if not active or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: termination.set())
    try:
        yield
        if termination.is_set():
            raise Terminated
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
        termination.clear()


def use_compilation_cache() -> None:
    """Keeps compiled programs between runs, in JAX's own cache folder if the user has set one."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


def join_hosts(where: str) -> None:
    """Joins a run on several hosts. `where` is `auto` (Cloud TPU, Slurm) or `HOST:PORT,COUNT,INDEX`."""
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    if where == "auto":
        jax.distributed.initialize()
        return
    address, *numbers = where.split(",")
    if len(numbers) != 2 or not all(map(str.isdigit, numbers)) or int(numbers[1]) >= int(numbers[0]):
        raise InputError(f"--distributed takes HOST:PORT,COUNT,INDEX with INDEX below COUNT, not {where!r}")
    jax.distributed.initialize(
        coordinator_address=address,
        coordinator_bind_address=address,
        num_processes=int(numbers[0]),
        process_id=int(numbers[1]),
        cluster_detection_method="deactivate",
    )
