"""The commands' report, for data and an estimator in Python."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable
from html import escape

import flax.linen as nn
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from hgnn_jax.commands.adapt import evaluate_adapter
from hgnn_jax.commands.fitting import with_known_labels, with_target_labels
from hgnn_jax.commands.multitask import checked_for_multitask
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import output_path, write_atomically
from hgnn_jax.core.notes import collected
from hgnn_jax.core.settings import checked
from hgnn_jax.core.types import PathLike
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.matrices import numbers_or_sparse, stays_sparse
from hgnn_jax.encoders.choice import backbone_for
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.inputs import is_list_of_text
from hgnn_jax.estimators import task_columns
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.estimators.dependence import as_table_for, decide_schema
from hgnn_jax.estimators.multitask import MultiTaskEstimator
from hgnn_jax.estimators.storage import check_not_of_a_model
from hgnn_jax.evaluation import holdouts
from hgnn_jax.report.multitask import write_multitask_report
from hgnn_jax.report.page import Report, Verdict
from hgnn_jax.report.sections import overview
from hgnn_jax.report.sections.scorecards import settings_used
from hgnn_jax.runs import inputs
from hgnn_jax.runs.adaptation import AdaptationRun
from hgnn_jax.runs.multitask import evaluate_on_holdout
from hgnn_jax.runs.study import open_study, versions
from hgnn_jax.schema import labels
from hgnn_jax.schema.arrow import is_frame, to_pandas
from hgnn_jax.schema.dependence import Context
from hgnn_jax.schema.roles import AUTO, with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table

Ours = Adapter | MultiTaskEstimator
_NO_ROLES = Schema()


@dataclasses.dataclass(frozen=True, repr=False)
class Findings:
    """What `report` returns. It prints as its verdict, and a notebook shows the whole page."""

    verdict: Verdict  # the three sentences: `answer`, `trust` and `next_step`
    scores: pd.DataFrame  # as in results.csv
    html: str
    model: Ours  # a copy of the estimator, fitted on all the rows
    examples: str  # a second page, which unlike the first quotes the rows

    def save(self, path: PathLike) -> None:
        """Writes the page, which holds no cell of any row."""
        check_not_of_a_model(path)
        write_atomically(output_path(path), self.html)

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 40rem; border: 0"></iframe>'


def _inputs(
    estimator: Ours, X: object, what: str, decide: Callable[[Table], tuple[Schema, pd.DataFrame]]
) -> tuple[np.ndarray | pd.DataFrame, Schema]:
    """`X` as a `Dataset` has it, and its features' schema. `decide` gives both for a table."""
    if estimator.backbone is not None:
        return np.array([os.fspath(path) for path in np.asarray(X, object).ravel()], object), Schema()
    if isinstance(estimator.encoder, nn.Module):
        return np.asarray(X), Schema()
    if estimator.encoder is not None and is_list_of_text(X):
        raise InputError(f"with an encoder of your own, a report needs {what} to have rows and columns")
    table = numbers_or_sparse(X, what) if stays_sparse(X) else as_table_for(estimator, X, what)
    if estimator.encoder is not None:
        if is_frame(X):
            return to_pandas(X), Schema()
        return table.cells.to_pandas() if isinstance(table, Table) else table, Schema()
    if not isinstance(table, Table):
        return table, Schema()
    schema, frame = decide(table)
    return frame, Schema(tuple(schema.features))


def _labels(y: ArrayLike | None, rows: int, gaps: bool) -> tuple[np.ndarray | None, list[object]]:
    """The labels as a `Dataset` has them, and their names."""
    names: list[object] = [getattr(y, "name", None) or "label"]
    if y is None:
        return None, names
    if (columns := labels.as_columns(y, rows)) is not None:
        return columns.to_numpy(object), list(columns)
    known = labels.in_one_spelling(labels.as_vector(y, rows, "the label", gaps=gaps), "labels")
    # As objects, times can stand beside None.
    return labels.with_gaps(known, pd.isna(known)) if known.dtype.kind in "mM" else known, names


def _dataset(
    estimator: Ours,
    X: object,
    y: ArrayLike | None,
    groups: ArrayLike | None,
    what: str,
    earlier: Schema | None = None,
    roles: Schema = _NO_ROLES,
) -> Dataset:
    """The rows as the commands would read them. `roles` are those of `X` before any task was split off."""
    labels_of = functools.cache(lambda rows: _labels(y, rows, gaps=what == "the target"))
    groups_of = functools.cache(
        lambda rows: labels.encode_groups("source" if groups is None else groups, rows, "task")
    )

    def decide(table: Table) -> tuple[Schema, pd.DataFrame]:
        if earlier and earlier.is_typed:
            return earlier, earlier.apply(table)
        rows, settings = (
            table.cells.num_rows,
            task_columns.for_features(checked(EncoderSettings, estimator), roles, X),
        )
        context = Context.of(groups_of(rows)[1], labels_of(rows)[0])
        return decide_schema(settings, X, table, context, task_columns.shared_columns(roles))

    x, features = _inputs(estimator, X, what, decide)
    (known, given_names), (domains, group) = labels_of(x.shape[0]), groups_of(x.shape[0])
    names = [
        f"{name} (label)" if str(name) in (*features.names, *roles.tasks) else str(name)
        for name in given_names
    ]
    others = [with_role(name, "label", label_index=i) for i, name in enumerate(names)]
    others += [roles[name] for name in roles.tasks if name not in roles.feature_names]
    path, schema = x if estimator.backbone is not None else None, Schema((*features.columns, *others))
    data = Dataset(
        x, known, domains.astype(str).astype(object)[group], what, path, estimator.target_type.kind, schema
    )
    return inputs.with_label_type(data)


def _tasks(
    estimator: MultiTaskEstimator, X: object, y: ArrayLike, task: ArrayLike | None, weight: ArrayLike | None
) -> Dataset:
    X, task, roles = task_columns.separated(X, task, estimator.task)
    data = _dataset(estimator, X, y, task, "X", roles=roles)
    weight = None if weight is None else labels.as_weights(weight, len(data))
    return checked_for_multitask(dataclasses.replace(data, weight=weight), _given(estimator))


def _given(estimator: Ours) -> inputs.Given:
    settings = estimator.get_params(deep=False) | {"checkpoint_dir": None, "task": None}
    return {name: value for name, value in settings.items() if value is not None or name == "class_names"}


def report(
    estimator: Ours,
    X: object,
    y: ArrayLike,
    *,
    task: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    holdout: str | None = AUTO,
    seeds: int = 3,
    train_fraction: float = 0.7,
    X_target: object = None,
    y_target: ArrayLike | None = None,
    domain: ArrayLike | None = None,
    use_target_labels: bool = False,
) -> Findings:
    """The answer to "did it help?": fits copies of `estimator` and of the baselines, and compares them.

    Args:
        estimator: any of the four. Only its settings are used, and it is left as it is.
        X, y, task, sample_weight, X_target, domain: as in its `fit`.
        holdout: for multi-task learning, what to score on: `rows`, `tasks`, `subjects` or `time:COLUMN`.
            `auto` takes new subjects if there are subjects, later rows if there is a time, and else `rows`.
        seeds: how many random splits of the rows, or backtests in time, to score on.
        train_fraction: the share of the rows that each split trains on.
        y_target: labels for some of the target's rows, with None or NaN in the others. They only score,
            unless `use_target_labels` is set; then the score is cross-validated.
    """
    if not isinstance(estimator, Ours):
        raise InputError(
            f"report takes one of this library's four estimators, not {type(estimator).__name__}"
        )
    if (backbone := backbone_for(estimator, X)) != estimator.backbone:
        estimator = clone(estimator).set_params(backbone=backbone)
    adapts = isinstance(estimator, Adapter)
    others = (
        {"task": task, "sample_weight": sample_weight, "holdout": None if holdout == AUTO else holdout}
        if adapts
        else {"X_target": X_target, "y_target": y_target, "domain": domain}
    )
    if unwanted := [name for name, value in others.items() if value is not None]:
        raise InputError(f"{listing(unwanted)} does not apply to a {type(estimator).__name__}")
    page = Report("Adaptation" if adapts else f"Multi-task {estimator.target_type.kind}")
    with (
        tempfile.TemporaryDirectory() as folder,
        open_study(folder, {"command": "report"}, is_temporary=True) as study,
        collected() as notes,
    ):
        if isinstance(estimator, Adapter):
            if X_target is None or (use_target_labels and y_target is None):
                raise InputError("an adapter's report needs X_target, and use_target_labels needs y_target")
            source = with_known_labels(_dataset(estimator, X, y, domain, "the source"), _given(estimator))
            target = _dataset(estimator, X_target, y_target, None, "the target", source.schema)
            target = with_target_labels(target, source, _given(estimator))
            labelled_target_rows = pd.notna(target.y) if use_target_labels else None
            run = AdaptationRun(
                source, target, inputs.as_read(source, _given(estimator)).given, labelled_target_rows
            )
            models = run.both(lambda name, fit: fit(None))
            verdict, scores = evaluate_adapter(study, page, run, models)
            model: Ours = list(models.values())[-1].set_params(encoder=estimator.encoder)
        else:
            data = _tasks(estimator, X, y, task, sample_weight)
            splits = holdouts.holdout_of(data, holdout, train_fraction, seeds)
            model = fitted = clone(estimator).fit(X, y, task, sample_weight)
            prepared = inputs.as_read(data, _given(estimator))
            results = evaluate_on_holdout(study, data, prepared.given, splits)
            verdict, scores = write_multitask_report(page, fitted, prepared, results), results.scores
    overview.list_notes(page, notes)
    return Findings(
        verdict, scores, page.html(settings_used(model) | versions()), model, page.examples.html({})
    )
