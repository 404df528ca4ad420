"""The closed sets of names that both the settings and the layers below them use.

They are here, and not beside the code that acts on them, so that `--help` lists them without loading JAX.
The methods are an open set, which `methods.registry` holds.
"""

from typing import Literal, get_args

from hgnn_jax.core.errors import check_choice

# What the labels are.
Kind = Literal["classification", "regression"]
MetricName = Literal["accuracy", "balanced_accuracy", "f1"]
UnknownTask = Literal["error", "shared"]

# HGNN and the models that it augments.
PaperAugment = Literal["hgnn", "task", "class", "none"]  # both levels of HGNN, one, or neither
PaperSharing = Literal["dmtl", "dmtrl", "tnrmtl"]
Sharing = Literal[PaperSharing, "offset"]
Form = Literal["tucker", "tt", "laf"]
Pooling = Literal["max", "mean"]

# RADA and the methods that it is compared with.
Adversary = Literal["source_only", "dann", "mada", "multiclass", "rada"]
Direction = Literal["d_to_y", "y_to_d"]

# Training.
OptimiserName = Literal["adam", "sgd"]
Decay = Literal["cosine", "epochs", "annealed", "warm_up"]

# Inputs.
DateOrder = Literal["dmy", "mdy", "ymd"]
ScalingName = Literal["auto", "rows", "columns", "none"]
Preprocessing = Literal["standard", "published"]
BackboneName = Literal[
    "siglip-base", "resnet18", "resnet50", "resnet50-tv", "vgg19", "dinov2-small", "dinov2-base"
]


def check_literal(name: str, value: object, literal: object) -> None:
    """Refuses a `value` that the `Literal` type does not list."""
    check_choice(name, value, get_args(literal))
