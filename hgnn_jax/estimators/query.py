"""Some rows, encoded once, and all that a fitted model can say of them."""

import dataclasses
import functools
from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.encoders.labels.multi_label import MultiLabel, by_label
from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.encoders.table.encoder import Parsed, TableEncoder
from hgnn_jax.estimators.drift.findings import findings, note_drift
from hgnn_jax.estimators.drift.observing import observe_features, observe_table
from hgnn_jax.estimators.drift.summaries import Summaries, Tally
from hgnn_jax.estimators.state import EstimatorState, present
from hgnn_jax.methods.conformal.calibration import Region
from hgnn_jax.methods.models import Model, outputs_of
from hgnn_jax.schema import labels


def check_coverage(coverage: object) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"the coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}")
    return float(coverage)


def _class_index(part: Classes, name: object) -> int:
    if (found := int(labels.positions(np.array([name], object), part.names)[0])) < 0:
        raise InputError(f"there is no class {name!r} to explain; the classes are {listing(part.names)}")
    return found


def drift_of(state: EstimatorState, tally: Tally) -> pd.DataFrame:
    return findings(present(state.summaries, "test for drift"), tally, state.groups, state.column_names())


@dataclasses.dataclass(frozen=True)
class Query:
    state: EstimatorState
    parsed: Parsed | None  # of a table
    features: np.ndarray  # as the encoder gave them
    x: np.ndarray  # scaled
    group: np.ndarray
    model: Model  # that takes these groups
    has_tasks: bool = True  # or the groups are an adapter's domains
    task_names: np.ndarray | None = None  # each row's, if some task is new

    @classmethod
    def of(cls, state: EstimatorState, X: object) -> Self:
        """The rows, all in the first group."""
        parsed = state.encoder.parse(X) if type(state.encoder) is TableEncoder else None
        features = state.encoder.checked_transform(X if parsed is None else parsed)
        return cls(
            state, parsed, features, state.scaled(features), np.zeros(len(features), np.int32), state.model
        )

    def __len__(self) -> int:
        return len(self.x)

    def _answers_of(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        return self.state.target.link(outputs_of(self.model, x, group), group)

    @functools.cached_property
    def answers(self) -> np.ndarray:
        """Probabilities or values, as the target's `link` gives them: dates are still seconds."""
        return self._answers_of(self.x, self.group)

    def regions(self, coverage: float) -> list[Region]:
        """Each label's intervals, in the units of the `answers`, or its sets."""
        calibration, target = present(self.state.calibration, "promise a coverage"), self.state.target
        return calibration.regions(target, self.x, self.group, self.answers, check_coverage(coverage))

    def extents(self, coverage: float) -> list[np.ndarray]:
        """The `regions` as users get them, with a note on any shortfall. Dates have NaT for no bound."""
        found, target, regions = [], self.state.target, self.regions(coverage)
        for i, (part, (extent, _, shortfall)) in enumerate(zip(target.columns(), regions, strict=True)):
            if shortfall:
                label = f"label {target.names[i]!r}: " if isinstance(target, MultiLabel) else ""
                log.warning("%s%s", label, shortfall)
            if isinstance(part, Values) and part.time_unit is not None:
                with np.errstate(invalid="ignore"):
                    extent = part.decide(np.where(np.isinf(extent), np.nan, extent).ravel()).reshape(-1, 2)
            found.append(extent)
        return found

    def contributions(self, class_name: object = None, order: Sequence[str] = ()) -> list[pd.DataFrame]:
        """For each label, a frame whose rows sum to the value, or to the probability of a class.

        That is the predicted one, unless `class_name` has one for all labels or for each. The columns in
        `order` come first.
        """
        state, parts = self.state, self.state.target.columns()
        explainer, width = present(state.explainer, "explain its answers"), state.target.outputs // len(parts)
        class_names = class_name if isinstance(class_name, list) else [class_name] * len(parts)
        if len(class_names) != len(parts) or (class_name is not None and isinstance(parts[0], Values)):
            raise InputError("class_name is for classes: one of them, or with several labels one for each")
        wanted = np.tile(width * np.arange(len(parts)), (len(self), 1))
        for own, part, answers, name in zip(
            wanted.T, parts, by_label(state.target, self.answers), class_names, strict=True
        ):
            if isinstance(part, Classes):
                own += part.choose(answers) if name is None else _class_index(part, name)
        values = explainer.contributions(
            lambda features, group: self._answers_of(state.scaling.transform(features), group),
            self.features,
            self.group,
            self.answers,
            wanted,
        )
        names, tasks = state.column_names(), state.schema.tasks if self.has_tasks else []
        known = [name for name in state.schema.names if name in (*names.values(), *tasks)]
        order = list(dict.fromkeys([*state.schema.spelled(order), *(known or names.values())]))
        return [explainer.as_frame(values[..., i], names, tasks, order) for i in range(len(parts))]

    def tally(self) -> Tally:
        """The rows' sums for the test of drift. An adapter's rows are compared with its target's."""
        state, summaries = self.state, present(self.state.summaries, "test for drift")
        if isinstance(state.encoder, TableEncoder) and self.parsed and summaries.by_column:
            seen = observe_table(state.encoder, self.parsed)
        else:
            seen = observe_features(self.features)
        return summaries.tally(seen, self.group * self.has_tasks, self.task_names)

    def note_drift(self) -> None:
        """Notes any drift. One row is no sample, and the test would take longer than its answer."""
        is_source = not self.has_tasks and (self.group < len(self.state.groups)).any()
        if isinstance(self.state.summaries, Summaries) and not is_source and len(self) > 1:
            note_drift(drift_of(self.state, self.tally()))
