"""What the commands `multitask` and `adapt` share."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar, cast

from etils import epath

from hgnn_jax.core.errors import Damaged, InputError
from hgnn_jax.core.types import PathLike
from hgnn_jax.data import labels
from hgnn_jax.data.record import Dataset, Options
from hgnn_jax.encoders.choice import is_our_own
from hgnn_jax.encoders.several import fit_target
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.estimators.loading import load
from hgnn_jax.estimators.storage import is_saved
from hgnn_jax.evaluation.kinds import judging
from hgnn_jax.training import boards
from hgnn_jax.training.placement import runtime
from hgnn_jax.workflows.inputs import Given
from hgnn_jax.workflows.predictions import file_layout
from hgnn_jax.workflows.study import Study

E = TypeVar("E", bound=Estimator)


class Request(NamedTuple):
    """What both commands are told."""

    out: PathLike
    reading: Options
    given: Given  # the estimator's settings
    identity: Mapping[str, object]  # what must be equal, beside the data, for a rerun to continue
    say: Callable[[str], None]


def saved(study: Study, name: str, data: Dataset, fit: Callable[[epath.Path], E]) -> E:
    """The model in the study's folder `name`, which `fit` makes unless an earlier run finished it."""
    if is_saved(study.folder / name):
        try:
            model = cast(E, load(study.folder / name))
        except Damaged as error:  # an output, so not ours to replace
            raise Damaged(f"{error}; delete {study.folder / name} and run this again") from error
    else:
        with runtime(checkpoint_at_end=False), boards.under(name):  # the saved model is checkpoint enough
            model = fit(study.work / name)
        model.learnt_ = dataclasses.replace(model.learnt_, file_layout=file_layout(data))
        if is_our_own(model.encoder):  # what it settled is in `learnt_`; a new fit is to decide anew
            model.set_params(encoder=None)
        model.save(study.folder / name)
    study.discard_checkpoints(name)
    return model


def check_labels(data: Dataset) -> None:
    """Before any long work, and with the file's name."""
    y, target_type = data.named_labels(), judging(data).estimator.target_type
    try:
        fit_target(target_type, y, labels.encode_groups(data.domain, len(data), "task")[1])
    except InputError as error:
        raise InputError(f"{data.origin}: {error}") from error
