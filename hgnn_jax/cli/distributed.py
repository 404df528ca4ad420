"""A command on several hosts.

JAX's heartbeats find a dead peer, but then abort the process with a native stack trace. So the work runs in
a child process, and its parent turns that into one line.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO

import jax

from hgnn_jax.cli.exits import ExitStatus, exit_status_of, failure
from hgnn_jax.core.termination import on_signal
from hgnn_jax.training.hosts import HEARTBEAT_SECONDS, Place, find_place, join_hosts

_JAX_ABORTED = "JAX distributed service detected fatal errors"
_GRACE_SECONDS = 2  # for the other hosts to report an error that they share, before this one's exit ends them
_STDERR = 2

HOST_LOST = failure(
    "another host has stopped, cannot be reached, or did not join; see its output, and run the same command "
    "again on all hosts to continue"
)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _in_child(work: Callable[[], object], place: Place, result: Connection, native: IO[bytes]) -> None:
    """Does the work, and sends its exit status to `result`. XLA's output and any traceback go to `native`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.stderr = os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")
    os.dup2(native.fileno(), _STDERR)

    def joined() -> None:
        join_hosts(place)
        work()
        jax.distributed.shutdown()

    try:
        status, line = exit_status_of(joined)
        result.send_bytes(f"{status} {line}".encode(errors="backslashreplace"))
        time.sleep(_GRACE_SECONDS if status else 0)
    except Exception:
        os.write(_STDERR, traceback.format_exc().encode())
        time.sleep(2 * HEARTBEAT_SECONDS)  # if a dead peer caused it, JAX aborts meanwhile and says so
    os._exit(0)  # a thread may be waiting for a peer that will never answer


def on_all_hosts(work: Callable[[], object], where: str) -> ExitStatus:
    """Joins the run that `where` names, does this host's part, and returns how that ended."""
    place, (result, childs_end) = find_place(where), multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryFile() as native:
        arguments = work, place, childs_end, native
        child = multiprocessing.get_context("fork").Process(target=_in_child, args=arguments)
        child.start()
        childs_end.close()
        try:
            with on_signal(signal.SIGTERM, child.terminate):
                child.join()
            status, _, line = result.recv_bytes().decode().partition(" ")
            return ExitStatus(int(status), line)
        except EOFError:
            native.seek(0)
            if _JAX_ABORTED in (output := native.read().decode(errors="replace")):
                return HOST_LOST
            sys.stderr.write(output)
            return failure(f"host {place.rank} of {place.hosts} crashed or was killed")
        finally:
            child.kill()
