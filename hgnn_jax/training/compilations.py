"""Compiled programs, kept between runs."""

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


def use_compilation_cache() -> None:
    """In JAX's own cache folder if the user has set one, and else in ours.

    Several hosts get none of ours. Only the first would fill it, and on GPUs the others would then wait
    for ever for that host to join in tuning a program that it had merely loaded.
    """
    if not jax.config.values["jax_compilation_cache_dir"] and not jax.distributed.is_initialized():
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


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
