"""From a multi-task estimator's settings and the data's size to a network and a training job."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hgnn_jax.data.errors import InputError, check_choice, check_count, check_weight
from hgnn_jax.estimators.base import Job, TrainingRows, initial_params
from hgnn_jax.multitask.graph import POOLINGS
from hgnn_jax.multitask.heads import FORMS, SHARINGS, Head
from hgnn_jax.multitask.hgnn import HGNN
from hgnn_jax.multitask.network import MultiTaskNetwork
from hgnn_jax.multitask.objective import MultiTaskObjective
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.collectives import AXIS
from hgnn_jax.training.optimisers import Optimiser

PAPER_AUGMENTS = ("hgnn", "task", "class")
AUGMENTS = (*PAPER_AUGMENTS, "none", "prototype", "ridge")
MAX_CLASS_NODES = 10_000  # tasks times classes: attention among them is quadratic
MAX_WEIGHTS = 400_000_000


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The estimator's settings with nothing left to `auto` or None."""

    sharing: str
    augment: str
    form: str
    recipe: str
    steps: int
    batch_size: int
    learning_rate: float
    l2: float
    dropout: float
    graph_layers: int
    optimizer: str
    hidden: int
    pooling: str
    task_size: int
    class_size: int
    epoch_steps: int = 1
    margin_weight: float = 0.0
    offset_scale: float = 1.0


def _check(given: Mapping[str, Any], classes: int | None) -> None:
    for name, choices in (
        ("sharing", ("auto", *SHARINGS)),
        ("augment", ("auto", *AUGMENTS)),
        ("form", FORMS),
        ("recipe", ("default", "paper")),
        ("optimizer", ("adam", "sgd")),
        ("pooling", POOLINGS),
    ):
        check_choice(name, given[name], choices)
    for name in ("graph_layers", "hidden", "task_size", "class_size"):
        check_count(name, given[name])
    for name, below in (
        ("learning_rate", math.inf),
        ("l2", math.inf),
        ("borrowed_rows", math.inf),
        ("dropout", 1),
    ):
        check_weight(name, given[name], below)
    if given["augment"] in (("ridge",) if classes else ("class", "prototype")):
        raise InputError(
            f"augment={given['augment']!r} is not for {'classification' if classes else 'regression'}"
        )


def _paper_values(batch_size: int, rows: TrainingRows, classes: int | None) -> dict[str, Any]:
    sizes = np.bincount(rows.group)
    epoch = math.ceil(sizes.max() / (batch_size * (classes or 1)))
    return {
        "batch_size": batch_size,
        "steps": 200 * epoch,
        "epoch_steps": epoch,
        "learning_rate": 0.02,
        "l2": 0.2 / len(sizes),  # published against the sum over tasks; our loss is their mean
        "dropout": 0.0,
        "graph_layers": 2,
    }


def _default_values(batch_size: int, rows: TrainingRows, classes: int | None) -> dict[str, Any]:
    # Wide features are nearly linear and are learnt in a few passes; a few raw columns take many.
    passes = np.clip(8000 / rows.x.shape[1], 10, 100)
    steps = np.clip(passes * len(rows.x) / (rows.group.max() + 1) / batch_size, 200, 4000)
    return {
        "batch_size": batch_size,
        "steps": 100 * math.ceil(steps / 100),
        "learning_rate": 0.003 if classes else 0.01,
        "l2": 1e-3 if classes else 1e-4,
        "dropout": 0.0,
        "graph_layers": 1,
    }


def _offset_values(rows: TrainingRows, classes: int | None) -> dict[str, Any]:
    """What goes with the offset head. Dropping inputs helps where many columns say much the same."""
    dropout = float(np.interp(np.log(rows.x.shape[1]), np.log([32, 256]), [0, 0.4]).round(2))
    if not classes:
        return {"dropout": dropout / 4}
    # Small tasks would overfit their own offsets. Rounded, so that seeds share a compilation.
    size = len(rows.x) / (int(rows.group.max()) + 1)
    return {"dropout": dropout, "margin_weight": 3.0, "offset_scale": max(0.2, round(size / (size + 60), 1))}


def _model(given: Mapping[str, Any], classes: int | None) -> dict[str, Any]:
    """Naming any part of the paper's method makes `auto` mean the rest of it."""
    named = given["sharing"] not in ("auto", "offset") or given["augment"] in PAPER_AUGMENTS
    if named or given["recipe"] == "paper":
        return {"sharing": "dmtl", "augment": "hgnn"}
    return {"sharing": "offset", "augment": "prototype" if classes else "ridge"}


def resolve(given: Mapping[str, Any], rows: TrainingRows, classes: int | None) -> Recipe:
    _check(given, classes)
    fields = [field.name for field in dataclasses.fields(Recipe)]
    chosen = _model(given, classes) | {
        k: v for k, v in given.items() if k in fields and v not in (None, "auto")
    }
    if given["recipe"] == "paper":
        return Recipe(**_paper_values(given["batch_size"] or 32, rows, classes) | chosen)
    values = _default_values(given["batch_size"] or 32, rows, classes)
    return Recipe(
        **values | (_offset_values(rows, classes) if chosen["sharing"] == "offset" else {}) | chosen
    )


def _network(recipe: Recipe, tasks: int, columns: int, classes: int | None) -> MultiTaskNetwork:
    hgnn, weights = None, recipe.hidden * (columns + tasks * (classes or 1))
    if recipe.augment == "prototype":
        weights += tasks * (classes or 1) * (columns + tasks)
    if recipe.augment in PAPER_AUGMENTS:
        hgnn = HGNN(
            classes,
            task_size=0 if recipe.augment == "class" else recipe.task_size,
            class_size=0 if recipe.augment == "task" else recipe.class_size,
            layers=recipe.graph_layers,
            pooling=recipe.pooling,
            axis_name=AXIS,
        )
        weights += recipe.graph_layers * tasks * columns * recipe.hidden
        if classes and hgnn.class_size and tasks * classes > MAX_CLASS_NODES:
            raise InputError(
                f"{tasks} tasks of {classes} classes exceed HGNN's limit of {MAX_CLASS_NODES:,} class "
                "embeddings; set augment to 'auto', 'task' or 'none'"
            )
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"{tasks} tasks of {columns:,} columns need {weights:,} weights, over the limit of "
            f"{MAX_WEIGHTS:,}; set augment to 'none', or lower `hidden`"
        )
    head = Head(tasks, classes or 1, recipe.sharing, recipe.form, recipe.offset_scale)
    return MultiTaskNetwork(head, hgnn, recipe.hidden)


def plan(recipe: Recipe, rows: TrainingRows, classes: int | None, seed: int) -> tuple[MultiTaskNetwork, Job]:
    tasks, columns, paper = int(rows.group.max()) + 1, rows.x.shape[1], recipe.recipe == "paper"
    network = _network(recipe, tasks, columns, classes)
    example = (
        np.zeros((tasks, 1, columns), np.float32),
        np.zeros((tasks, 1), rows.y.dtype),
        np.ones((tasks, 1), bool),
    )
    decay = "epochs" if paper else "cosine"
    return network, Job(
        MultiTaskObjective(
            network, recipe.l2, dropout=recipe.dropout, margin_weight=recipe.margin_weight, axis_name=AXIS
        ),
        Optimiser(
            recipe.optimizer, recipe.learning_rate, decay, recipe.steps, epoch_steps=recipe.epoch_steps
        ),
        Sampler(rows.group, recipe.batch_size, seed, rows.y if paper and classes else None),
        initial_params(network, seed, *example),
    )
