"""`multitask` and `adapt`: own data in; a saved model and an answer to "did it help?" out."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

from etils import epath

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.core.types import PathLike
from hgnn_jax.data import labels
from hgnn_jax.data.paths import like
from hgnn_jax.data.reading import read, read_together
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.encoders.several import fit_target
from hgnn_jax.encoders.targets import Classes, Target
from hgnn_jax.estimators.adapter import DomainAdapter
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.loading import load
from hgnn_jax.estimators.storage import is_saved
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.evaluation.tables import to_csv
from hgnn_jax.training.placement import runtime
from hgnn_jax.workflows import adaptation, evidence, inputs, multitask
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.predictions import file_layout, prediction_table
from hgnn_jax.workflows.report import Report
from hgnn_jax.workflows.study import Study, open_study

_UNADAPTED = "source_only"  # the method that adaptation is set against, and its folder

E = TypeVar("E", bound=Estimator)


class Request(NamedTuple):
    """What both commands are told."""

    out: PathLike
    reading: Options
    given: Given  # the estimator's settings
    identity: Mapping[str, object]  # what must be equal, beside the data, for a rerun to continue
    say: Callable[[str], None]


def _saved(study: Study, name: str, data: Dataset, fit: Callable[[epath.Path], E]) -> E:
    """The model in the study's folder `name`, which `fit` makes unless an earlier run finished it."""
    if is_saved(study.folder / name):
        model = cast(E, load(study.folder / name))
    else:
        with runtime(checkpoint_at_end=False):  # the saved model stands in for it
            model = fit(study.work / name)
        model.learnt_ = dataclasses.replace(model.learnt_, file_layout=file_layout(data))
        model.save(study.folder / name)
    study.discard_checkpoints(name)
    return model


def _check_labels(data: Dataset, target_type: type[Target]) -> None:
    """Before any long work, and with the file's name."""
    y = data.named_labels()
    try:
        fit_target(target_type, y, labels.encode_groups(data.domain, len(data), "task")[1])
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error


def _size(data: Dataset) -> str:
    rows, tasks = f"{len(data):,} rows", f" in {len(data.names):,} tasks"
    if not data.options.labels:
        return rows + tasks
    return f"{rows}{tasks if len(data.names) > 1 else ''}, with {len(data.options.labels)} labels"


def _counted(data: Dataset) -> Dataset:
    """Without the rows that would neither teach nor test."""
    y = data.named_labels()
    try:
        counts = labels.counted_rows(labels.as_columns(y, len(data)), data.weight, len(data))
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error
    return data if counts.all() else data.take(counts)


def train_multitask(request: Request, name: str, kind: Kind | None, seeds: int, fraction: float) -> None:
    """Saves a model trained on all rows, and scores its recipe on held-out splits."""
    data = inputs.with_kind(read(name, request.reading), kind)
    if len(data.names) == 1 and not data.options.labels:
        log.warning("%s holds a single task; if a column names the tasks, give it with --task", data.origin)
    _check_labels(data, judging(data).estimator.target_type)
    data = _counted(data)
    multitask.split(data, fraction, 0)  # refuses data too small to split
    given = inputs.as_read(data, request.given).given
    report = Report(f"Multi-task {data.kind}: {data.origin}", request.say)
    identity = {**request.identity, "command": "multitask", "data": data.fingerprint()}
    with open_study(request.out, identity) as study:
        model = _saved(study, "model", data, lambda checkpoints: multitask.fitted(data, given, checkpoints))
        report.text(f"{str(data.kind).capitalize()}: {_size(data)}. Model: {multitask.model_summary(model)}.")
        results = multitask.compare(study, data, {"multi-task": {}}, request.given, seeds, fraction)
        table = multitask.describe(report, data, results, fraction, given.get("metric"))
        multitask.describe_attention(report, model)
        study.finish(table, report)


def _read_sides(sources: Sequence[str], target_name: str, reading: Options) -> tuple[Dataset, Dataset]:
    source = read_together(sources, reading)
    if target_name in sources and len(source.names) > 1:
        raise InputError(
            f"{target_name} is both source and target; pick from its domains ({listing(source.names)}) "
            f"as in {target_name}/{source.names[0]}"
        )
    target = read(target_name, like(source, reading, labelled=False))
    if extra := sorted(set(getattr(target.x, "columns", ())) - set(getattr(source.x, "columns", ()))):
        log.warning("%s: columns %s have no match by name in the source", target.origin, listing(extra))
    inputs.check_alike(source, target)
    if source.kind == "regression" or (source.kind is None and labels.is_continuous(source.labels())):
        raise InputError(f"{source.origin}: adapt needs classes, but the labels are continuous numbers")
    _check_labels(source, Classes)
    return source, target


def _adapters(study: Study, source: Dataset, target: Dataset, given: Given) -> dict[str, DomainAdapter]:
    """The source-only model and the one asked for, by method, both saved."""

    def fit(given: Given, checkpoints: epath.Path) -> DomainAdapter:
        try:
            return adaptation.fitted(source, target, given, checkpoints)
        except InputError as error:
            raise InputError(f"{source.origin} to {target.origin}: {error}") from error

    model = _saved(study, "model", source, lambda checkpoints: fit(given, checkpoints))
    if model.method == _UNADAPTED:
        return {_UNADAPTED: model}

    def unadapted(checkpoints: epath.Path) -> DomainAdapter:
        return getattr(model, "source_only_", None) or fit({**given, "method": _UNADAPTED}, checkpoints)

    return {_UNADAPTED: _saved(study, _UNADAPTED, source, unadapted), model.method: model}


def train_adapter(request: Request, sources: Sequence[str], target_name: str) -> None:
    """Saves the adapted model and a source-only one, and sets them side by side on the target."""
    source, target = _read_sides(sources, target_name, request.reading)
    given = inputs.as_read(source, request.given).given
    report = Report(f"Adaptation: {source.origin} to {target.origin}", request.say)
    identity = {"command": "adapt", "source data": source.fingerprint(), "target data": target.fingerprint()}
    with open_study(request.out, {**request.identity, **identity}) as study:
        models = _adapters(study, source, target, given)
        model = list(models.values())[-1]
        report.text(
            f"{len(source):,} source rows of {len(model.classes_)} classes; {len(target):,} target rows."
        )
        evidence.describe_choice(report, model)
        table = evidence.describe(report, models, source, target)
        records = {name: adaptation.training_record(each) for name, each in models.items()}
        adaptation.describe_training(report, records, "this run")
        study.write("predictions.csv", to_csv(prediction_table(model, target)))
        study.finish(table, report)
