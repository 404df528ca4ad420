"""A source and a target: the models that `adapt` fits, and their answers for the target's labelled rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.stats
from etils import epath

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.dataset import Dataset, combine, repeated
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.encoders.table.inputs import as_matrix
from hgnn_jax.estimators.adapter import Adapter, DomainAdapter, DomainRegressor
from hgnn_jax.estimators.base import raw_answers
from hgnn_jax.evaluation import baselines
from hgnn_jax.evaluation.outcomes import Answers
from hgnn_jax.methods.adaptation.target_labels import FOLDS
from hgnn_jax.methods.folds import stratified_folds
from hgnn_jax.runs import inputs
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.study import Fit, Result, Study
from hgnn_jax.schema import labels
from hgnn_jax.schema.table import Table

# The folders of the model asked for and of the one that it is set against, which also goes by that name.
MODEL, UNADAPTED = "model", "source_only"

_FEWEST_OTHERS, _MOST_OTHERS = 50, 2000  # unlabelled rows, to compare the labelled ones with
_ERRORS_TO_DOUBT, _LEAST_SHIFT = 3, 0.1  # of their mean rank

Fitter: TypeAlias = Callable[[epath.Path | None], Adapter]  # takes a folder for checkpoints


def fit_adapter(
    source: Dataset,
    target: Dataset,
    given: Given,
    checkpoints: epath.Path | None,
    labelled_target_rows: np.ndarray | None = None,
    picked_rows: np.ndarray | None = None,
) -> Adapter:
    """The adapter for these labels, fitted. The masks are those of an `AdaptationRun`."""
    y, y_target = source.labels(), None
    if labelled_target_rows is not None and labelled_target_rows.any():
        y_target = np.where(labelled_target_rows, target.labels(), None)  # type: ignore[call-overload]
    model = (DomainRegressor if source.kind == "regression" else DomainAdapter)(checkpoint_dir=checkpoints)
    if isinstance(model, DomainAdapter) and labels.are_measurements(y):  # but said to be classes
        y = y.astype(str)
    suggested = () if picked_rows is None else np.flatnonzero(picked_rows)
    return model.set_params(**given).fit(source.x, y, target.x, source.domain, y_target, suggested)


def target_answers(model: Adapter, target: Dataset) -> np.ndarray:
    """The model's probabilities or values for the target's rows."""
    return raw_answers(model, target.x)


class AdaptationRun(NamedTuple):
    source: Dataset
    target: Dataset
    given: Given
    # Masks of the target's rows: those whose labels may be learnt from, and the suggested among them.
    labelled_target_rows: np.ndarray | None = None
    picked_rows: np.ndarray | None = None

    def scored_rows(self) -> np.ndarray:
        """A mask of the labelled target rows that may stand for the others."""
        is_known = np.zeros(len(self.target), bool) if self.target.y is None else pd.notna(self.target.y)
        return is_known if self.picked_rows is None else is_known & ~self.picked_rows

    def is_cross_validated(self) -> bool:
        return self.labelled_target_rows is not None and bool(
            self.labelled_target_rows[self.scored_rows()].any()
        )

    def fit(self, checkpoints: epath.Path | None) -> Adapter:
        try:
            return fit_adapter(
                self.source, self.target, self.given, checkpoints, self.labelled_target_rows, self.picked_rows
            )
        except InputError as error:
            raise InputError(f"{self.source.origin} to {self.target.origin}: {error}") from error

    def without_adaptation(self, model: Adapter, checkpoints: epath.Path | None) -> Adapter:
        def fit(given: Given) -> Adapter:
            return fit_adapter(self.source, self.target, given, checkpoints, self.labelled_target_rows)

        given = {**self.given, "method": model.baseline()}
        given |= inputs.UNCALIBRATED if self.labelled_target_rows is not None else {}
        return getattr(model, "source_only_", None) or inputs.without_unused(fit, given)

    def in_one_form(self) -> "AdaptationRun":
        """A copy whose target has its columns as the source has them. A fit has shown that they match."""
        source, x = self.source.x, self.target.x
        if isinstance(source, pd.DataFrame):
            x = x if isinstance(x, pd.DataFrame) else pd.DataFrame(x, columns=source.columns)
            x = x.reindex(columns=source.columns)
        elif isinstance(x, pd.DataFrame):
            x = as_matrix(Table.of(x, self.target.origin))
        return self._replace(target=dataclasses.replace(self.target, x=x))

    def both(self, keep: Callable[[str, Fitter], Adapter]) -> dict[str, Adapter]:
        """The unadapted model and the one asked for, by method. `keep` takes a folder name and a fit."""
        model = keep(MODEL, self.fit)
        if model.method == model.baseline():
            return {model.method: model}
        plain = keep(UNADAPTED, functools.partial(self.without_adaptation, model))
        return {UNADAPTED: plain, model.method: model}


class _Answered(Result):
    answers: dict[str, np.ndarray]  # by model; probabilities are in the order of the saved model's classes
    ranks: list[float]  # as from `_ranks`


class LabelledAnswers(NamedTuple):
    """For the scored rows, and none from its own label."""

    answers: dict[str, np.ndarray]  # by model, the baselines first
    are_doubtful: bool = False  # far more than the unlabelled rows, so that they are no sample of the target


def _ranks(model: Adapter, target: Dataset, held: np.ndarray) -> list[float]:
    """For each `held` row, the share of the unlabelled ones that a classifier is less sure of."""
    if not isinstance(model, DomainAdapter) or (others := pd.isna(target.labels())).sum() < _FEWEST_OTHERS:
        return []
    own, usual = (
        target_answers(model, rows).max(1)
        for rows in (target.take(held), target.take(others).sample(_MOST_OTHERS))
    )
    return (scipy.stats.percentileofscore(usual, own, "mean") / 100).tolist()


def _are_doubtful(ranks: list[float]) -> bool:
    """Whether their mean is too low for chance, and by enough to matter."""
    return bool(ranks) and 0.5 - np.mean(ranks) > max(
        _ERRORS_TO_DOUBT / (12 * len(ranks)) ** 0.5, _LEAST_SHIFT
    )


def _by_baselines(run: AdaptationRun, held: np.ndarray, coding: Target) -> dict[str, np.ndarray]:
    """The baselines' answers for the `held` rows. They learn from the source and the labelled target rows."""
    plain = inputs.for_baselines(run.source, run.given, run.target)
    source, target = plain.data, inputs.for_baselines(run.target, run.given, run.source).data
    train = (
        source
        if run.labelled_target_rows is None
        else combine([source, target.take(run.labelled_target_rows)], source.origin)
    )
    y, rows = train.labels(), len(train)
    classes = np.array([f"class {i:04}" for i in range(coding.outputs)])  # which no mark for a gap can be
    y = classes[coding.codes(y, rows)] if isinstance(coding, Classes) else labels.as_values(y, rows)
    train = dataclasses.replace(train, y=y, domain=repeated("all", rows))
    by_label = baselines.encoded(train, target.take(held), baselines.BaselineSettings(plain.encoding))
    found = baselines.all_answers(by_label, "accuracy", {})
    return {
        name: own.among(classes)[0] if isinstance(coding, Classes) else own.values
        for name, (own,) in found.items()
    }


def _by_models(models: dict[str, Adapter], rows: Dataset, coding: Target) -> dict[str, np.ndarray]:
    """The models' answers for these rows, by the classes of `coding`, of which a model may lack some."""
    found = {
        name: Answers(model.learnt_.target, target_answers(model, rows)) for name, model in models.items()
    }
    return {
        name: own.among(coding.names)[0] if isinstance(coding, Classes) else own.values
        for name, own in found.items()
    }


def _fold(run: AdaptationRun, held: np.ndarray, coding: Target, checkpoints: epath.Path) -> _Answered:
    kept = pd.notna(run.target.labels()) & ~held
    rest = run._replace(given={**run.given, **inputs.UNCALIBRATED}, labelled_target_rows=kept)
    models = rest.both(lambda name, fit: fit(checkpoints if name == MODEL else None))
    answers = _by_baselines(rest, held, coding) | _by_models(models, run.target.take(held), coding)
    return _Answered(scores=[], answers=answers, ranks=_ranks(list(models.values())[-1], run.target, held))


def _cross_validated(study: Study, run: AdaptationRun, coding: Target) -> LabelledAnswers:
    rows = np.flatnonzero(run.scored_rows())
    labelled = run.target.take(rows)
    y = labelled.labels()
    y = y.astype(str) if isinstance(coding, Classes) else labels.as_values(y, len(y))
    _, first, copies = np.unique(labelled.row_keys(), return_index=True, return_inverse=True)
    fold = stratified_folds(FOLDS, y[first])[copies]  # duplicates stay together
    masks = [np.isin(np.arange(len(run.target)), rows[fold == held]) for held in np.unique(fold)]
    fits = [Fit(("fold", i), functools.partial(_fold, run, held, coding)) for i, held in enumerate(masks)]
    results = study.run(fits, spread=not run.given.get("finetune"))
    order = np.argsort(np.argsort(fold, kind="stable"))
    answers = {
        name: np.concatenate([result["answers"][name] for result in results])[order]
        for name in results[0]["answers"]
    }
    return LabelledAnswers(answers, _are_doubtful([rank for own in results for rank in own.get("ranks", ())]))


def labelled_answers(study: Study, run: AdaptationRun, models: dict[str, Adapter]) -> LabelledAnswers:
    if not (scored := run.scored_rows()).any():
        return LabelledAnswers({})
    model = list(models.values())[-1]
    coding = model.learnt_.target
    if run.is_cross_validated():
        return _cross_validated(study, run, coding)
    answers = _by_baselines(run, scored, coding) | _by_models(models, run.target.take(scored), coding)
    return LabelledAnswers(answers, _are_doubtful(_ranks(model, run.target, scored)))
