"""Notes to the user on what was inferred or skipped. The command prints them after `note:`."""

import contextlib
import logging
import threading
from collections.abc import Iterator

from hgnn_jax.core.io.buckets import with_addresses

log = logging.getLogger("hgnn_jax")


class Cell(str):
    """An argument of a note that quotes the user's rows. The terminal shows it, and a report does not."""


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops the notes that this thread makes inside."""
    thread = threading.get_ident()

    def is_of_another(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.filters.insert(0, is_of_another)  # before any that collects them
    try:
        yield
    finally:
        log.removeFilter(is_of_another)


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """A list of the notes that are made inside, less any `Cell`. They are shown as usual too."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        shown = tuple("..." if isinstance(each, Cell) else each for each in record.args or ())
        notes.append(with_addresses(record.msg % shown if shown else record.msg))
        return True

    log.addFilter(keep)
    try:
        yield notes
    finally:
        log.removeFilter(keep)
