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


@contextlib.contextmanager
def _notes(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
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


def _work(command: Command, args: argparse.Namespace) -> ExitStatus | None:
    from PIL import Image

    from hgnn_jax.training import accelerators, compilations, placement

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
        accelerators.check_devices()
        return command(args)


def run(command: Command, args: argparse.Namespace) -> int:
    """Runs `command` and returns the exit status."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    def work() -> ExitStatus | None:
        if not vars(args).get("distributed"):
            return _work(command, args)
        from hgnn_jax.cli.distributed import on_all_hosts

        return on_all_hosts(lambda: _work(command, args), args.distributed)

    status, line = exit_status_of(work)
    if line:
        print(line, file=sys.stderr)
    return status
