"""SIGTERM, which announces a pre-emption: work either stops at once, or saves first."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

termination = threading.Event()  # SIGTERM has arrived


class Terminated(SystemExit):
    """SIGTERM arrived, and the run has saved what it needs in order to continue."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextlib.contextmanager
def on_signal(number: signal.Signals, handle: Callable[[], object]) -> Iterator[None]:
    """Does nothing outside the main thread, where Python takes no handlers."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(number, previous or signal.SIG_DFL)


@contextlib.contextmanager
def deferring_termination(active: bool = True) -> Iterator[None]:
    """Turns SIGTERM into the `termination` flag, so that the work inside can save before it stops."""
    if not active or threading.current_thread() is not threading.main_thread():
        yield
        return
    with on_signal(signal.SIGTERM, termination.set):
        try:
            yield
            if termination.is_set():
                raise Terminated
        finally:
            termination.clear()
