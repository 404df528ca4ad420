"""`multitask`: own data in; a saved model and an answer to "did it help?" out."""

import dataclasses
import functools
from pathlib import PurePath

import pandas as pd

from hgnn_jax.commands.arguments import Request
from hgnn_jax.commands.fitting import options_for, saved, with_backbone, with_known_labels
from hgnn_jax.core.choices import Kind
from hgnn_jax.core.notes import collected, log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.reading import read
from hgnn_jax.evaluation import holdouts
from hgnn_jax.report.multitask import write_multitask_report
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections import overview
from hgnn_jax.report.sections.scorecards import settings_used
from hgnn_jax.runs import inputs
from hgnn_jax.runs.multitask import evaluate_on_holdout, fit_multitask
from hgnn_jax.runs.study import open_study
from hgnn_jax.schema.roles import with_role


def checked_for_multitask(data: Dataset, given: inputs.Given) -> Dataset:
    """`data` with its labels checked, and without the rows that do not count."""
    if len(data.names) == 1 and len(data.schema.labels) < 2:
        log.warning("%s holds a single task; if a column names the tasks, give it with --task", data.origin)
    return with_known_labels(data, given)


def _without(data: Dataset, column: str) -> Dataset:
    """`data` without this column, as if it had been ignored in reading."""
    schema = data.schema.updated([with_role(column, "ignored")])
    return dataclasses.replace(data, x=pd.DataFrame(data.x).drop(columns=column), schema=schema)


def train_multitask(
    request: Request, name: str, kind: Kind | None, seeds: int, fraction: float, holdout: str | None = None
) -> None:
    """Saves a model trained on all rows, and scores its recipe on held-out splits."""
    timing, ignored = holdouts.time_column(holdout), request.reading.ignore
    reading = dataclasses.replace(
        options_for(request), ignore=tuple(each for each in ignored if each != timing)
    )
    holdout = holdout or ("rows" if reading.resumes_older_run else None)
    with collected() as notes:
        data = checked_for_multitask(inputs.with_kind(read(name, reading), kind), request.given)
        splits = holdouts.holdout_of(data, holdout, fraction, seeds)
        data = _without(data, timing) if timing and timing in ignored else data
        request = with_backbone(request, data)
        prepared = inputs.as_read(data, request.given)
    report = Report(f"Multi-task {data.kind}: {PurePath(data.origin).name}", request.say)
    identity = {**request.identity, "command": "multitask", "data": data.fingerprint()}
    with open_study(request.out, identity) as study:
        model = saved(study, "model", data, functools.partial(fit_multitask, data, prepared.given))
        results = evaluate_on_holdout(study, data, prepared.given, splits)
        write_multitask_report(report, model, prepared, results)
        overview.list_notes(report, notes)
        study.write("examples.html", report.examples.html({}))
        study.finish(results.scores, report.html, settings_used(model))
