"""`adapt`: a labelled source and a target in; a saved model and an answer to "did it help?" out."""

import contextlib
import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from hgnn_jax.commands import labelling
from hgnn_jax.commands.arguments import Request
from hgnn_jax.commands.fitting import options_for, saved, with_backbone, with_known_labels, with_target_labels
from hgnn_jax.commands.predict import prediction_table
from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.notes import collected, log, silenced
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
from hgnn_jax.schema.labels import positions
from hgnn_jax.schema.schema import MissingColumns


class Labelling(NamedTuple):
    """What the user says of the target's labels."""

    use_own: bool = False  # learn from those in the target itself
    sheets: Sequence[str] = ()  # filled-in suggestions, to learn from
    suggest: int = 0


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
    return source, with_target_labels(_without_other_folders(target, source), source, given)


def _without_other_folders(target: Dataset, source: Dataset) -> Dataset:
    """`target`, unlabelled if most of its images lie loose, and no folder beside them is a class."""
    if target.top_folders() is None or target.y is None or pd.isna(target.y).mean() <= 0.5:
        return target
    is_class = positions(target.y[pd.notna(target.y)], pd.unique(source.labels())) >= 0
    return target if is_class.any() else dataclasses.replace(target, y=None)


def _with_cells(target: Dataset, name: str, source: Dataset, reading: Options) -> Dataset:
    """`target`, with the cells of a table as they were written, by which people can tell its rows."""
    shown = tuple(column for column in target.schema.names if column not in target.schema.labels)
    with contextlib.suppress(InputError), silenced():  # it is no table, or has lists for cells
        return _read_target(name, source, dataclasses.replace(reading, keep=shown))
    return target


def _suggest(
    study: Study, report: Report, model: Adapter, run: AdaptationRun, shown: Dataset, count: int
) -> None:
    # The model knows the rows that it learnt from. Those that only score are left out, unless all do.
    only_scores = run.scored_rows() & (not run.is_cross_validated())
    rows = np.flatnonzero(~only_scores | only_scores.all())
    rows = rows[model.suggest(run.target.take(rows).x, count)]
    study.write(labelling.FILE_NAME, labelling.sheet_to_label(shown, rows))
    report.echo(
        f"\n{len(rows):,} rows to label are in {study.folder / labelling.FILE_NAME}. Fill in its "
        "first column, and run again with a new --out, and with --target-labels and that file"
    )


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
    kind: Kind | None,
    labels: Labelling,
) -> None:
    """Saves the adapted model and a source-only one, and sets them side by side on the target."""
    reading = options_for(request)
    with collected() as notes:
        source, target = _read_source_and_target(sources, target_name, reading, kind, request.given)
        request = with_backbone(request, source)
        prepared = inputs.as_read(source, request.given)
    if labels.use_own and target.y is None and not labels.sheets:
        raise InputError(f"--use-target-labels needs some labels in {target.origin}, which has none")
    picked_rows = None
    if labels.sheets:
        target, picked_rows = labelling.with_labels_from(labels.sheets, target, source, reading)
        target = with_target_labels(target, source, request.given)
        picked_rows &= pd.notna(target.y)
    labelled_target_rows = pd.notna(target.y) if labels.use_own else picked_rows
    run = AdaptationRun(source, target, prepared.given, labelled_target_rows, picked_rows)
    *names, last = (PurePath(name).name for name in (*sources, target_name))
    report = Report(f"Adaptation: {', '.join(names)} to {last}", request.say)
    identity = {"command": "adapt", "source data": source.fingerprint(), "target data": target.fingerprint()}
    identity |= {} if picked_rows is None else {"suggested rows": digest(picked_rows)}
    with open_study(request.out, {**request.identity, **identity}) as study:
        models = run.both(lambda name, fit: saved(study, name, source, fit))
        model = list(models.values())[-1]
        study.write("predictions.csv", to_csv(prediction_table(model, target)))
        _, scores = evaluate_adapter(study, report, run, models)
        overview.list_notes(report, notes)
        study.write("examples.html", report.examples.html({}))
        study.finish(scores, report.html, settings_used(model))
        if labels.suggest:
            _suggest(
                study, report, model, run, _with_cells(target, target_name, source, reading), labels.suggest
            )
