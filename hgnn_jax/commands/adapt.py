"""`adapt`: a labelled source and a target in; a saved model and an answer to "did it help?" out."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import PurePath

import pandas as pd

from hgnn_jax.commands.arguments import Request
from hgnn_jax.commands.fitting import options_for, saved, with_known_labels, with_target_labels
from hgnn_jax.commands.predict import prediction_table
from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import collected, log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read, read_together
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.report.adaptation import write_adaptation_report
from hgnn_jax.report.page import Report, Verdict
from hgnn_jax.report.sections import overview
from hgnn_jax.report.sections.scorecards import settings_used
from hgnn_jax.runs import inputs
from hgnn_jax.runs.adaptation import AdaptationRun, labelled_answers
from hgnn_jax.runs.csv_output import to_csv
from hgnn_jax.runs.study import Study, open_study
from hgnn_jax.schema.cells import letters_in
from hgnn_jax.schema.schema import MissingColumns


def _read_target(name: str, source: Dataset, reading: Options) -> Dataset:
    width = None if source.x.ndim == 1 else source.x.shape[1]
    options = dataclasses.replace(
        reading.following(source.schema, labelled=False),
        width=width,
        column_types=None,
        kind=source.kind,
        letters=source.schema.letters + letters_in([*source.names, *pd.unique(source.labels())]),
    )
    try:
        return read(name, options)
    except MissingColumns as error:
        if len(error.names) == sum(column.is_used for column in source.schema.columns):
            raise
        raise InputError(
            f"{name} lacks the columns {listing(error.names)} of {source.origin}; to go on without, add "
            f"--ignore {shlex.quote(','.join(error.names))}"
        ) from error


def _read_source_and_target(
    sources: Sequence[str], target_name: str, reading: Options, kind: Kind | None, given: inputs.Given
) -> tuple[Dataset, Dataset]:
    source = read_together(sources, reading)
    if target_name in sources and len(source.names) > 1:
        raise InputError(
            f"{target_name} is both source and target; pick from its domains ({listing(source.names)}) "
            f"as in {target_name}/{source.names[0]}"
        )
    if source.weight is not None:
        raise InputError(f"{source.origin} gives its rows weights, which adapt does not take; remove them")
    source = inputs.with_kind(source, kind)
    target = _read_target(target_name, source, reading)
    if extra := sorted(set(target.schema.with_role("feature")) - set(source.schema.names)):
        log.warning("%s: columns %s have no match by name in the source", target.origin, listing(extra))
    inputs.check_alike(source, target)
    source = with_known_labels(source, given)
    return source, with_target_labels(target, source, given)


def evaluate_adapter(
    study: Study, report: Report, run: AdaptationRun, models: dict[str, Adapter]
) -> tuple[Verdict, pd.DataFrame]:
    """The verdict and the scores of the fitted `models`, which it also adds to `report`."""
    run = run.in_one_form()
    return write_adaptation_report(report, run, models, labelled_answers(study, run, models))


def train_adapter(
    request: Request,
    sources: Sequence[str],
    target_name: str,
    kind: Kind | None = None,
    use_target_labels: bool = False,
) -> None:
    """Saves the adapted model and a source-only one, and sets them side by side on the target."""
    with collected() as notes:
        source, target = _read_source_and_target(
            sources, target_name, options_for(request), kind, request.given
        )
        prepared = inputs.as_read(source, request.given)
    if use_target_labels and target.y is None:
        raise InputError(f"--use-target-labels needs some labels in {target.origin}, which has none")
    labelled_target_rows = pd.notna(target.y) if use_target_labels else None
    run = AdaptationRun(source, target, prepared.given, labelled_target_rows)
    *names, last = (PurePath(name).name for name in (*sources, target_name))
    report = Report(f"Adaptation: {', '.join(names)} to {last}", request.say)
    identity = {"command": "adapt", "source data": source.fingerprint(), "target data": target.fingerprint()}
    with open_study(request.out, {**request.identity, **identity}) as study:
        models = run.both(lambda name, fit: saved(study, name, source, fit))
        model = list(models.values())[-1]
        study.write("predictions.csv", to_csv(prediction_table(model, target)))
        _, scores = evaluate_adapter(study, report, run, models)
        overview.list_notes(report, notes)
        study.write("examples.html", report.examples.html({}))
        study.finish(scores, report.html, settings_used(model))
