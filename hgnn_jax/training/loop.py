"""The training loop: steps scanned inside `pmap`, on one device or many."""

import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from jax.experimental import multihost_utils

from hgnn_jax.core.collectives import AXIS, total
from hgnn_jax.core.errors import NonFiniteLoss
from hgnn_jax.core.io.progress import progress
from hgnn_jax.core.objective import Batch, Metrics, Objective
from hgnn_jax.core.termination import Terminated, deferring_termination, termination
from hgnn_jax.core.types import PyTree
from hgnn_jax.training.batches import BatchSource
from hgnn_jax.training.checkpoints import Checkpoints
from hgnn_jax.training.placement import Devices, training_devices
from hgnn_jax.training.stopping import Best, Stopping

History = dict[str, np.ndarray]
Callback = Callable[[int, Mapping[str, float], PyTree], object]  # (steps done, metrics, params)
Steps = Any  # `scan_steps` under `pmap`, for which JAX names no type


class Carry(NamedTuple):
    params: PyTree
    state: PyTree
    optimiser: PyTree


class Progress(NamedTuple):
    """What a checkpoint holds."""

    params: PyTree
    state: PyTree
    optimiser: PyTree
    best: Best | None


class Trained(NamedTuple):
    params: PyTree
    state: PyTree
    history: History  # `loss` and each metric, one value per step


def scan_steps(
    objective: Objective,
    optimiser: optax.GradientTransformation,
    carry: Carry,
    resident: Array | None,
    shares: Batch,
    steps: Array,
    seed: Array,
    stop: Array,
) -> tuple[Carry, Metrics, Array]:
    """One device's part of several steps. Also tells every device whether any host must stop."""

    def one_step(carry: Carry, inputs: tuple[Batch, Array]) -> tuple[Carry, Metrics]:
        batch, step = inputs
        if resident is not None:
            batch = batch._replace(x=resident[batch.row])
        key = jax.random.fold_in(jax.random.key(seed), step)
        (loss, (state, metrics)), grads = jax.value_and_grad(objective, has_aux=True)(
            carry.params, carry.state, batch, key, step
        )
        # Gradients through the objective's collectives are N times too large until this mean.
        grads = jax.tree.map(lambda g: total(g, AXIS) / jax.lax.axis_size(AXIS), grads)
        updates, moments = optimiser.update(grads, carry.optimiser, carry.params)
        return Carry(optax.apply_updates(carry.params, updates), state, moments), {**metrics, "loss": loss}

    if len(steps) > 1:
        return *jax.lax.scan(one_step, carry, (shares, steps)), total(stop, AXIS)
    # Inside any loop, even of one turn, XLA's CPU backend differentiates convolutions 50 times slower.
    carry, metrics = one_step(carry, jax.tree.map(lambda leaf: leaf[0], (shares, steps)))
    return carry, jax.tree.map(lambda value: value[None], metrics), total(stop, AXIS)


@functools.lru_cache(maxsize=32)
def mapped_steps(objective: Objective, optimiser: optax.GradientTransformation, devices: Devices) -> Steps:
    steps = functools.partial(scan_steps, objective, optimiser)
    return jax.pmap(steps, AXIS, devices=devices, donate_argnums=0)


@functools.cache
def _placer(devices: Devices) -> Callable[[PyTree], PyTree]:
    return jax.pmap(lambda tree: tree, AXIS, devices=devices, donate_argnums=0)


def copies(tree: PyTree, count: int) -> PyTree:
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)


def replicated(tree: PyTree, devices: Devices) -> PyTree:
    """A copy of `tree` on each of this host's `devices`, in the layout that `pmap` takes."""
    mine = sum(device.process_index == jax.process_index() for device in devices)
    return _placer(devices)(copies(tree, mine))


def _first_copy(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0)).reshape(leaf.shape[1:]), tree)


def _calls(start: int, steps: int, most: int) -> list[range]:
    """Cuts the steps into calls; of one length if possible, as each length is a compilation."""
    length = next((n for n in range(most, most // 10, -1) if steps % n == 0), most)
    return [range(first, min(first + length, steps)) for first in range(start, steps, length)]


def _prefetched(load: Callable[[range], Batch], calls: list[range]) -> Iterator[tuple[range, Batch]]:
    with ThreadPoolExecutor(1) as pool:
        ahead = [pool.submit(load, call) for call in calls[:1]]
        for i, call in enumerate(calls):
            ahead += [pool.submit(load, following) for following in calls[i + 1 : i + 2]]
            yield call, ahead.pop(0).result()


def _check_finite(metrics: History, steps: range) -> None:
    broken = np.flatnonzero(~np.isfinite(metrics["loss"]))
    if broken.size:
        terms = [k for k, v in metrics.items() if k != "loss" and not np.isfinite(v[broken[0]]).all()]
        raise NonFiniteLoss(
            f"training stopped at step {steps[broken[0]]}: the {' and '.join(terms) or 'total'} term of "
            "the loss is not finite; try a lower learning rate"
        )


def _joined(pieces: list[History]) -> History:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def train(
    objective: Objective,
    source: BatchSource,
    optimiser: optax.GradientTransformation,
    params: PyTree,
    state: PyTree = None,
    *,
    steps: int,
    checkpoints: Checkpoints | None = None,
    stopping: Stopping | None = None,
    callback: Callback | None = None,
) -> Trained:
    """Minimises `objective` for `steps` steps, continuing from `checkpoints` if they hold any.

    With `stopping` it may end sooner, and the state that it returns is each member's best.

    `callback(step, metrics, params)` is called on the host whenever the devices report back, which is every
    `source.steps_per_call` steps or sooner. It gets the steps done so far, the mean of `loss` and of each
    metric since its last call, and a copy of the parameters.

    Raises:
        NonFiniteLoss: naming the first step and the term at fault.
        Terminated: after SIGTERM, once a checkpoint is saved.
    """
    devices = training_devices()
    mine = [i for i, device in enumerate(devices) if device.process_index == jax.process_index()]
    start, carry, pieces = 0, Carry(params, state, jax.jit(optimiser.init)(params)), []
    best = stopping.start(state) if stopping else None
    if checkpoints and (restored := checkpoints.restore(Progress(*carry, best))):
        start, pieces = restored.step, [restored.history]
        *carried, best = restored.carry
        carry = Carry(*carried)
    is_over = bool(stopping and best and stopping.is_over(best, start))
    calls = [] if is_over else _calls(start, steps, stopping.every if stopping else source.steps_per_call)
    run = mapped_steps(objective, optimiser, devices)
    carry, resident = replicated((carry, source.resident()), devices)

    def load(call: range) -> Batch:
        return source.fill(source.sampler.deal(call, len(devices), mine), call)

    with deferring_termination(checkpoints is not None), progress(steps, "training", "step", start) as bar:
        for call, shares in _prefetched(load, calls):
            scalars = np.array(call, np.int32), np.uint32(source.sampler.seed), np.int32(termination.is_set())
            carry, *outcome = run(carry, resident, shares, *copies(scalars, len(mine)))
            metrics, stop = _first_copy(outcome)
            _check_finite(metrics, call)
            pieces.append(metrics)
            bar.update(len(call))
            if stopping and best:
                best, held_out = stopping.review(best, _first_copy(carry.state), call.stop)
                is_over = stopping.is_over(best, call.stop)
                metrics["held_out"] = np.full(len(call), held_out, np.float32)
            if callback:
                means = {name: float(values.mean()) for name, values in metrics.items()}
                callback(call.stop, means, _first_copy(carry.params))
            if checkpoints and (stop or checkpoints.due(last=is_over or call.stop == steps)):
                checkpoints.save(call.stop, Progress._make((*_first_copy(carry), best)), _joined(pieces))
            if stop:
                if len(mine) < len(devices):  # a host that left now would end the first in mid-save
                    multihost_utils.sync_global_devices("saved")
                raise Terminated
            if is_over:
                break
    params, state = _first_copy((carry.params, carry.state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise NonFiniteLoss("the last training step left weights that are not finite; try a lower rate")
    return Trained(params, best.state if best else state, _joined(pieces))
