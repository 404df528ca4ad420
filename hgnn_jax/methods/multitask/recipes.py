"""The multi-task network's settings that the user left open, worked out from the data's size."""

import dataclasses
import math

import numpy as np

from hgnn_jax.core.choices import Decay, Sharing
from hgnn_jax.core.defaults import HIDDEN
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MultiTaskSettings

# From the paper, and for the epochs, the penalty and the depth from its authors' scripts.
_BATCH_ROWS = 32
_PAPER_RATE = 0.02
_PAPER_EPOCHS = 200
_PAPER_L2 = 0.2  # against the sum over tasks; our loss is their mean
_PAPER_GRAPH_LAYERS = 2

# Ours, chosen on the development sets of docs/defaults.md.
_RATE_FOR_CLASSES, _RATE_FOR_VALUES = 0.003, 0.01
_L2_FOR_CLASSES, _L2_FOR_VALUES = 1e-3, 1e-4
# Wide features are nearly linear and are learnt in a few passes; a few raw columns take many.
_PASSES_TIMES_COLUMNS = 8000
_FEWEST_PASSES, _MOST_PASSES = 10, 100
_FEWEST_STEPS, _MOST_STEPS = 200, 4000
_STEPS_ROUNDED_TO = 100  # so that the seeds of a study share a compilation
# With the offset head. Dropping inputs helps where many columns say much the same.
_COLUMNS_FOR_NO_DROPOUT, _COLUMNS_FOR_MOST_DROPOUT = 32, 256
_MOST_DROPOUT = 0.4
_DROPOUT_SHARE_FOR_VALUES = 0.25
_MARGIN_WEIGHT = 3.0
_ROWS_FOR_HALF_OFFSETS = 60  # small tasks would overfit their own offsets
_LEAST_OFFSET_SCALE = 0.2


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings that may be left to `auto` or None, and those that have no argument, all filled in."""

    sharing: Sharing
    steps: int
    batch_size: int
    learning_rate: float
    l2: float
    graph_layers: int
    decay: Decay
    hidden: int = HIDDEN
    dropout: float = 0.0
    by_class: bool = False  # `batch_size` counts each class's rows in a task, not the whole task's
    epoch_steps: int = 1
    margin_weight: float = 0.0
    offset_scale: float = 1.0


def _paper(sharing: Sharing, batch_size: int, problem: Problem) -> Recipe:
    epoch_steps = math.ceil(np.bincount(problem.group).max() / (batch_size * problem.target.outputs))
    return Recipe(
        sharing,
        steps=_PAPER_EPOCHS * epoch_steps,
        batch_size=batch_size,
        learning_rate=_PAPER_RATE,
        l2=_PAPER_L2 / problem.groups,
        graph_layers=_PAPER_GRAPH_LAYERS,
        decay="epochs",
        by_class=True,
        epoch_steps=epoch_steps,
    )


def _default(sharing: Sharing, batch_size: int, problem: Problem) -> Recipe:
    passes = np.clip(_PASSES_TIMES_COLUMNS / problem.columns, _FEWEST_PASSES, _MOST_PASSES)
    steps = np.clip(passes * len(problem.x) / problem.groups / batch_size, _FEWEST_STEPS, _MOST_STEPS)
    classifies = isinstance(problem.target, Classes)
    recipe = Recipe(
        sharing,
        steps=_STEPS_ROUNDED_TO * math.ceil(steps / _STEPS_ROUNDED_TO),
        batch_size=batch_size,
        learning_rate=_RATE_FOR_CLASSES if classifies else _RATE_FOR_VALUES,
        l2=_L2_FOR_CLASSES if classifies else _L2_FOR_VALUES,
        graph_layers=1,
        decay="cosine",
    )
    return _for_offsets(recipe, problem) if sharing == "offset" else recipe


def _for_offsets(recipe: Recipe, problem: Problem) -> Recipe:
    """The recipe for offset heads. Values are rounded, so that the seeds of a study share a compilation."""
    widths = np.log([_COLUMNS_FOR_NO_DROPOUT, _COLUMNS_FOR_MOST_DROPOUT])
    dropout = float(np.interp(np.log(problem.columns), widths, [0, _MOST_DROPOUT]).round(2))
    if not isinstance(problem.target, Classes):
        return dataclasses.replace(recipe, dropout=_DROPOUT_SHARE_FOR_VALUES * dropout)
    task_rows = len(problem.x) / problem.groups
    scale = max(_LEAST_OFFSET_SCALE, round(task_rows / (task_rows + _ROWS_FOR_HALF_OFFSETS), 1))
    return dataclasses.replace(recipe, dropout=dropout, margin_weight=_MARGIN_WEIGHT, offset_scale=scale)


def resolve(settings: MultiTaskSettings, problem: Problem, with_hgnn: bool) -> Recipe:
    """The recipe for these settings and data. With any part of the paper's, `sharing="auto"` means DMTL."""
    sharing = settings.sharing
    if sharing == "auto":
        sharing = "dmtl" if with_hgnn or settings.recipe == "paper" else "offset"
    base = _paper if settings.recipe == "paper" else _default
    recipe = base(sharing, settings.batch_size or _BATCH_ROWS, problem)
    given = {
        name: value for name, value in vars(settings).items() if value is not None and name in vars(recipe)
    }
    del given["sharing"]  # which may be `auto`
    return dataclasses.replace(recipe, **given)
