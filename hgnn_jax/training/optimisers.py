"""The optimisers of both papers, and AdamW. Equal settings give one object, and so one compilation."""

import functools
from dataclasses import dataclass

import optax

from hgnn_jax.core.choices import Decay, OptimiserName, check_literal

# DANN's settings, which the field has kept and RADA's comparisons use.
_MOMENTUM = 0.9
_ANNEALING_SPEED = 10
_ANNEALING_POWER = -0.75


@dataclass(frozen=True)
class Optimiser:
    """An optimiser's settings. `kind` is `adam`, or `sgd` with momentum 0.9. `decay` is one of:

    - `cosine`: down to zero at `steps`;
    - `epochs`: `rate / (1 + epoch)`, with `epoch_steps` steps to the epoch (HGNN);
    - `annealed`: `rate (1 + 10 p)^-0.75`, with p from 0 to 1 (RADA);
    - `warm_up`: up from zero over `epoch_steps`, then level.

    `weight_decay` joins the gradient. `decoupled_decay` is AdamW's, and `second_decay` Adam's β₂.
    """

    kind: OptimiserName
    rate: float
    decay: Decay
    steps: int
    weight_decay: float = 0.0
    epoch_steps: int = 1
    decoupled_decay: float = 0.0
    second_decay: float = 0.999

    def __post_init__(self) -> None:
        check_literal("kind", self.kind, OptimiserName)
        check_literal("decay", self.decay, Decay)

    def schedule(self) -> optax.Schedule:
        if self.decay == "cosine":
            return optax.cosine_decay_schedule(self.rate, self.steps)
        if self.decay == "warm_up":
            return optax.linear_schedule(self.rate / self.epoch_steps, self.rate, self.epoch_steps)
        if self.decay == "epochs":
            return lambda step: self.rate / (1 + step // self.epoch_steps)
        return lambda step: self.rate * (1 + _ANNEALING_SPEED * step / self.steps) ** _ANNEALING_POWER


@functools.lru_cache(maxsize=64)
def build(settings: Optimiser, backbone_factor: float | None = None) -> optax.GradientTransformation:
    """The optax optimiser. Parameters under `backbone` move at `backbone_factor` times the rate."""
    rate = settings.schedule()
    if settings.kind == "sgd":
        parts = [optax.sgd(rate, momentum=_MOMENTUM)]
    elif settings.decoupled_decay:
        parts = [optax.adamw(rate, b2=settings.second_decay, weight_decay=settings.decoupled_decay)]
    else:
        parts = [optax.adam(rate, b2=settings.second_decay)]
    if settings.weight_decay:
        parts.insert(0, optax.add_decayed_weights(settings.weight_decay))
    if backbone_factor is not None:
        parts.append(optax.masked(optax.scale(backbone_factor), lambda p: {k: k == "backbone" for k in p}))
    return optax.chain(*parts)
