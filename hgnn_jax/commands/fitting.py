"""What the commands `multitask` and `adapt` share."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar, cast

from etils import epath

from hgnn_jax.commands.arguments import Request
from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.options import Options
from hgnn_jax.encoders.choice import is_automatic
from hgnn_jax.encoders.labels.multi_label import fit_target
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.loading import load
from hgnn_jax.estimators.migrations import predates_schema
from hgnn_jax.estimators.storage import is_saved
from hgnn_jax.evaluation.baselines import target_type_of
from hgnn_jax.runs.study import Study
from hgnn_jax.schema import labels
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


def check_labels(data: Dataset) -> None:
    """Refuses labels that cannot be trained on, before any long work and with the file's name."""
    y, target_type = data.named_labels(), target_type_of(data)
    try:
        fit_target(target_type, y, labels.encode_groups(data.domain, len(data), "task")[1])
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error


def options_for(request: Request) -> Options:
    return dataclasses.replace(request.reading, resumes_older_run=predates_schema(request.out))
