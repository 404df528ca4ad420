"""`adapt`: a labelled source and a target in; a saved model and an answer to "did it help?" out."""

import functools
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import collected, log
from hgnn_jax.data import labels
from hgnn_jax.data.meaning import in_use
from hgnn_jax.data.paths import like
from hgnn_jax.data.reading import read, read_together
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.encoders.columns import Columns
from hgnn_jax.encoders.targets import Classes, Target
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter
from hgnn_jax.evaluation.tables import to_csv
from hgnn_jax.methods.shift.anchors import deal
from hgnn_jax.workflows import adaptation, evidence, inputs, overview
from hgnn_jax.workflows.fitting import Request, check_labels, saved
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.predictions import prediction_table
from hgnn_jax.workflows.report import Report
from hgnn_jax.workflows.study import Fit, Result, Study, open_study

# The folders of the model asked for and of the one that it is set against, which also goes by that name.
_MODEL, _UNADAPTED = "model", "source_only"

Fitter: TypeAlias = Callable[[epath.Path | None], Adapter]  # takes a folder for checkpoints


class Sides(NamedTuple):
    source: Dataset
    target: Dataset
    given: Given
    handed: np.ndarray | None = None  # a mask of the target's rows whose labels may be learnt from

    def fit(self, checkpoints: epath.Path | None) -> Adapter:
        try:
            return adaptation.fitted(self.source, self.target, self.given, checkpoints, self.handed)
        except InputError as error:
            raise InputError(f"{self.source.origin} to {self.target.origin}: {error}") from error

    def without_adaptation(self, model: Adapter, checkpoints: epath.Path | None) -> Adapter:
        plain = self._replace(given={**self.given, "method": model.baseline()})
        return getattr(model, "source_only_", None) or plain.fit(checkpoints)

    def both(self, keep: Callable[[str, Fitter], Adapter]) -> dict[str, Adapter]:
        """By method, source only and the model asked for. `keep` takes a folder's name and a way to fit."""
        model = keep(_MODEL, self.fit)
        if model.method == model.baseline():
            return {model.method: model}
        plain = keep(_UNADAPTED, functools.partial(self.without_adaptation, model))
        return {_UNADAPTED: plain, model.method: model}


class FoldResult(Result):
    answers: dict[str, np.ndarray]  # by method, for the rows held out


def _read_sides(
    sources: Sequence[str], target_name: str, reading: Options, kind: Kind | None
) -> tuple[Dataset, Dataset]:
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
    source = inputs.with_kind(source, kind)
    check_labels(source)
    if source.kind == "regression" and target.y is not None:
        labels.as_values(target.y, len(target), f"{target.origin}: the label", gaps=True)
    return source, target


def _check_columns(source: inputs.Prepared, target: Dataset) -> None:
    encoder = source.given.get("encoder")
    if not (isinstance(encoder, Columns) and isinstance(target.x, pd.DataFrame)):
        return
    used = in_use(encoder.meanings())
    if absent := [name for name in used if name not in target.x]:
        advice = f"to go on without, add --ignore {shlex.quote(','.join(absent))}"
        raise InputError(
            f"{target.origin} lacks the columns {listing(absent)} of {source.data.origin}; "
            + (advice if len(absent) < len(used) else f"it has {listing(target.x.columns)}")
        )


def _fold(sides: Sides, held: np.ndarray, coding: Target, checkpoints: epath.Path) -> FoldResult:
    rest = sides._replace(handed=pd.notna(sides.target.labels()) & ~held)
    models = rest.both(lambda name, fit: fit(checkpoints if name == _MODEL else None))
    answers = {name: adaptation.answers(model, sides.target.take(held)) for name, model in models.items()}
    if isinstance(coding, Classes):  # a class that only the held rows have is missing from these models
        for name, model in models.items():
            columns = labels.positions(cast(DomainAdapter, model).classes_, coding.names)
            answers[name] = answers[name] @ np.eye(coding.outputs)[columns]
    return FoldResult(scores=[], answers=answers)


def _cross_validated(study: Study, sides: Sides, model: Adapter) -> dict[str, np.ndarray]:
    """By method, the answers for the labelled target rows, each by a model fitted without its label."""
    rows = np.flatnonzero(pd.notna(sides.target.labels()))
    labelled = sides.target.take(rows)
    y = labelled.labels()
    y = y.astype(str) if isinstance(model, DomainAdapter) else labels.as_values(y, len(y))
    _, first, copies = np.unique(labelled.row_keys(), return_index=True, return_inverse=True)
    fold = deal(y[first])[copies]  # duplicates stay together
    masks = [np.isin(np.arange(len(sides.target)), rows[fold == held]) for held in np.unique(fold)]
    coding = model.learnt_.target
    fits = [Fit(("fold", i), functools.partial(_fold, sides, held, coding)) for i, held in enumerate(masks)]
    results = study.run(fits, spread=not sides.given.get("finetune"))
    order = np.argsort(np.argsort(fold, kind="stable"))
    return {
        name: np.concatenate([result["answers"][name] for result in results])[order]
        for name in results[0]["answers"]
    }


def _describe(study: Study, report: Report, sides: Sides, models: dict[str, Adapter]) -> pd.DataFrame:
    source, target, _, handed = sides
    method, model = list(models.items())[-1]
    classes = f" of {len(pd.unique(source.labels()))} classes" if isinstance(model, DomainAdapter) else ""
    learnt = "" if handed is None else f", {handed.sum():,} of them with labels to learn from"
    report.text(f"{len(source):,} source rows{classes}; {len(target):,} target rows{learnt}.")
    if isinstance(model, DomainAdapter):
        evidence.warn_of_novelty(report, model, target)
    evidence.describe_choice(report, model, with_labels=handed is not None)
    answers = {name: adaptation.answers(each, target) for name, each in models.items()}
    found = [evidence.describe_proxies(report, models, answers, source, target)]
    if isinstance(model, DomainAdapter):
        found.append({method: evidence.describe_estimates(report, model, answers, source)})
    if target.y is not None:
        known = pd.notna(target.y)
        answers = {name: own[known] for name, own in answers.items()}
        answers = answers if handed is None else _cross_validated(study, sides, model)
        found.append(evidence.describe_scores(report, model, answers, target.y[known], handed is not None))
    records = {name: adaptation.training_record(each) for name, each in models.items()}
    adaptation.describe_training(report, records, "this run")
    return evidence.as_scores(found, model.seed)


def train_adapter(
    request: Request,
    sources: Sequence[str],
    target_name: str,
    kind: Kind | None = None,
    use_target_labels: bool = False,
) -> None:
    """Saves the adapted model and a source-only one, and sets them side by side on the target."""
    with collected() as notes:
        source, target = _read_sides(sources, target_name, request.reading, kind)
        prepared = inputs.as_read(source, request.given)
        _check_columns(prepared, target)
    if use_target_labels and target.y is None:
        raise InputError(f"--use-target-labels needs some labels in {target.origin}, which has none")
    handed = pd.notna(target.y) if use_target_labels else None
    sides = Sides(source, target, prepared.given, handed)
    report = Report(f"Adaptation: {source.origin} to {target.origin}", request.say)
    identity = {"command": "adapt", "source data": source.fingerprint(), "target data": target.fingerprint()}
    with open_study(request.out, {**request.identity, **identity}) as study:
        models = sides.both(lambda name, fit: saved(study, name, source, fit))
        table = _describe(study, report, sides, models)
        study.write("predictions.csv", to_csv(prediction_table(list(models.values())[-1], target)))
        overview.describe(report, prepared)
        overview.describe_target(report, prepared, target)
        overview.list_notes(report, notes)
        study.finish(table, report)
