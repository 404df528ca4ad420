"""From an adapter's settings and the data's size to training jobs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hgnn_jax.adaptation.networks import METHODS, AdaptationNetwork
from hgnn_jax.adaptation.objective import AdaptationObjective
from hgnn_jax.adaptation.relationships import DIRECTIONS
from hgnn_jax.data.errors import InputError, check_choice, check_count, check_weight
from hgnn_jax.estimators.base import Job, TrainingRows, initial_params
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.collectives import AXIS
from hgnn_jax.training.optimisers import Optimiser

MAX_MADA_WEIGHTS = 500_000_000
_WEIGHTS = ("adversarial_weight", "reversal", "relationship_weight", "shrinkage")


def check_settings(given: Mapping[str, Any]) -> None:
    check_choice("method", given["method"], ("auto", *METHODS))
    check_choice("direction", given["direction"], DIRECTIONS)
    for name in ("bottleneck", "discriminator_width"):
        check_count(name, given[name])
    for name in ("learning_rate", *_WEIGHTS):
        check_weight(name, given[name])


def default_steps(rows: int, batch_size: int) -> int:
    """2,000, or about 5 passes over larger data, up to 20,000."""
    return 1000 * int(np.clip(math.ceil(5 * rows / (2 * batch_size) / 1000), 2, 20))


def paper_job(given: Mapping[str, Any], method: str, rows: TrainingRows, classes: int) -> Job:
    """A method of the paper, with all sources pooled."""
    if method == "mada" and classes * (given["discriminator_width"] or 1024) ** 2 > MAX_MADA_WEIGHTS:
        raise InputError(f"MADA for {classes} classes exceeds {MAX_MADA_WEIGHTS:,} weights; lower its width")
    steps = given["steps"] or default_steps(len(rows.x), given["batch_size"])
    network = AdaptationNetwork(classes, method, given["bottleneck"], given["discriminator_width"])
    weights = {name: given[name] for name in _WEIGHTS}
    return Job(
        AdaptationObjective(network, steps, direction=given["direction"], axis_name=AXIS, **weights),
        Optimiser("sgd", given["learning_rate"], "annealed", steps, weight_decay=5e-4),
        Sampler((rows.group == rows.group.max()).astype(np.int32), given["batch_size"], given["seed"]),
        initial_params(network, given["seed"], rows.x[:1]),
        name=method,
    )
