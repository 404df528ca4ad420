"""Running a command: set-up, notes on standard error, and failures as one line without a traceback."""

import argparse
import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator

from hgnn_jax.cli.exits import ExitStatus, exit_status_of
from hgnn_jax.core.defaults import CHECKPOINT_SECONDS
from hgnn_jax.core.io.buckets import with_addresses
from hgnn_jax.core.lazy import quick_imports
from hgnn_jax.core.notes import log

Command = Callable[[argparse.Namespace], ExitStatus | None]


class _Once(logging.Filter):
    """A filter that lets each note through once, since many fits read the same columns."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self.seen
        self.seen.add(record.getMessage())
        return new


class _Note(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_addresses(f"note: {record.getMessage()}")


@contextlib.contextmanager
def _notes(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Note())
    handler.addFilter(_Once())
    log.addHandler(handler)
    handler.setLevel(logging.WARNING if quiet else logging.INFO)
    level = log.level
    log.setLevel(logging.INFO)  # a report holds them all
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


def say(text: str, encoding: str | None = None) -> None:
    """Prints on the first host, by default in the terminal's encoding. A closed pipe is no error."""
    from hgnn_jax.training.placement import is_first_host

    if is_first_host():
        if encoding and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding)
        encoding = sys.stdout.encoding or "utf-8"
        try:
            print(text.encode(encoding, "replace").decode(encoding), flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _work(command: Command, args: argparse.Namespace, leaves_slice: bool = False) -> ExitStatus | None:
    import jax
    from PIL import Image

    from hgnn_jax.training import accelerators, compilations, placement, slices

    given = vars(args)
    compilations.use_compilation_cache()
    with (
        _notes(given.get("quiet", False)),
        warnings.catch_warnings(),
        placement.runtime(
            checkpoint_seconds=given.get("checkpoint_seconds", CHECKPOINT_SECONDS),
            tensorboard=given.get("tensorboard"),
        ),
    ):
        # Pillow warns from 89 million pixels; `MAX_PIXELS` is the limit here, with its own message.
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        # JAX then compiles the program as if there were no cache.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        if leaves_slice:
            jax.config.update("jax_platforms", "cpu")
            log.warning(
                "this TPU starts only with all its hosts, so this runs on the CPU; to use this host's chips "
                "alone, set %s",
                slices.ALONE,
            )
        else:
            accelerators.check_devices()
        return command(args)


def run(command: Command, args: argparse.Namespace) -> int:
    """Runs `command` and returns the exit status.

    On a TPU slice of several hosts, a command that has `--distributed` always joins them. No other does.
    """
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    def work() -> ExitStatus | None:
        with quick_imports():
            from hgnn_jax.training.slices import shared_slice

        where, tpu_slice = vars(args).get("distributed"), shared_slice()
        if not where and not (tpu_slice and "distributed" in args):
            return _work(command, args, leaves_slice=tpu_slice is not None)
        from hgnn_jax.cli.distributed import on_all_hosts

        return on_all_hosts(lambda: _work(command, args), where or "auto", tpu_slice)

    status, line = exit_status_of(work)
    if line:
        print(line, file=sys.stderr)
    return status
