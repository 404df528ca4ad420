"""Feature extraction: streamed, on every device of every host, and cached by content."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

import flax.linen as nn
import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils

from hgnn_jax.core.io.files import digest
from hgnn_jax.core.io.progress import progress
from hgnn_jax.core.types import Params, PathLike
from hgnn_jax.data.images import content_digests, decode, workers
from hgnn_jax.pretrained.backbones import Backbone
from hgnn_jax.pretrained.feature_cache import cached
from hgnn_jax.pretrained.resnet import ResNet, with_matrices
from hgnn_jax.training.accelerators import answering_precision
from hgnn_jax.training.batches import pad_rows
from hgnn_jax.training.blocks import shardings
from hgnn_jax.training.placement import Devices, local_devices, training_devices

_SHARD_ROWS = 128  # the most work that an interruption loses


@functools.lru_cache(maxsize=8)
def _forward(module: nn.Module, devices: Devices) -> Callable[[Params, Array], Array]:
    """The forward pass, with the images shared out over the devices."""
    whole, by_row = shardings(devices)
    return jax.jit(module.apply, in_shardings=(whole, by_row), out_shardings=by_row)


def stream_features(backbone: Backbone, paths: Sequence[str]) -> Iterator[np.ndarray]:
    """Features batch by batch. The next batch is decoded while the devices work on this one."""
    devices, variables = local_devices(), backbone.variables
    rows = together = len(devices) * (8 if devices[0].platform == "cpu" else 64)
    if devices[0].platform == "cpu" and isinstance(backbone.module, ResNet):
        # A thread takes one image at a time, whose feature maps then stay in its core's cache.
        rows, together, variables = 4 * rows, len(devices), with_matrices(variables)
    size, framing, precision = backbone.size, backbone.framing, answering_precision()
    whole, by_row = shardings(devices)
    forward, variables = _forward(backbone.module, devices), jax.device_put(variables, whole)

    def start(first: int) -> list[Future[np.ndarray]]:
        return [workers().submit(decode, path, size, framing=framing) for path in paths[first : first + rows]]

    def features(images: np.ndarray) -> np.ndarray:
        shares = jax.device_put(pad_rows(images, together), by_row)
        with jax.default_matmul_precision(precision):
            return np.asarray(forward(variables, shares))[: len(images)]

    ahead = start(0)
    with progress(len(paths), f"{backbone.name} features", "image") as bar:
        for first in range(0, len(paths), rows):
            images, ahead = np.stack([job.result() for job in ahead]), start(first + rows)
            calls = np.split(images, range(together, len(images), together))
            yield np.concatenate(list(workers().map(features, calls))) if calls[1:] else features(images)
            bar.update(len(images))


def _extract_here(backbone: Backbone, files: dict[str, str], cache: bool) -> list[np.ndarray]:
    def compute(missing: list[str]) -> Iterator[np.ndarray]:
        return stream_features(backbone, [files[key] for key in missing])

    network = f"{backbone.name}-{backbone.size}-{backbone.preprocessing}-{backbone.fingerprint}"
    if backbone.levels:
        network += "-" + digest([str(sorted(backbone.levels.items()))])[:8]
    arithmetic = f"{local_devices()[0].platform}-{answering_precision()}"
    return cached(f"{network}-{arithmetic}" if cache else None, list(files), compute, _SHARD_ROWS)


def extract(backbone: Backbone, paths: Sequence[PathLike], cache: bool = True) -> np.ndarray:
    """The features `[len(paths), width]`. In a run on several hosts, all must call this together."""
    keys = content_digests(paths)
    files = dict(sorted(zip(keys, map(str, paths), strict=True)))
    order = list(files)
    if len(local_devices()) == len(training_devices()):
        x = np.stack(_extract_here(backbone, files, cache))
    else:
        shares = np.resize(order, (jax.process_count(), -(-len(order) // jax.process_count())))
        mine = {str(key): files[key] for key in shares[jax.process_index()]}
        x = multihost_utils.process_allgather(np.stack(_extract_here(backbone, mine, cache)), tiled=True)
    return np.asarray(x)[np.searchsorted(order, keys)]
