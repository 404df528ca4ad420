"""What batch statistics alone do to a ResNet: Office-31's replace ImageNet's, and no weight moves."""

import argparse
import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
import pandas as pd

from experiments import common
from experiments.studies.tables import spread_note, summary
from hgnn_jax.cli import running
from hgnn_jax.core.types import Params
from hgnn_jax.data import benchmarks
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.images import decode
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.evaluation.baselines import logistic_regression
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.pretrained.backbones import Backbone, load_backbone
from hgnn_jax.pretrained.image_features import extract

_BATCHES, _BATCH_ROWS = 50, 72  # RADA's batch; after so many, 0.5% of ImageNet's statistics is left
_TRAINING_SHARE = 0.7


def statistics_of(backbone: Backbone, paths: np.ndarray, rng: np.random.Generator) -> Params:
    """The running statistics as training on these pictures would leave them, at a learning rate of zero."""
    forward = jax.jit(functools.partial(backbone.module.apply, mutable=["batch_stats"]))
    variables, real = backbone.variables, np.ones(_BATCH_ROWS, bool)
    for _ in range(_BATCHES):
        images = np.stack([decode(path, backbone.size) for path in rng.choice(paths, _BATCH_ROWS)])
        variables = {**variables, **forward(variables, images, real)[1]}
    return jax.device_get(variables["batch_stats"])


def _variants(backbone: Backbone, data: Dataset, rng: np.random.Generator) -> Iterator[tuple[str, Params]]:
    pretrained, both = backbone.variables["batch_stats"], statistics_of(backbone, np.asarray(data.x), rng)
    yield "ImageNet's", pretrained
    yield "both domains'", both
    yield "Amazon's alone", statistics_of(backbone, np.asarray(data.only("amazon").x), rng)
    yield (
        "both domains', in the last stage only",
        {name: both[name] if name.startswith("layer4") else kept for name, kept in pretrained.items()},
    )


def _accuracies(backbone: Backbone, data: Dataset, is_training: np.ndarray) -> dict[str, float]:
    x, y = extract(backbone, list(data.x), cache=False), data.labels()
    x = fit_scaling(x, "rows").transform(x)
    is_right = logistic_regression(x[is_training], y[is_training]).predict(x) == y
    return {
        name: 100 * is_right[(data.domain == name) & ~is_training].mean() for name in ("amazon", "webcam")
    }


def command(args: argparse.Namespace) -> None:
    data, backbone = (
        benchmarks.load("office31", args.data),
        load_backbone(args.backbone, size=args.image_size),
    )
    data, rows = data.take(data.domain != "dslr"), list[Score]()
    with common.output(args, data.fingerprint()) as (_, report, tables):
        for seed in range(args.seeds):
            rng = np.random.default_rng(seed)
            is_training = (data.domain == "amazon") & (rng.random(len(data)) < _TRAINING_SHARE)
            for name, statistics in _variants(backbone, data, rng):
                changed = dataclasses.replace(
                    backbone, variables={**backbone.variables, "batch_stats": statistics}
                )
                rows += [
                    Score(method=name, task=task, seed=seed, metric="accuracy", value=value)
                    for task, value in _accuracies(changed, data, is_training).items()
                ]
        tables.append(pd.DataFrame(rows))
        report.text(f"{spread_note(args.seeds)}: held-out accuracy of logistic regression on Amazon, %.")
        report.table(summary(tables[0], "accuracy"))


def parser() -> argparse.ArgumentParser:
    parser = common.base_parser("batch_statistics", __doc__, seeds=3)
    parser.add_argument("--data", metavar="PATH", help="your copy of Office-31's images")
    parser.add_argument("--backbone", choices=("resnet18", "resnet50", "resnet50-tv"), default="resnet18")
    parser.add_argument("--image-size", type=int, default=96, metavar="PIXELS", help="default: 96")
    return parser


if __name__ == "__main__":
    raise SystemExit(running.run(command, parser().parse_args()))
