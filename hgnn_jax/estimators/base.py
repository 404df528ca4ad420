"""The part of the scikit-learn face that all the estimators share: settings in, fitted attributes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.core.settings import checked, setting
from hgnn_jax.core.types import JsonObject, PathLike, PyTree
from hgnn_jax.encoders.base import Layout
from hgnn_jax.encoders.choice import is_automatic
from hgnn_jax.encoders.labels.known import without_missing
from hgnn_jax.encoders.labels.targets import Classes, Target
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators import migrations, storage
from hgnn_jax.estimators.preprocessing import Preprocessed, missing_labels
from hgnn_jax.estimators.query import Query
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.methods.base import Abilities, Method, abilities_of
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.schema import labels
from hgnn_jax.schema.arrow import from_frame, is_frame
from hgnn_jax.schema.schema import Schema
from hgnn_jax.training.accelerators import check_devices
from hgnn_jax.training.checkpoints import CheckpointRoot
from hgnn_jax.training.compilations import make_room_for_programs
from hgnn_jax.training.loop import History

ByLabel = Any  # one result; with several labels a list of them, as in scikit-learn


class _Fitted:
    """Declares `learnt_`. In `Estimator`, the annotation would declare a setting."""

    learnt_: EstimatorState


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator, EncoderSettings, _Fitted):
    checkpoint_dir: PathLike | None = setting(None, "a folder that makes `fit` resumable")

    def save(self, path: PathLike) -> None:
        """Writes the model to a new or empty folder, which `hgnn_jax.load` opens."""
        check_is_fitted(self)
        settings = self.get_params(deep=False) | {"checkpoint_dir": None}
        if isinstance(self.encoder, nn.Module):  # its weights are in `learnt_`
            settings["encoder"] = None
        storage.write_model(path, storage.Saved(type(self).__name__, settings, self.learnt_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_tables = self.encoder is None and self.backbone is None
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = takes_tables
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learnt_")

    @property
    def params_(self) -> PyTree:
        """The trained network's weights."""
        return self.learnt_.params

    @property
    def history_(self) -> History:
        """Each term of the loss, by step."""
        return self.learnt_.history

    @property
    def recipe_(self) -> JsonObject:
        """The settings as resolved from `auto` and None."""
        return self.learnt_.recipe

    @property
    def schema_(self) -> pd.DataFrame:
        """A frame by column name: each one's `role` and `type`, what it is `read_as`, and `why`."""
        schema = self.learnt_.schema
        if not schema.is_typed and isinstance(self.learnt_.encoder, TableEncoder):
            names = schema.with_role("feature") or range(self.n_features_in_)
            numbers = Schema.of_numbers(names)
            schema = schema.updated(numbers.columns) if schema.features else numbers
        if not schema.features:
            raise AttributeError("the model was not fitted on a table")
        return schema.to_frame()

    @property
    def n_features_in_(self) -> int:
        return self._layout().width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._layout().names:
            raise AttributeError("the model was fitted on columns without names")
        return np.array(self._layout().names, object)

    def _layout(self) -> Layout:
        if (layout := self.learnt_.encoder.layout()) is None:
            raise AttributeError("the model was not fitted on a table")
        return layout

    def _start_fit(self, X: object) -> EncoderSettings:
        """Forgets any earlier fit, and returns the checked settings for the inputs."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        check_devices()
        make_room_for_programs()
        settings = checked(EncoderSettings, self)
        return migrations.in_given_order(settings, X) if self._resumes_older_fit() else settings

    def _resumes_older_fit(self) -> bool:
        return self.checkpoint_dir is not None and migrations.predates_schema(self.checkpoint_dir)

    def _abilities(self, method: Method) -> Abilities:
        """The method's abilities, less those that came after the checkpoint that this fit resumes."""
        abilities = abilities_of(method)
        return abilities._replace(label_scale=False) if self._resumes_older_fit() else abilities

    def _check_labels(self, y: ArrayLike | None, target_type: type[Target], regressor: str) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if target_type is Classes and labels.are_continuous(y):
            raise InputError(
                f"the labels look like continuous measurements: use {regressor}, or pass them as text if "
                "they are classes"
            )

    def _note_scaling(self, method: str, preprocessed: Preprocessed) -> None:
        if method == "auto" and self.scaling == "rows" and preprocessed.is_table:
            log.warning(
                "because of scaling='rows', auto takes the columns for features, and fits no table model"
            )

    def _trainer(self, preprocessed: Preprocessed) -> Trainer:
        if self.checkpoint_dir is None:
            return Trainer(tuning=preprocessed.tuning)
        # What must be the same for a fit to resume. Each job adds a digest of the encoded rows.
        settings = {
            k: v for k, v in self.get_params(deep=False).items() if k not in ("checkpoint_dir", "calibration")
        }
        settings |= {
            "estimator": type(self).__name__,
            "encoder": None
            if self.encoder is None or is_automatic(self.encoder)
            else preprocessed.encoder.saved_as,
            "weights": preprocessed.weights_digest(),
        }
        for name, value in settings.items():
            if isinstance(value, Mapping):  # JSON's keys are text
                settings[name] = {str(key): item for key, item in value.items()}
        prefix = ""
        if is_older := self._resumes_older_fit():
            settings, prefix = migrations.checkpoint_identity(settings, preprocessed)
        return Trainer(CheckpointRoot(self.checkpoint_dir, settings), preprocessed.tuning, prefix, is_older)

    def _encoded(self, X: object) -> Query:
        check_is_fitted(self)
        layout, name = self.learnt_.encoder.layout(), type(self).__name__
        if layout and isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != layout.width:
            raise InputError(
                f"X has {X.shape[1]} features, but {name} is expecting {layout.width} features as input"
            )
        return Query.of(self.learnt_, X)

    def _score(self, answers: np.ndarray, y: ArrayLike, weights: ArrayLike | None) -> float:
        """The target's score, on the labels that do not stand for a missing one."""
        target, rows, missing = self.learnt_.target, len(answers), missing_labels(self)
        missing = missing._replace(marks=(*missing.marks, *self.recipe_.get("missing_labels", ())))
        known, left_out = without_missing(y, type(target.columns()[0]), missing, rows)
        if not left_out or known.ndim == 2:
            return target.score(answers, known, weights)
        kept = labels.counted_rows(pd.notna(known), None)
        weights = None if weights is None else labels.as_weights(weights, rows)[kept]
        return target.score(answers[kept], known[kept], weights)

    def _query(self, X: object, groups: ArrayLike | None, /) -> Query:
        raise NotImplementedError

    def _checked_query(self, X: object, groups: ArrayLike | None) -> Query:
        """`_query`, with a note if the rows have drifted."""
        query = self._query(X, groups)
        query.note_drift()
        return query

    def _answers_for(self, X: object, groups: ArrayLike | None) -> np.ndarray:
        return self._checked_query(X, groups).answers

    def _explained(self, X: object, groups: ArrayLike | None, class_name: object) -> ByLabel:
        given = (
            list(X.columns)
            if isinstance(X, pd.DataFrame)
            else from_frame(X).column_names
            if is_frame(X)
            else []
        )
        query, layout = self._query(X, groups), self.learnt_.encoder.layout()
        is_by_name = layout is not None and bool(layout.names)
        frames = query.contributions(class_name, list(map(str, given)) if is_by_name else ())
        for frame in frames:
            frame.columns = [frame.columns[0], *given, *frame.columns[1 + len(given) :]]
            frame.index = X.index if isinstance(X, pd.DataFrame) else frame.index
        return one_or_all(frames)


def one_or_all(by_label: list[Any]) -> ByLabel:
    return by_label if len(by_label) > 1 else by_label[0]


def query_of(model: Estimator, X: object, groups: ArrayLike | None = None) -> Query:
    """The rows as the model takes them. `groups` are their tasks, or an adapter's domains."""
    return model._query(X, groups)


def raw_answers(model: Estimator, X: object, groups: ArrayLike | None = None) -> np.ndarray:
    """The model's probabilities or values, as its target's `link` gives them: dates are still seconds."""
    return query_of(model, X, groups).answers
