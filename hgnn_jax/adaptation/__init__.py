"""RADA and the methods it is compared with, as pure functions and linen modules.

The equations are those of "Adversarial Domain Adaptation Being Aware of Class Relationships".
"""

from hgnn_jax.adaptation.alignment import Alignment, DomainBatch
from hgnn_jax.adaptation.losses import class_weighted_domain_loss, domain_loss
from hgnn_jax.adaptation.networks import AdaptationNetwork, Discriminator, PerClassDiscriminators
from hgnn_jax.adaptation.objective import AdaptationObjective
from hgnn_jax.adaptation.relationships import (
    divergence,
    partial_correlations,
    precision_matrix,
    relationship_loss,
    with_bias,
)
from hgnn_jax.adaptation.reversal import reversal_ramp, reverse_gradient

__all__ = [
    "AdaptationNetwork",
    "AdaptationObjective",
    "Alignment",
    "Discriminator",
    "DomainBatch",
    "PerClassDiscriminators",
    "class_weighted_domain_loss",
    "divergence",
    "domain_loss",
    "partial_correlations",
    "precision_matrix",
    "relationship_loss",
    "reversal_ramp",
    "reverse_gradient",
    "with_bias",
]
