"""Compiles the training steps with the real TPU compiler for four v5e chips. It needs libtpu, not a TPU."""

import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from hgnn_jax.core.choices import BackboneName
from hgnn_jax.core.types import PyTree
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.encoders.tuning import Trainable, end_to_end
from hgnn_jax.methods.adaptation.adversarial import Adversarial
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.multitask.table.bagging import Bagging, resolve
from hgnn_jax.methods.multitask.table.coding import folded
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.pretrained import backbones
from hgnn_jax.training import loop
from hgnn_jax.training.batches import ArraySource, StreamSource
from hgnn_jax.training.job import Job

# Without these, libtpu asks the cloud's metadata service about the machine.
_OFFLINE = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "NO_GCE_CHECK": "true",
}


class Tuned(NamedTuple):
    """An encoder that trains with the job."""

    trainable: Trainable
    example: jax.ShapeDtypeStruct
    batch_statistics: bool


def backbone(name: BackboneName, batch_statistics: bool = False) -> Tuned:
    """By default with frozen batch statistics, as `--finetune` has them."""
    module = backbones.BACKBONES[name].module
    trainable = Trainable(backbones.for_training(module, "tpu"), backbones.variable_shapes(module))
    return Tuned(trainable, jax.ShapeDtypeStruct((224, 224, 3), np.uint8), batch_statistics)


def step_program(
    job: Job, problem: Problem, devices: Sequence[jax.Device], tuned: Tuned | None = None
) -> tuple[loop.Steps, PyTree]:
    """The loop's mapped program for a job, and the shapes of its arguments."""
    source = ArraySource(
        problem.x, problem.y if job.labels is None else job.labels, job.sampler, stay=job.resident
    )
    call = range(StreamSource.steps_per_call if tuned else source.steps_per_call)
    shares = source.fill(job.sampler.deal(call, len(devices), [0]), call)
    shares = jax.tree.map(lambda leaf: leaf[0], shares)
    if tuned:
        job = end_to_end(job, tuned.trainable, fit_scaling(problem.x, "rows"), tuned.batch_statistics)
        shares = shares._replace(x=tuned.example.update(shape=(*shares.mask.shape, *tuned.example.shape)))
    optimiser = job.transformation()
    carry = loop.Carry(job.params, job.state, jax.eval_shape(optimiser.init, job.params))
    resident = None if tuned else source.resident()
    arguments = carry, resident, shares, np.array(call, np.int32), np.uint32(0), np.int32(0)
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((len(devices), *leaf.shape), leaf.dtype), arguments
    )
    return loop.mapped_steps(job.objective, optimiser, tuple(devices)), shapes


def random_problem(rows: int, columns: int, classes: int, groups: int) -> Problem:
    index = np.arange(rows, dtype=np.int32)
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return Problem(x, index // groups % classes, index % groups, Classes(np.arange(classes)))


def table_job(problem: Problem) -> tuple[Job, Problem]:
    """The job of the table model's networks, and the rows as they see them."""
    data, _ = folded(problem, seed=0)
    bagging = Bagging(data, resolve(MultiTaskSettings(), data))
    return bagging.job()[0], dataclasses.replace(problem, x=bagging.x)


def _cases() -> Iterator[tuple[str, Job, Problem, Tuned | None]]:
    tasks, sides = random_problem(2533, 2048, 10, 4), random_problem(4110, 2048, 31, 2)
    hgnn = SharedNetwork(MultiTaskSettings(), "hgnn").job(tasks)
    published = SharedNetwork(MultiTaskSettings("tnrmtl", recipe="paper"), "hgnn").job(tasks)
    rada = Adversarial(AdaptationSettings(), "rada").job(sides)
    yield "DMTL + HGNN, 128 rows", hgnn, tasks, None
    yield "TNRMTL + HGNN, paper recipe", published, tasks, None
    yield "The table model, 30 columns", *table_job(random_problem(10_000, 30, 2, 20)), None
    yield "RADA, 72 rows", rada, sides, None
    yield "RADA fine-tuning ResNet-50, 72 images", rada, sides, backbone("resnet50")
    yield "HGNN fine-tuning ResNet-50, 128 images", hgnn, tasks, backbone("resnet50")


def main() -> None:
    from jax.experimental import topologies

    os.environ.update(_OFFLINE)
    jax.config.update("jax_platforms", "cpu")
    try:
        devices = topologies.get_topology_desc("v5e:2x2", "tpu").devices
    except Exception as error:  # JAX reports a missing plug-in in several ways
        raise SystemExit(f"error: no TPU compiler ({error}); pip install -r requirements-tpu.txt") from error
    sizes = {}
    for name, job, problem, tuned in _cases():
        print(f"compiling {name}", file=sys.stderr)
        program, shapes = step_program(job, problem, devices, tuned)
        memory = program.lower(*shapes).compile().memory_analysis()
        kept = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
        sizes[name] = {
            "arrays": kept,
            "scratch": memory.temp_size_in_bytes,
            "code": memory.generated_code_size_in_bytes,
        }
    table = pd.DataFrame(sizes).T / 1e6
    print("Compiled for v5e:2x2, not run. Memory per chip, MB:")
    print(table.assign(total=table.sum(axis=1)).round().astype(int).to_string())


if __name__ == "__main__":
    main()
