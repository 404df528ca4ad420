"""An adapter's loss curves and class relationships."""

from collections.abc import Mapping
from typing import TypedDict, get_args

import numpy as np

from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.methods.adaptation.adversarial import ClassLayer
from hgnn_jax.report import plots
from hgnn_jax.report.page import Report
from hgnn_jax.runs.curves import Curve, thinned

_CURVES = {
    "classification": "source classification loss",
    "regression": "source regression loss",
    "domain": "discriminator loss",
    "alignment": "alignment loss",
    "divergence": "divergence between class relationships",
}

_MOST_CLASSES_MAPPED = 100  # that a heat map can show


class TrainingRecord(TypedDict, total=False):
    """What the report shows of one fit."""

    curves: dict[str, Curve]
    relationships: dict[str, np.ndarray]  # of the classifier and of the discriminator
    classes: list[object]


def training_record(model: Adapter) -> TrainingRecord:
    record = TrainingRecord(curves={name: thinned(values) for name, values in model.history_.items()})
    if (
        isinstance(model, DomainAdapter)
        and "divergence" in model.history_
        and len(model.classes_) <= _MOST_CLASSES_MAPPED
    ):
        frames = {layer: model.class_relationships(layer) for layer in get_args(ClassLayer)}
        record["relationships"] = {layer: frame.to_numpy().round(4) for layer, frame in frames.items()}
        record["classes"] = list(frames["classifier"])
    return record


def describe_training(report: Report, records: Mapping[str, TrainingRecord], where: str) -> None:
    """Loss curves, the divergence over training, and the class relationships, by method."""
    panels = {
        title: {name: record["curves"][key] for name, record in records.items() if key in record["curves"]}
        for key, title in _CURVES.items()
    }
    if panels := {title: lines for title, lines in panels.items() if lines}:
        report.heading("Training", printed=False)
        report.figure(plots.curves(panels), f"On {where}.")
    for name, record in records.items():
        if "relationships" in record:
            figure = plots.heat_maps(record["relationships"], record["classes"], signed=True)
            report.figure(
                figure, f"{name}: partial correlations between the classes at the last step, on {where}."
            )
