"""Notes to the user on what was inferred or skipped. The command prints them after `note:`."""

import contextlib
import logging
from collections.abc import Iterator

log = logging.getLogger("hgnn_jax")


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """A list of the notes that are made inside. They are shown as usual too."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage())
        return True

    log.addFilter(keep)
    try:
        yield notes
    finally:
        log.removeFilter(keep)
