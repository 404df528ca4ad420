"""What a pretrained network has made of an image or a text, kept by its content."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from hgnn_jax.core.io.files import cache_folder, digest, write_atomically
from hgnn_jax.core.notes import log
from hgnn_jax.data.formats.arrays import FEATURES_VERSION, features_file


def _stored(folder: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for file in sorted(folder.glob("[0-9a-f]*.npz")):
        # A damaged shard only means computing its rows again. NumPy and zipfile raise many kinds for one.
        with contextlib.suppress(Exception), file.open("rb") as stream, np.load(stream) as shard:
            if shard["format_version"] <= FEATURES_VERSION and not wanted.isdisjoint(shard["digest"]):
                found |= {k: x for k, x in zip(shard["digest"], shard["x"], strict=True) if k in wanted}
    return found


def cached(
    network: str | None,
    keys: Sequence[str],
    compute: Callable[[list[str]], Iterable[np.ndarray]],
    shard_rows: int,
) -> list[np.ndarray]:
    """The features for each of the distinct `keys`. `compute` gives those of the missing, batch by batch.

    `network` names the cache's folder; with None nothing is kept. An interruption loses `shard_rows` at most.
    """
    folder = network and cache_folder() / "features" / network
    known = _stored(folder, set(keys)) if folder else {}
    missing = [key for key in keys if key not in known]
    done = saved = 0
    for batch in compute(missing) if missing else ():
        known.update(zip(missing[done : done + len(batch)], batch, strict=True))
        done += len(batch)
        if folder and (done - saved >= shard_rows or done == len(missing)):
            new, saved = missing[saved:done], done
            shard = features_file(digest=new, x=np.stack([known[key] for key in new]))
            try:
                write_atomically(folder / f"{digest(new)}.npz", shard)
            except OSError as error:
                log.warning("features cannot be kept in %s (%s)", folder, error.strerror)
                folder = None
    return [known[key] for key in keys]
