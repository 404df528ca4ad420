"""What the commands `multitask` and `adapt` share."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.commands.arguments import Request
from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.options import Options
from hgnn_jax.encoders.choice import is_automatic
from hgnn_jax.encoders.labels.known import without_missing
from hgnn_jax.encoders.labels.multi_label import fit_target
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.loading import load
from hgnn_jax.estimators.migrations import FORMER_BACKBONE, predates_schema, predates_siglip
from hgnn_jax.estimators.preprocessing import missing_labels
from hgnn_jax.estimators.storage import is_saved
from hgnn_jax.evaluation.baselines import target_type_of
from hgnn_jax.runs.inputs import Given, Prepared, as_read
from hgnn_jax.runs.study import Study
from hgnn_jax.schema import labels
from hgnn_jax.schema.missing_labels import MissingLabels
from hgnn_jax.training import tensorboard
from hgnn_jax.training.placement import runtime

E = TypeVar("E", bound=Estimator)


def saved(study: Study, name: str, data: Dataset, fit: Callable[[epath.Path], E]) -> E:
    """The model in the study's folder `name`, which `fit` makes unless an earlier run finished it."""
    if is_saved(study.folder / name):
        try:
            model = cast(E, load(study.folder / name))
        except Damaged as error:  # an output, so not ours to replace
            raise Damaged(f"{error}; delete {study.folder / name} and run this again") from error
    else:
        with (
            runtime(checkpoint_at_end=False),
            tensorboard.under(name),
        ):  # the saved model is checkpoint enough
            model = fit(study.work / name)
        model.learnt_ = dataclasses.replace(model.learnt_, schema=data.schema)
        if is_automatic(model.encoder):  # its schema is in `learnt_`; a new fit is to decide anew
            model.set_params(encoder=None)
        model.save(study.folder / name)
    study.discard_checkpoints(name)
    return model


def with_known_labels(data: Dataset, given: Given) -> Dataset:
    """`data` without the rows that have no label or a weight of 0, and with gaps for several labels' marks.

    Labels that cannot be trained on are refused here, before any long work and with the file's name.
    """
    target_type, missing = target_type_of(data), _missing_labels(data, given)
    try:
        y, _ = without_missing(data.named_labels(), target_type, missing, len(data), data.domain, gaps=True)
        data = dataclasses.replace(data, y=np.asarray(y))
        is_kept = labels.counted_rows(pd.notna(data.y).reshape(len(data), -1).any(1), data.weight)
        data = data if is_kept.all() else data.take(is_kept)
        fit_target(target_type, data.named_labels(), labels.encode_groups(data.domain, len(data), "task")[1])
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error
    return data


def with_target_labels(target: Dataset, source: Dataset, given: Given) -> Dataset:
    """`target` with None for each label that only marks a row as unlabelled."""
    if target.y is None:
        return target
    try:
        y = _missing_labels(source, given).in_target(
            target.y, source.labels(), source.kind == "regression", given.get("unknown")
        )
    except InputError as error:
        raise InputError(f"{target.origin}: {error}") from error
    return dataclasses.replace(target, y=y)


def _missing_labels(data: Dataset, given: Given) -> MissingLabels:
    return missing_labels(Prepared(data, given).encoding)


def options_for(request: Request) -> Options:
    return dataclasses.replace(request.reading, resumes_older_run=predates_schema(request.out))


def with_backbone(request: Request, data: Dataset) -> Request:
    """The request, with the backbone for any images named, so that a run continues with the one it had."""
    if (
        "backbone" in request.given
        or (backbone := as_read(data, request.given).given.get("backbone")) is None
    ):
        return request
    if predates_siglip(request.out):
        return request._replace(given={**request.given, "backbone": FORMER_BACKBONE})
    return request._replace(identity={**request.identity, "backbone": backbone})
