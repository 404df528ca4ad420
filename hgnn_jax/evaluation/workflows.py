"""Own data in; a saved model and an answer to "did it help?" out."""

from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from hgnn_jax.data.errors import InputError
from hgnn_jax.data.record import Dataset
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.estimators.loading import load
from hgnn_jax.evaluation import adaptation, evidence, multitask
from hgnn_jax.evaluation.inputs import settings_for
from hgnn_jax.evaluation.predictions import file_layout, prediction_table
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.study import Study
from hgnn_jax.evaluation.tables import to_csv
from hgnn_jax.training.placement import runtime


def _saved(study: Study, name: str, data: Dataset, fit: Callable[[epath.Path], Any]) -> Any:
    """The model in the study's folder `name`, which `fit` makes unless an earlier run finished it."""
    folder, checkpoints = study.folder / name, study.work / name
    if (folder / "model.json").exists():
        model = load(folder)
    else:
        with runtime(checkpoint_at_end=False):
            model = fit(checkpoints)
        model.file_layout_ = file_layout(data)
        model.save(folder)
    study.discard(checkpoints)
    return model


def _check_labels(data: Dataset, kind: str | None) -> None:
    """Before any long work, and with the file's name."""
    try:
        (labels.as_targets if kind == "regression" else labels.encode_classes)(data.labels(), len(data))
        labels.encode_groups(data.domain, len(data), "task")
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error


def train_multitask(
    study: Study,
    report: Report,
    data: Dataset,
    settings: Mapping[str, Any],
    seed: int,
    seeds: int,
    fraction: float,
) -> None:
    """Saves a model trained on all rows, and scores its recipe on held-out splits."""
    _check_labels(data, data.kind)
    multitask.split(data, fraction, 0)

    def fit(checkpoints: epath.Path) -> Any:
        model = multitask.estimator(
            data, **settings_for(data, settings), seed=seed, checkpoint_dir=checkpoints
        )
        return model.fit(data.x, data.y, data.domain)

    model = _saved(study, "model", data, fit)
    recipe = f"{model.recipe_['sharing']} + {model.recipe_['augment']}"
    report.text(
        f"{str(data.kind).capitalize()}: {len(data):,} rows in {len(data.names):,} tasks. Model: {recipe}."
    )
    results = multitask.compare(study, data, {"multi-task": {}}, settings, seeds, fraction)
    table = multitask.describe(report, data, results, fraction)
    multitask.describe_attention(report, model)
    study.finish(table, report)


def train_adapter(
    study: Study, report: Report, source: Dataset, target: Dataset, method: str, settings: Mapping[str, Any]
) -> None:
    """Saves the adapted model and a source-only one, and sets them side by side on the target."""
    if source.is_images != target.is_images:
        raise InputError(f"of {source.origin} and {target.origin}, only one holds images")
    if source.kind == "regression" or (source.kind is None and labels.is_continuous(source.labels())):
        raise InputError(f"{source.origin}: adapt needs classes, but the labels are continuous numbers")
    _check_labels(source, "classification")

    def fitted(folder: str, name: str) -> DomainAdapter:
        def fit(checkpoints: epath.Path) -> DomainAdapter:
            model = DomainAdapter(name, **settings_for(source, settings), checkpoint_dir=checkpoints)
            try:
                return model.fit(source.x, source.y, X_target=target.x, domain=source.domain)
            except InputError as error:
                raise InputError(f"{source.origin} to {target.origin}: {error}") from error

        return _saved(study, folder, source, fit)

    model = fitted("model", method)
    models = {
        "source_only": model if method == "source_only" else fitted("source_only", "source_only"),
        method: model,
    }
    report.text(f"{len(source):,} source rows of {len(model.classes_)} classes; {len(target):,} target rows.")
    evidence.describe_choice(report, model)
    table = evidence.describe(report, models, source, target)
    adaptation.describe_training(
        report, {k: adaptation.training_record(m) for k, m in models.items()}, "this run"
    )
    study.write("predictions.csv", to_csv(prediction_table(model, target)))
    study.finish(table, report)
