"""Compiles the training steps with the real TPU compiler for four v5e chips. It needs libtpu, not a TPU."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd

from hgnn_jax import DomainAdapter, MultiTaskClassifier
from hgnn_jax.estimators import adapter_recipes, multitask_recipes
from hgnn_jax.estimators.base import Job, TrainingRows
from hgnn_jax.estimators.scaling import scale_moving
from hgnn_jax.training import loop, optimisers
from hgnn_jax.training.batches import ArraySource, StreamSource
from hgnn_jax.vision import backbones, finetuning

# Without these, libtpu asks the cloud's metadata service about the machine.
_OFFLINE = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "NO_GCE_CHECK": "true",
}


def step_program(job: Job, rows: TrainingRows, devices: Any, backbone: str | None = None) -> tuple[Any, Any]:
    """The loop's mapped program for a job, and the shapes of its arguments; end to end with `backbone`."""
    source = ArraySource(rows.x, rows.y, job.sampler)
    objective, params, state, resident = job.objective, job.params, job.state, source.resident()
    call = range(StreamSource.steps_per_call if backbone else source.steps_per_call)
    shares: Any = source.fill(job.sampler.deal(call, len(devices), [0]), call)
    shares = jax.tree.map(lambda leaf: leaf[0], shares)
    if backbone:
        module = backbones.BACKBONES[backbone][0]
        variables, scaling = (
            backbones.variable_shapes(module),
            {"mean": rows.x[0], "scale": rows.x[0], "by_row": rows.x[0, :1]},
        )
        objective = finetuning.Finetuning(finetuning.trainable(module, "tpu"), scale_moving, objective)
        params = {"backbone": variables["params"], "head": params}
        state = {"batch_stats": variables.get("batch_stats", {}), "scaling": scaling, "head": state}
        shares = shares._replace(x=jax.ShapeDtypeStruct((*shares.mask.shape, 224, 224, 3), np.uint8))
    optimiser = optimisers.build(job.optimiser, finetuning.BACKBONE_RATE if backbone else None)
    carry = loop.Carry(params, state, jax.eval_shape(optimiser.init, params))
    arguments = (
        carry,
        None if backbone else resident,
        shares,
        np.array(call, np.int32),
        np.uint32(0),
        np.int32(0),
    )
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((len(devices), *leaf.shape), leaf.dtype), arguments
    )
    return loop.mapped_steps(objective, optimiser, tuple(devices)), shapes


def random_rows(rows: int, columns: int, classes: int, groups: int) -> TrainingRows:
    index = np.arange(rows, dtype=np.int32)
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return TrainingRows(x, index // groups % classes, index % groups)


def _cases() -> Iterator[tuple[str, Job, TrainingRows, str | None]]:
    tasks, sides = random_rows(2533, 2048, 10, 4), random_rows(4110, 2048, 31, 2)

    def multitask(**settings: Any) -> Job:
        recipe = multitask_recipes.resolve(MultiTaskClassifier(**settings).get_params(), tasks, 10)
        return multitask_recipes.plan(recipe, tasks, 10, 0)[1]

    rada = adapter_recipes.Planner(DomainAdapter().get_params(), sides, 31).job("rada")
    yield "DMTL + HGNN, 128 rows", multitask(augment="hgnn"), tasks, None
    yield (
        "TNRMTL + HGNN, paper recipe",
        multitask(sharing="tnrmtl", augment="hgnn", recipe="paper"),
        tasks,
        None,
    )
    yield "RADA, 72 rows", rada, sides, None
    yield "RADA fine-tuning ResNet-50, 72 images", rada, sides, "resnet50"
    yield "HGNN fine-tuning ResNet-50, 128 images", multitask(augment="hgnn"), tasks, "resnet50"


def main() -> None:
    from jax.experimental import topologies

    os.environ.update(_OFFLINE)
    jax.config.update("jax_platforms", "cpu")
    try:
        devices = topologies.get_topology_desc("v5e:2x2", "tpu").devices
    except Exception as error:  # JAX reports a missing plug-in in several ways
        raise SystemExit(f"error: no TPU compiler ({error}); pip install -r requirements-tpu.txt") from error
    sizes = {}
    for name, job, rows, backbone in _cases():
        print(f"compiling {name}", file=sys.stderr)
        program, shapes = step_program(job, rows, devices, backbone)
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
