"""The check that the hosts of a run share a folder, which only the first writes and all resume from."""

import contextlib
import secrets
import time

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import write_atomically
from hgnn_jax.core.io.folders import remove_if_empty
from hgnn_jax.training.placement import is_first_host

PATIENCE_SECONDS = 10  # a network file system may show a new file late


def _appears(file: epath.Path) -> bool:
    end = time.monotonic() + PATIENCE_SECONDS
    while not file.exists() and time.monotonic() < end:
        with contextlib.suppress(OSError):
            list(file.parent.iterdir())  # makes NFS forget that the file was absent
        time.sleep(0.2)
    return file.exists()


def check_shared(folder: epath.Path, setting: str) -> None:
    """Refuses a folder in which some host cannot see what the first writes. All hosts call this together."""
    if jax.process_count() == 1:
        return
    existed = is_first_host() and folder.exists()
    token = np.uint32(secrets.randbits(32))
    if is_first_host():
        write_atomically(folder / f".partial-{token:08x}-shared", "")
    probe = folder / f".partial-{int(multihost_utils.broadcast_one_to_all(token)):08x}-shared"
    is_seen = multihost_utils.process_allgather(np.array(_appears(probe)))
    if is_first_host():
        probe.unlink(missing_ok=True)
        if not existed:
            remove_if_empty(folder)
    if not is_seen.all():
        raise InputError(
            f"the hosts do not share {folder}: {(~is_seen).sum()} of {len(is_seen)} cannot see what the "
            f"first writes there. Give all the same {setting}, in a bucket (gs://BUCKET/run) or on a "
            "shared disk"
        )


def check_same_run(digest: str) -> None:
    """Refuses a run whose hosts differ in this hexadecimal digest of their data and settings."""
    if jax.process_count() > 1:
        found = multihost_utils.process_allgather(np.uint32(int(digest[:8], 16)))
        if len(set(found.tolist())) > 1:
            raise InputError("the hosts were given different data or settings; run the same command on each")
