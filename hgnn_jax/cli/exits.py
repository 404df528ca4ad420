"""How a command ends: a status and one line, whatever has stopped it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hgnn_jax.core.errors import InputError, NonFiniteLoss
from hgnn_jax.core.io.buckets import with_addresses
from hgnn_jax.core.termination import Terminated, on_signal

_RETRY_SECONDS = 0.05


class ExitStatus(NamedTuple):
    status: int = 0
    line: str = ""


def failure(cause: object) -> ExitStatus:
    return ExitStatus(1, with_addresses(f"error: {cause}"))


DRIFTED = ExitStatus(3)  # 1 is for an error, and 2 for wrong arguments
TERMINATED = ExitStatus(128 + signal.SIGTERM, "stopped after saving; run the same command again to continue")
INTERRUPTED = ExitStatus(128 + signal.SIGINT, "interrupted; run the same command again to continue")


def _is_exhausted(error: BaseException) -> bool:
    """Whether a device has run out of memory. XLA has no class for that error."""
    return isinstance(error, RuntimeError | ValueError) and any(
        sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Out of memory", "OUT_OF_MEMORY")
    )


def _explained(error: BaseException) -> ExitStatus | None:
    """The exit status for an expected error; None for a bug, which deserves its traceback."""
    if isinstance(error, Terminated):
        return TERMINATED
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, InputError | NonFiniteLoss | OSError):
        return failure(error)
    if type(error).__module__.startswith("gcsfs"):
        return failure(f"the bucket has failed ({error}); run the same command again to continue")
    if isinstance(error, MemoryError):
        return failure("out of memory; use fewer rows or columns, or a smaller batch")
    if _is_exhausted(error):
        return failure(
            "the device is out of memory; lower --batch-size or --image-size, use fewer rows, or stop "
            f"other programs that use it ({str(error).splitlines()[0][:160]})"
        )
    return None


@contextlib.contextmanager
def _stopping_at_sigterm(arrived: threading.Event) -> Iterator[None]:
    """Raises `Terminated` at SIGTERM. That is safe anywhere, as every write is whole or absent."""
    hook = sys.unraisablehook

    def stop() -> None:
        if not arrived.is_set():  # a second one would cut short the clearing up
            arrived.set()
            raise Terminated

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        if isinstance(event.exc_value, Terminated):  # Python drops what is raised while it collects garbage
            arrived.clear()
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
        # After a write has failed, TensorStore reports each other one to the loop that Orbax has closed.
        elif str(event.exc_value) != "Event loop is closed":
            hook(event)

    sys.unraisablehook = unraisable
    with on_signal(signal.SIGTERM, stop):
        yield
    sys.unraisablehook = hook  # not after a failure: those reports come until the process ends


def exit_status_of(work: Callable[[], ExitStatus | None]) -> ExitStatus:
    arrived = threading.Event()
    try:
        with _stopping_at_sigterm(arrived):
            ending = work()
    except BaseException as error:
        # A library that SIGTERM interrupts, as in its import, may raise an error of its own.
        if (ending := TERMINATED if arrived.is_set() else _explained(error)) is None:
            raise
    return ending or ExitStatus()
