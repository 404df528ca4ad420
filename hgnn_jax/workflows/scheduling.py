"""Independent fits, spread over one host's devices."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

from hgnn_jax.core.termination import Terminated, termination
from hgnn_jax.training import placement

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def over_devices(
    function: Callable[[Item], Outcome], items: Sequence[Item], devices: Sequence[jax.Device]
) -> Iterator[Outcome]:
    """Maps `function` over `items` in threads, each call with one device to itself."""
    idle: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
    for device in devices:
        idle.put(device)
    failed, settings = threading.Event(), vars(placement.current())

    def call(item: Item) -> Outcome:
        device = idle.get()
        try:
            if failed.is_set() or termination.is_set():
                raise Terminated
            with placement.runtime(**settings | {"devices": (device,)}), jax.default_device(device):
                return function(item)
        finally:
            idle.put(device)

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            yield from pool.map(call, items)
        finally:
            failed.set()
