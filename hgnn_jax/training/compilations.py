"""Compiled programs: kept between runs, and dropped before a process holds too many."""

import functools
from pathlib import Path

import jax
from jax.sharding import SingleDeviceSharding

from hgnn_jax.core.io.files import cache_folder

_MAPPINGS, _MAPPING_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_MOST_MAPPED = 0.75  # of the limit, which is usually 65,530; a fit to a new shape adds up to about 1,000
_QUICK: dict[str, bool | int] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_backend_optimization_level": 1,  # at 0, some programs' results are not finite
}


@functools.cache
def _is_known(name: str, value: bool | int, device: jax.Device) -> bool:
    try:
        jax.jit(lambda: None, out_shardings=SingleDeviceSharding(device), compiler_options={name: value})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def quick_compilation(device: jax.Device) -> dict[str, bool | int]:
    """Options that halve a small program's compilation for a CPU; those of them that this XLA still has."""
    return {k: v for k, v in _QUICK.items() if device.platform == "cpu" and _is_known(k, v, device)}


def use_compilation_cache() -> None:
    """Keeps compiled programs in JAX's own cache folder if the user has set one, and else in ours.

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
