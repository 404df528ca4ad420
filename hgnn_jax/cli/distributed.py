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
from multiprocessing.synchronize import Event
from typing import IO

import jax

from hgnn_jax.cli.exits import ExitStatus, exit_status_of, failure
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.termination import on_signal
from hgnn_jax.training import hosts
from hgnn_jax.training.hosts import HEARTBEAT_SECONDS, Place, find_place, join_hosts
from hgnn_jax.training.slices import Slice

_JAX_ABORTED = "JAX distributed service detected fatal errors"
_GRACE_SECONDS = 2  # for the other hosts to report an error that they share, before this one's exit ends them
_STDERR = 2

HOST_LOST = failure(
    "another host has stopped or cannot be reached; see its output, and run the same command again on all "
    "hosts to continue"
)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _in_child(
    work: Callable[[], object], place: Place, has_joined: Event, result: Connection, native: IO[bytes]
) -> None:
    """Does the work, and sends its exit status to `result`. XLA's output and any traceback go to `native`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.stderr = os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")
    os.dup2(native.fileno(), _STDERR)

    def joined() -> None:
        join_hosts(place)
        has_joined.set()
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


def _others(place: Place) -> str:
    if place.rank:
        return f"all {place.hosts} hosts, of which the first is to listen at {place.address}"
    return "host 1" if place.hosts == 2 else f"hosts 1 to {place.hosts - 1}"


def on_all_hosts(work: Callable[[], object], where: str, tpu_slice: Slice | None) -> ExitStatus:
    """Joins the run that `where` names, does this host's part, and returns how that ended."""
    if sys.platform == "win32":  # it has no `fork`, and its JAX cannot connect processes
        raise InputError("--distributed needs Linux or macOS; on Windows, use WSL")
    context, place = multiprocessing.get_context("fork"), find_place(where)
    (result, childs_end), has_joined = context.Pipe(duplex=False), context.Event()
    others = tpu_slice.others if tpu_slice else _others(place)
    # The child never clears up, so its temporary files go into a folder of the parent's.
    with tempfile.TemporaryFile() as native, tempfile.TemporaryDirectory() as scratch:

        def in_child() -> None:
            tempfile.tempdir = scratch
            _in_child(work, place, has_joined, childs_end, native)

        child = context.Process(target=in_child)
        child.start()
        childs_end.close()
        try:
            with on_signal(signal.SIGTERM, child.terminate):
                child.join(hosts.SILENT_SECONDS)
                if child.is_alive() and not has_joined.is_set():
                    print(f"note: {hosts.waiting_for(others)}", file=sys.stderr, flush=True)
                child.join()
            status, _, line = result.recv_bytes().decode().partition(" ")
            return ExitStatus(int(status), line)
        except EOFError:
            native.seek(0)
            if _JAX_ABORTED in (output := native.read().decode(errors="replace")):
                return (
                    HOST_LOST if has_joined.is_set() else failure(hosts.gave_up_on(others, bool(tpu_slice)))
                )
            sys.stderr.write(output)
            return failure(f"host {place.rank} of {place.hosts} crashed or was killed")
        finally:
            child.kill()
            child.join()
