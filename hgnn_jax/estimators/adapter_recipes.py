"""From an adapter's settings and the data's size to training jobs."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hgnn_jax.adaptation import selection
from hgnn_jax.adaptation.networks import METHODS, AdaptationNetwork
from hgnn_jax.adaptation.objective import AdaptationObjective
from hgnn_jax.adaptation.pseudo_labels import principal_components, pseudo_labels
from hgnn_jax.adaptation.pseudo_objective import PseudoLabelObjective, pseudo_state
from hgnn_jax.adaptation.relationships import DIRECTIONS
from hgnn_jax.data.errors import InputError, check_choice, check_count, check_weight
from hgnn_jax.estimators.base import Job, TrainingRows, initial_params
from hgnn_jax.multitask.prototypes import exchange
from hgnn_jax.training.batches import Sampler
from hgnn_jax.training.collectives import AXIS
from hgnn_jax.training.optimisers import Optimiser

MAX_MADA_WEIGHTS = 500_000_000
MAX_GUIDE_ROWS = 20_000  # from each side, for pseudo-labels: their neighbour search is quadratic
_NETWORKS = {"rada_pseudo": "rada", "centred": "source_only"}  # our methods, and what they train
_WEIGHTS = ("adversarial_weight", "reversal", "relationship_weight", "shrinkage")


def check_settings(given: Mapping[str, Any]) -> None:
    check_choice("method", given["method"], ("auto", *_NETWORKS, *METHODS))
    check_choice("sources", given["sources"], ("auto", "pool", "exchange"))
    check_choice("direction", given["direction"], DIRECTIONS)
    for name in ("bottleneck", "discriminator_width"):
        check_count(name, given[name])
    for name in ("learning_rate", *_WEIGHTS):
        check_weight(name, given[name])


def default_steps(rows: int, batch_size: int) -> int:
    """2,000, or about 5 passes over larger data, up to 20,000."""
    return 1000 * int(np.clip(math.ceil(5 * rows / (2 * batch_size) / 1000), 2, 20))


def _sample(mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return np.sort(np.random.default_rng(0).permutation(rows)[:MAX_GUIDE_ROWS])


class Planner:
    """The jobs for one source and target. Target rows are the last group of `rows`."""

    def __init__(self, given: Mapping[str, Any], rows: TrainingRows, classes: int):
        self.given, self.rows, self.classes = given, rows, classes
        self.is_target = rows.group == rows.group.max()
        self.source_sample, self.target_sample = _sample(~self.is_target), _sample(self.is_target)
        self.exchanges = given["sources"] == "exchange" and rows.group.max() > 1

    @functools.cached_property
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """The sampled source and target rows, for pseudo-labelling and for choosing."""
        source, group = self.rows.x[self.source_sample], self.rows.group[self.source_sample]
        centre = source.mean(0)
        for domain in np.unique(group) if self.exchanges else ():
            source[group == domain] += centre - source[group == domain].mean(0)
        return principal_components(source, self.rows.x[self.target_sample])

    @functools.cached_property
    def _pseudo_state(self) -> dict[str, np.ndarray]:
        guessed, (source, target) = np.full(len(self.rows.y), -1), self.components
        guessed[self.target_sample] = pseudo_labels(source, self.rows.y[self.source_sample], target)
        return pseudo_state(self.rows.y[~self.is_target], guessed[self.is_target], self.classes)

    def job(self, method: str) -> Job:
        given, rows, pseudo = self.given, self.rows, method == "rada_pseudo"
        if method == "mada" and self.classes * (given["discriminator_width"] or 1024) ** 2 > MAX_MADA_WEIGHTS:
            raise InputError(
                f"MADA for {self.classes} classes exceeds {MAX_MADA_WEIGHTS:,} weights; lower its width"
            )
        # With labels on both sides, half the steps are enough.
        steps = given["steps"] or default_steps(len(rows.x), given["batch_size"]) // (1 + pseudo)
        network = AdaptationNetwork(
            self.classes, _NETWORKS.get(method, method), given["bottleneck"], given["discriminator_width"]
        )
        weights = {name: given[name] for name in _WEIGHTS}
        objective: Any = AdaptationObjective(
            network, steps, direction=given["direction"], axis_name=AXIS, **weights
        )
        groups = rows.group if pseudo and self.exchanges else self.is_target.astype(np.int32)
        return Job(
            PseudoLabelObjective(objective, exchange if self.exchanges else None) if pseudo else objective,
            Optimiser("sgd", given["learning_rate"], "annealed", steps, weight_decay=5e-4),
            Sampler(groups, given["batch_size"], given["seed"]),
            initial_params(network, given["seed"], rows.x[:1]),
            self._pseudo_state if pseudo else None,
            name=method,
        )

    def choose(self, predicted: Mapping[str, np.ndarray]) -> selection.Choice:
        """Picks a candidate from each one's predicted classes for all target rows."""
        (source, target), sample = self.components, self.target_sample - (~self.is_target).sum()
        trust = selection.pseudo_label_trust(source, self.rows.y[self.source_sample])
        sampled = {method: classes[sample] for method, classes in predicted.items()}
        return selection.choose(sampled, target, {"rada_pseudo": trust, "centred": trust._replace(loss=0.0)})

    def predictor(self, method: str, params: Any, x: np.ndarray, by_column: bool) -> dict[str, Any]:
        """The layers that classify target rows. `centred` first moves them onto the source's moments."""
        layers = {name: params[name] for name in ("extractor", "classifier")}
        if method != "centred":
            return layers
        source, target = x[~self.is_target], x[self.is_target]
        gain = np.clip((source.std(0) + 1e-6) / (target.std(0) + 1e-6), 0.2, 5) ** by_column
        kernel, bias = layers["extractor"]["kernel"], layers["extractor"]["bias"]
        offset = source.mean(0) - gain * target.mean(0)
        return layers | {"extractor": {"kernel": gain[:, None] * kernel, "bias": bias + offset @ kernel}}
