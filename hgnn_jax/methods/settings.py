"""The methods' settings, each declared once. The estimators inherit them, and the flags are made from them.

Importing this loads no JAX.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from hgnn_jax.core.choices import Direction, Form, MetricName, OptimiserName, Pooling, Sharing, UnknownTask
from hgnn_jax.core.defaults import BOTTLENECK, EMBEDDING_SIZE, HIDDEN, RELATIONSHIP_WEIGHT, SHRINKAGE
from hgnn_jax.core.settings import setting
from hgnn_jax.methods.registry import ADAPTATION_METHODS, MULTITASK_METHODS


@dataclass(kw_only=True, eq=False)
class MethodSettings:
    steps: int | None = setting(None, "training steps; by default, fitted to the data")
    seed: int = setting(
        0, "decides the initial weights, the batches and the dropout", least=0, none_is_default=False
    )
    calibration: Literal["auto", "none"] = setting(
        "auto",
        "of intervals, sets and auto's probabilities, on held-out rows; none saves the further fits that "
        "some methods need for it",
    )
    class_names: "str | Mapping[object, str] | None" = setting(
        "auto",
        "with a backbone that reads text, auto takes the classes' names as a prior; or none, or descriptions "
        "by class, as a dict or as c3='a red mug'",
        "CLASS=TEXT",
        none_is_default=False,
    )


@dataclass(eq=False)
class MultiTaskSettings(MethodSettings):
    """The multi-task settings. Where a number defaults to None, the recipe gives its value."""

    sharing: Literal["auto", Sharing] = setting("auto", "how the tasks' heads share; offset is ours")
    augment: str = setting(
        "auto",
        "the method, by what joins the network: task is HGNN(T), class HGNN(C); prototype, ridge and "
        "table are ours",
        choices=MULTITASK_METHODS,
    )
    _: KW_ONLY
    form: Form = setting("tucker", "the factorisation of dmtrl and tnrmtl; tt is the tensor train")
    recipe: Literal["default", "paper"] = setting(
        "default", "paper takes the published batch, schedule, epochs and penalty"
    )
    batch_size: int | None = setting(None, "rows per task; in the paper's recipe, per class and task", "ROWS")
    learning_rate: float | None = setting(None, "the rate before its decay", "RATE")
    l2: float | None = setting(None, "the penalty on the shared layer's and the head's kernels")
    dropout: float | None = setting(None, "the share of inputs to drop", below=1)
    graph_layers: int | None = setting(None, "layers of HGNN's Eq. 2")
    optimizer: OptimiserName = setting("adam", "the optimiser")
    hidden: int | None = setting(
        None, f"the width of the shared layer; by default {HIDDEN}, and 128 in table"
    )
    pooling: Pooling = setting("max", "how rows become embeddings")
    task_size: int = setting(EMBEDDING_SIZE, "the size of HGNN's task embeddings")
    class_size: int = setting(EMBEDDING_SIZE, "the size of HGNN's class embeddings")
    borrowed_rows: float = setting(
        1.0, "with prototype, the weight in rows of what a class draws from other tasks"
    )
    class_weight: object = setting(
        None,
        "balanced makes the classes count the same in training; or weights, as a dict or as yes=5,no=1",
        "WEIGHTS",
    )
    metric: MetricName = setting(
        "accuracy", "what the predicted classes should do well by; the probabilities stay as they are"
    )
    unknown_task: UnknownTask = setting(
        "error", "for a task that training never saw; shared answers from what the tasks have in common"
    )


@dataclass(eq=False)
class AdaptationSettings(MethodSettings):
    method: str = setting(
        "auto",
        "multiclass is RADA without its regulariser. centred, rada_pseudo, unadapted, standardised and "
        "weighted are ours; auto chooses without target labels. Most need classes",
        choices=ADAPTATION_METHODS,
    )
    _: KW_ONLY
    sources: Literal["auto", "pool", "exchange"] = setting(
        "auto", "how rada_pseudo treats several sources; auto pools them, as all other methods do"
    )
    unknown: object = setting(
        None,
        "the class to predict for rows that are like no class of the source; they are not aligned",
        "LABEL",
    )
    # The batch and the rate are the field's usual.
    batch_size: int = setting(36, "rows from each side", "ROWS")
    learning_rate: float = setting(0.01, "SGD's rate before its decay", "RATE")
    direction: Direction = setting("d_to_y", "of RADA's regulariser: Eq. 9, or Eq. 10")
    # These two were chosen on Office-31, whole and partial.
    adversarial_weight: float = setting(3.0, "λ_adv, on the discriminator's loss")
    reversal: float = setting(0.37, "the strength that the reversed gradient ramps up to")
    relationship_weight: float = setting(RELATIONSHIP_WEIGHT, "λ_R, on RADA's regulariser")
    alignment_weight: float | None = setting(None, "on the loss of coral, dan, cdan or mcc; by default 1")
    shrinkage: float = setting(SHRINKAGE, "added to the diagonal of WᵀW, relative to its mean")
    bottleneck: int = setting(BOTTLENECK, "the width of the adapted features")
    discriminator_width: int | None = setting(
        None, "by default 512, and for MADA its published 1,024", "UNITS"
    )
