"""Compiled programs: kept between runs, and dropped before a process holds too many."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from hgnn_jax.core.notes import log
from hgnn_jax.data.claims import remove_named
from hgnn_jax.data.files import cache_folder, output_path

_TROUBLE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)': (.*)")
_MAPPINGS, _MAPPING_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_MOST_MAPPED = 0.75  # of the limit, which is usually 65,530; a fit to a new shape adds up to about 1,000


def use_compilation_cache() -> None:
    """In JAX's own cache folder if the user has set one, and else in ours.

    Several hosts get none of ours. Only the first would fill it, and on GPUs the others would then wait
    for ever for that host to join in tuning a program that it had merely loaded.
    """
    if not jax.config.values["jax_compilation_cache_dir"] and not jax.distributed.is_initialized():
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


def make_room_for_programs() -> None:
    """Empties JAX's caches in memory if the process is running out of memory mappings.

    Each program for a CPU holds many of them, and XLA crashes when Linux refuses another. Not with several
    hosts, where one that compiled again alone could wait for ever for the others.
    """
    try:
        mapped, limit = _MAPPINGS.read_bytes().count(b"\n"), int(_MAPPING_LIMIT.read_text())
    except OSError:  # not Linux
        return
    if mapped > _MOST_MAPPED * limit and not jax.distributed.is_initialized():
        jax.clear_caches()


def _mend(action: str, program: str, cause: str) -> None:
    folder = jax.config.values["jax_compilation_cache_dir"]
    if action == "writing":
        log.warning("compiled programs cannot be kept in %s (%s)", folder, cause)
    elif Path(folder) != cache_folder() / "compiled":
        log.warning("a compiled program in %s cannot be read; if this repeats, delete that folder", folder)
    else:  # JAX compiles it again, but never replaces a file
        with contextlib.suppress(OSError):
            remove_named(output_path(folder), re.compile(re.escape(program) + "-[0-9a-f]+-cache"))


@contextlib.contextmanager
def mending_compilation_cache() -> Iterator[None]:
    """JAX warns of every entry that it cannot read or write. Here they are remade, or get one note."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def handle(message: Warning | str, *rest: Any, **more: Any) -> None:
            if trouble := _TROUBLE.match(str(message)):
                _mend(*trouble.groups())
            else:
                show(message, *rest, **more)

        warnings.filterwarnings("always", _TROUBLE.pattern)
        warnings.showwarning = handle
        yield
