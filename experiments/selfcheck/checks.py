"""Each check takes a scratch folder, and returns what it measured beside what it allows."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
from sklearn.base import clone, is_classifier

from experiments.own_encoder import SmallConvNet
from experiments.selfcheck import samples
from experiments.selfcheck.samples import Sample
from hgnn_jax import DomainAdapter, DomainRegressor, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.core.termination import Terminated, termination
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.export import export
from hgnn_jax.estimators.loading import SavedEstimator
from hgnn_jax.pretrained.backbones import load_backbone
from hgnn_jax.pretrained.bert import Bert
from hgnn_jax.pretrained.image_features import extract
from hgnn_jax.training import runtime
from hgnn_jax.training.blocks import over_rows
from hgnn_jax.training.job import initial_params

_MOST_ERROR = 0.1  # the share of held-out rows wrong, or of their variance unexplained
_SAME_WEIGHTS = 1e-3  # between the answers of one model on two devices, in full float32
_SAME_RECIPE = 0.05  # in the mean, between two fits: accelerators round coarsely in training
_FEATURES, _TABLE = 128, 8  # columns, by which `auto` tells the two apart


class Measure(NamedTuple):
    what: str
    value: float
    most: float

    @property
    def passes(self) -> bool:
        return bool(self.value <= self.most)  # so NaN fails


Check = Callable[[Path], list[Measure]]


@contextlib.contextmanager
def _on_one_cpu() -> Iterator[None]:
    cpu = jax.devices("cpu")[0]
    with runtime(devices=(cpu,)), jax.default_device(cpu):
        yield


def _fit(model: SavedEstimator, rows: Sample) -> SavedEstimator:
    if isinstance(model, Adapter):
        source = rows.take(rows.group == 0)
        return clone(model).fit(source.x, source.y, rows.x[rows.group == 1])
    return clone(model).fit(*rows)


def _tasks(model: SavedEstimator, rows: Sample) -> tuple[np.ndarray, ...]:
    return () if isinstance(model, Adapter) else (rows.group.astype(np.int32),)


def _answers(model: SavedEstimator, rows: Sample) -> np.ndarray:
    """Probabilities, or numbers in units of the label's deviation."""
    if is_classifier(model):
        return model.predict_proba(rows.x, *_tasks(model, rows))
    return model.predict(rows.x, *_tasks(model, rows)) / rows.y.std()


def _fits_alike(model: SavedEstimator, rows: Sample, folder: Path) -> list[Measure]:
    is_first = np.arange(len(rows.x)) < len(rows.x) // 2
    train, test = rows.take(is_first), rows.take(~is_first)
    fitted = _fit(model, train)
    answers, error = _answers(fitted, test), 1 - fitted.score(test.x, test.y, *_tasks(model, test))
    fitted.save(folder / "model")
    with _on_one_cpu():
        module = model.encoder if isinstance(model.encoder, nn.Module) else None
        moved = _answers(load(folder / "model", encoder=module), test)
        refitted = _answers(_fit(model, train), test)
    return [
        Measure("error", error, _MOST_ERROR),
        Measure("saved, on a CPU", np.abs(answers - moved).max(), _SAME_WEIGHTS),
        Measure("fitted on a CPU", np.abs(answers - refitted).mean(), _SAME_RECIPE),
    ]


def _on_rows(model: SavedEstimator, columns: int) -> Check:
    rows = samples.classes if is_classifier(model) else samples.numbers
    return lambda folder: _fits_alike(model, rows(columns), folder)


def _on_pictures(folder: Path, **settings: object) -> list[Measure]:
    weights = samples.write_random_weights("resnet18", folder / "weights")
    model = DomainAdapter(
        "rada", backbone="resnet18", weights=weights, image_size=32, steps=100, batch_size=8
    )
    return _fits_alike(model.set_params(**settings), samples.pictures(folder), folder)


def _agrees_with_cpu(compute: Callable[[], np.ndarray]) -> list[Measure]:
    found = compute()
    with _on_one_cpu():
        expected = compute()
    return [Measure("on a CPU", np.abs(found - expected).max() / np.abs(expected).max(), _SAME_WEIGHTS)]


def _dinov2(folder: Path) -> list[Measure]:
    backbone = load_backbone("dinov2-small", samples.write_random_weights("dinov2-small", folder), size=42)
    paths = list(samples.pictures(folder, count=8).x)
    return _agrees_with_cpu(lambda: extract(backbone, paths))


def _bert(folder: Path) -> list[Measure]:
    bert = Bert(
        vocabulary=50, positions=16, segments=2, width=32, layers=2, heads=2, inner_width=64, epsilon=1e-12
    )
    tokens = np.random.default_rng(0).integers(0, bert.vocabulary, (600, bert.positions), np.int32)
    variables = {"params": initial_params(bert, 0, tokens[:1], tokens[:1] > 0)}
    return _agrees_with_cpu(lambda: over_rows(bert.apply, variables, tokens, tokens > 0))  # type: ignore[arg-type]


def _resumes(folder: Path) -> list[Measure]:
    rows, steps = samples.classes(_FEATURES), 300
    model = DomainAdapter("rada", steps=steps)
    whole = _answers(_fit(model, rows), rows)
    termination.set()  # as SIGTERM does, so that the fit saves after its first steps
    with contextlib.suppress(Terminated):
        _fit(model.set_params(checkpoint_dir=folder), rows)
    saved = json.loads((folder / "rada" / "latest.json").read_text())["step"]
    return [
        Measure("share done when stopped", saved / steps, 0.5),
        Measure(
            "from an unbroken fit", np.abs(_answers(_fit(model, rows), rows) - whole).max(), _SAME_WEIGHTS
        ),
    ]


def _exports(folder: Path) -> list[Measure]:
    rows = samples.classes(_FEATURES)
    model = _fit(MultiTaskClassifier("dmtl", "hgnn"), rows)
    artefact = jax.export.deserialize(export(model).serialize())
    gap = np.abs(artefact.call(rows.x, *_tasks(model, rows)) - _answers(model, rows)).max()
    return [Measure("from the model", float(gap), _SAME_WEIGHTS)]


CHECKS: dict[str, Check] = {
    "hgnn": _on_rows(MultiTaskClassifier("dmtl", "hgnn"), _FEATURES),
    "hgnn_factorised": _on_rows(MultiTaskClassifier("dmtrl", "hgnn", hidden=64), _FEATURES),
    "hgnn_trace_norm": _on_rows(MultiTaskRegressor("tnrmtl", "hgnn", hidden=64), _TABLE),
    "multitask_features": _on_rows(MultiTaskClassifier(), _FEATURES),
    "multitask_table": _on_rows(MultiTaskClassifier(steps=200), _TABLE),
    "rada": _on_rows(DomainAdapter("rada", steps=300), _FEATURES),
    "adapt_features": _on_rows(DomainAdapter(steps=300), _FEATURES),
    "adapt_numbers": _on_rows(DomainRegressor(steps=200), _TABLE),
    "own_encoder": _on_rows(DomainAdapter("rada", steps=200, encoder=SmallConvNet()), 64),
    "photos": _on_pictures,
    "fine_tuning": functools.partial(_on_pictures, finetune=True, finetune_steps=5),
    "dinov2": _dinov2,
    "bert": _bert,
    "resuming": _resumes,
    "export": _exports,
}
