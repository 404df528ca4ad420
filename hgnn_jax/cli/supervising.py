"""A command on several hosts. A child process does the work, while its parent watches the other hosts.

When a peer dies, XLA either waits for minutes or aborts the process with a stack trace. Nothing inside
that process can prevent either.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import IO

import jax

from hgnn_jax.cli.endings import INTERRUPTED, Ending, ending_of
from hgnn_jax.cli.lifelines import Lifelines, lost, meeting
from hgnn_jax.core.termination import on_signal
from hgnn_jax.training.hosts import find_place, join_hosts

_NEWS_SECONDS = 3  # that a crash waits for another host's failure to explain it
_STDERR = 2


def _die_with(parent: int) -> None:
    wait([parent])
    os._exit(1)


def _in_child(work: Callable[[], None], lines: Lifelines, result: Connection, native: IO[bytes]) -> None:
    """Python's messages go out as usual. XLA's go to `native`, and so does any traceback."""
    lines.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None
    threading.Thread(target=_die_with, args=[parent.sentinel], daemon=True).start()
    sys.stderr = os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")
    os.dup2(native.fileno(), _STDERR)

    def joined() -> None:
        join_hosts(lines.place, lines.own_address)
        work()
        jax.distributed.shutdown()

    try:
        result.send_bytes("{} {}".format(*ending_of(joined)).encode(errors="backslashreplace"))
    except Exception:
        os.write(_STDERR, traceback.format_exc().encode())
    os._exit(0)  # a thread may be waiting for a peer that will never answer


def _watch(lines: Lifelines, result: Connection, native: IO[bytes]) -> Ending:
    place = lines.place
    while result not in wait([result, *lines.ranks]):
        if news := lines.bad_news(0):
            return news
    with contextlib.suppress(EOFError):
        status, _, line = result.recv_bytes().decode().partition(" ")
        return Ending(int(status), line)
    if news := lines.bad_news(_NEWS_SECONDS):
        return news
    native.seek(0)
    sys.stderr.write(native.read().decode(errors="replace"))
    return lost(place.rank, place, "crashed or was killed")


def _supervise(work: Callable[[], None], lines: Lifelines) -> Ending:
    result, childs_end = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryFile() as native:
        child = multiprocessing.get_context("fork").Process(
            target=_in_child, args=(work, lines, childs_end, native)
        )
        child.start()
        childs_end.close()
        try:
            with on_signal(signal.SIGTERM, child.terminate):
                return _watch(lines, result, native)
        except KeyboardInterrupt:
            return INTERRUPTED
        finally:
            child.kill()
            child.join()


def on_all_hosts(work: Callable[[], None], where: str) -> Ending:
    """Joins the run that `where` names, and does this host's part. When one host fails, all end alike."""
    with meeting(find_place(where)) as lines:
        ending = _supervise(work, lines)
        lines.tell(*ending)
    return ending
