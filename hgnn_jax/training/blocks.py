"""A function of rows, run over any number of them on all of this host's devices."""

import collections
import functools
import weakref
from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hgnn_jax.core.collectives import AXIS
from hgnn_jax.core.parts import Part
from hgnn_jax.core.types import PyTree
from hgnn_jax.training.accelerators import answering_precision
from hgnn_jax.training.batches import pad_rows
from hgnn_jax.training.compilations import quick_compilation
from hgnn_jax.training.placement import Devices, local_devices

# One fixed shape, so that no row's result depends on its company. A single row has a program of its own,
# which is 40 times as fast, and whose result differs by rounding.
BLOCK_ROWS = 256
# The blocks that a device gets in one call. Each size is a compilation, which a CPU would never earn back.
_BLOCKS_PER_CALL = {"cpu": (1,), "accelerator": (1, 8, 64)}
_MOST_BYTES = 1 << 27  # of a device's rows in one call, unless one block is larger
_CALLS_AHEAD = 2  # the host prepares the next call while the devices work

RowFunction = Callable[..., Array]  # (constants, *arrays by row), hashable

_placed_parts = weakref.WeakKeyDictionary[Part, dict[Devices, PyTree]]()


def shardings(devices: Devices) -> tuple[NamedSharding, NamedSharding]:
    """The shardings of what every device holds whole, and of what they share by rows."""
    mesh = Mesh(np.array(devices), (AXIS,))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec(AXIS))


@functools.lru_cache(maxsize=64)
def _program(function: RowFunction, devices: Devices) -> Callable[[PyTree, list[Array]], Array]:
    def on_one(constants: PyTree, arrays: list[Array]) -> Array:
        if len(arrays[0]) == BLOCK_ROWS:
            return function(constants, *arrays)
        blocks = [array.reshape(-1, BLOCK_ROWS, *array.shape[1:]) for array in arrays]
        results = jax.lax.map(lambda block: function(constants, *block), blocks)
        return results.reshape(len(arrays[0]), *results.shape[2:])

    if len(devices) == 1:
        return jax.jit(on_one)
    whole, by_row = shardings(devices)
    specs = whole.spec, by_row.spec
    return jax.jit(
        jax.shard_map(on_one, mesh=whole.mesh, in_specs=specs, out_specs=specs[1], check_vma=False)
    )


@functools.lru_cache(maxsize=64)
def _program_for_a_row(function: RowFunction, device: jax.Device) -> RowFunction:
    return jax.jit(function, compiler_options=quick_compilation(device))


def _rows_per_call(x: np.ndarray, devices: Devices) -> int:
    sizes = _BLOCKS_PER_CALL["cpu" if devices[0].platform == "cpu" else "accelerator"]
    allowed = [n * BLOCK_ROWS for n in sizes if n == 1 or n * BLOCK_ROWS * x[:1].nbytes <= _MOST_BYTES]
    return len(devices) * next((rows for rows in allowed if rows * len(devices) >= len(x)), allowed[-1])


def _placed(constants: PyTree, devices: Devices) -> PyTree:
    """The constants on the devices. A part's stay there while it lives, for the next call."""
    kept = _placed_parts.setdefault(constants, {}) if isinstance(constants, Part) else {}
    if devices not in kept:
        kept[devices] = jax.device_put(constants, shardings(devices)[0] if len(devices) > 1 else devices[0])
    return kept[devices]


def over_rows(function: RowFunction, constants: PyTree, *arrays: np.ndarray) -> np.ndarray:
    """`function(constants, *arrays)`, where each row's result depends on that row alone."""
    count = len(arrays[0])
    devices = local_devices()[: 1 if count <= BLOCK_ROWS else None]
    constants = _placed(constants, devices)
    with jax.default_matmul_precision(answering_precision()):
        if count == 1:  # it follows the constants to their device
            return np.array(_program_for_a_row(function, devices[0])(constants, *arrays))
        by_row = shardings(devices)[1] if len(devices) > 1 else devices[0]
        rows = _rows_per_call(arrays[0], devices)
        results, running = list[np.ndarray](), collections.deque[Array]()
        for first in range(0, count, rows):
            shares = jax.device_put([pad_rows(array[first : first + rows], rows) for array in arrays], by_row)
            running.append(_program(function, devices)(constants, shares))
            if len(running) > _CALLS_AHEAD:
                results.append(np.asarray(running.popleft()))
    return np.concatenate([*results, *map(np.asarray, running)])[:count]
