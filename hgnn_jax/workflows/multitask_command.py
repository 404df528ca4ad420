"""`multitask`: own data in; a saved model and an answer to "did it help?" out."""

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import collected, log
from hgnn_jax.data import labels
from hgnn_jax.data.reading import read
from hgnn_jax.data.record import Dataset
from hgnn_jax.workflows import inputs, multitask, overview
from hgnn_jax.workflows.fitting import Request, check_labels, saved
from hgnn_jax.workflows.report import Report
from hgnn_jax.workflows.study import open_study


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
    with collected() as notes:
        data = inputs.with_kind(read(name, request.reading), kind)
        if len(data.names) == 1 and not data.options.labels:
            log.warning(
                "%s holds a single task; if a column names the tasks, give it with --task", data.origin
            )
        check_labels(data)
        data = _counted(data)
        multitask.split(data, fraction, 0)  # refuses data too small to split
        prepared = inputs.as_read(data, request.given)
    given = prepared.given
    report = Report(f"Multi-task {data.kind}: {data.origin}", request.say)
    identity = {**request.identity, "command": "multitask", "data": data.fingerprint()}
    with open_study(request.out, identity) as study:
        model = saved(study, "model", data, lambda checkpoints: multitask.fitted(data, given, checkpoints))
        report.text(f"{str(data.kind).capitalize()}: {_size(data)}. Model: {multitask.model_summary(model)}.")
        results = multitask.compare(study, data, {"multi-task": {}}, given, seeds, fraction)
        table = multitask.describe(report, data, results, fraction, given.get("metric"))
        multitask.describe_attention(report, model)
        overview.describe(report, prepared)
        overview.list_notes(report, notes)
        study.finish(table, report)
