"""Timing: contestants take turns, so that a busy moment on the machine hits them all."""

import time
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from hgnn_jax.methods.problem import Problem
from hgnn_jax.training import loop
from hgnn_jax.training.batches import ArraySource
from hgnn_jax.training.job import Job

OURS = "hgnn-jax"
Figures = Iterator[tuple[str, str, str, list[float]]]  # the case, who, the unit, and a value for each round


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def interleaved(contestants: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each contestant's seconds in every round, after one round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, function in contestants.items():
            times[name].append(seconds(function))
            time.sleep(0.05)  # lets the last one's threads stop spinning
    return {name: values[1:] for name, values in times.items()}


def steady_steps(job: Job, rows: Problem, steps: int, fits: int | None = None) -> Callable[[], None]:
    """`steps` more steps of the loop's own program on one device, drawing the batches included.

    With `fits`, that many independent copies advance together under `vmap`.
    """
    devices, optimiser = tuple(jax.local_devices()[:1]), job.transformation()
    source, run = (
        ArraySource(rows.x, rows.y, job.sampler),
        loop.mapped_steps(job.objective, optimiser, devices),
    )
    start = loop.Carry(job.params, job.state, optimiser.init(job.params))
    if fits:
        start = loop.copies(start, fits)
        each = jax.vmap(
            lambda *a: loop.scan_steps(job.objective, optimiser, *a), (0, None, 0, None, None, None)
        )
        run = jax.pmap(each, loop.AXIS, devices=devices, donate_argnums=0)
    carry, resident = loop.replicated((start, source.resident()), devices)
    scalars = loop.copies((np.arange(steps, dtype=np.int32), np.uint32(0), np.int32(0)), 1)

    def advance() -> None:
        nonlocal carry
        shares = source.fill(job.sampler.deal(range(steps), 1, [0]), range(steps))
        shares = jax.tree.map(lambda leaf: np.repeat(leaf[:, None], fits, 1), shares) if fits else shares
        carry = jax.block_until_ready(run(carry, resident, shares, *scalars)[0])

    return advance


def compilations(function: Callable[[], object]) -> int:
    """How many programs XLA is asked for while `function` runs."""
    events: list[str] = []

    def listen(event: str, duration_secs: float, **details: object) -> None:
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        function()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return sum(event.endswith("backend_compile_duration") for event in events)
