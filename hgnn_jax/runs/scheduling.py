"""Independent fits, spread over one host's devices."""

import queue
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

from hgnn_jax.core.termination import Terminated, termination
from hgnn_jax.core.threads import limited_threads
from hgnn_jax.training import placement

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def over_devices(
    function: Callable[[Item], Outcome], items: Sequence[Item], devices: Sequence[jax.Device]
) -> Iterator[Outcome]:
    """Maps `function` over `items` in threads, one for each entry of `devices`.

    After an error or an interrupt, the calls under way stop as they would at SIGTERM.
    """
    idle: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
    for device in devices:
        idle.put(device)
    settings = vars(placement.current())

    def call(item: Item) -> Outcome:
        device = idle.get()
        try:
            if termination.is_set():
                raise Terminated
            with placement.runtime(**settings | {"devices": (device,)}), jax.default_device(device):
                return function(item)
        finally:
            idle.put(device)

    # The limit and the warning filters are the whole process's, and calls that overlap restore them wrongly.
    with limited_threads(1, "blas"), warnings.catch_warnings(), ThreadPoolExecutor(len(devices)) as pool:
        try:
            yield from pool.map(call, items)
        except BaseException:
            termination.set()
            try:
                pool.shutdown(cancel_futures=True)
            finally:
                termination.clear()
            raise
