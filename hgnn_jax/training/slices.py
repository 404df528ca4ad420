"""A TPU slice of several hosts, whose devices start only once every host has asked for them."""

import functools
import os
from typing import NamedTuple

import jax

from hgnn_jax.core.errors import InputError, listing

ALONE = "TPU_PROCESS_BOUNDS=1,1,1 TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1"  # gives a host its own four chips


class Slice(NamedTuple):
    workers: list[str]
    own: int  # this host's place among them

    @property
    def others(self) -> str:
        return listing(self.workers[: self.own] + self.workers[self.own + 1 :])


@functools.cache
def _described_slice() -> Slice | None:
    """What Google says of this machine's slice. JAX asks only on a machine that has a TPU."""
    from jax._src.clusters import GceTpuCluster, GkeTpuCluster  # JAX has no public way to this

    try:
        cluster = next((each for each in (GkeTpuCluster, GceTpuCluster) if each.is_env_present()), None)
        return cluster and Slice(cluster._get_worker_list_in_slice(), cluster._get_process_id_in_slice())
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot tell whether this TPU has other hosts ({type(error).__name__}); set "
            "TPU_WORKER_HOSTNAMES and TPU_WORKER_ID, or JAX_PLATFORMS=cpu"
        ) from error


def shared_slice() -> Slice | None:
    """The slice, if starting JAX's devices would wait for other hosts."""
    platforms = jax.config.values["jax_platforms"] or "tpu"
    is_alone = "1,1,1" in (os.environ.get("TPU_PROCESS_BOUNDS"), os.environ.get("TPU_HOST_BOUNDS"))
    if "tpu" not in platforms or is_alone or jax.distributed.is_initialized():
        return None
    found = _described_slice()
    return found if found and len(found.workers) > 1 else None
