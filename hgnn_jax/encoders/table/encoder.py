"""Arrays and data frames into plain numbers, each column as its meaning calls for."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import static, static_dict
from hgnn_jax.core.types import JsonObject, PathLike
from hgnn_jax.encoders.base import Encoder, LabelSource, Layout
from hgnn_jax.encoders.bounds import sorted_columns
from hgnn_jax.encoders.table import frames
from hgnn_jax.encoders.table.categories import GAP, codes, unseen_share
from hgnn_jax.encoders.table.columns import ColumnEncoder
from hgnn_jax.encoders.table.drift import Observed, TrainingStatistics, note_unseen
from hgnn_jax.encoders.table.plans import plan_for
from hgnn_jax.encoders.table.text import Embeddings
from hgnn_jax.schema import kinds
from hgnn_jax.schema.meaning import Meaning, in_use

_MEDIAN_ROWS = 2000  # about as many rows give the median of a column without gaps
_MOST_WATCHED = 99  # columns of an array; more are features, of which some always drift


class _Read(NamedTuple):
    numbers: np.ndarray  # with NaN at the gaps
    codes: dict[str, np.ndarray]  # of the columns that have indicators
    inputs: dict[str, pd.Series]  # the coders'
    observed: Observed


def _medians(x: np.ndarray) -> tuple[list[float], list[int]]:
    """Of each column; and the columns that have gaps."""
    gaps = np.isnan(x)
    flagged = np.flatnonzero(gaps.any(0))
    sample = sorted_columns(x[:: 1 + len(x) // _MEDIAN_ROWS])
    fill = sample[(len(sample) - 1) // 2 : len(sample) // 2 + 1].mean(0).astype(float)
    for column in flagged:
        fill[column] = 0 if gaps[:, column].all() else np.nanmedian(x[:, column])
    return fill.tolist(), flagged.tolist()


class TableEncoder(Encoder, saved_as="columns"):
    """The output is the numeric columns, a flag for each with gaps, indicators, and the coders' features."""

    names: list[str] | None = static(default=None)  # None: fitted on an array, so columns go by position
    fill: Sequence[float] = static(default=())  # each numeric column's median
    flagged: Sequence[int] = static(default=())  # the numeric columns that had gaps
    categories: dict[str, list[str]] = static_dict()  # for every other column: the values with indicators
    empty: Sequence[str] = static(default=())  # the numeric columns that had only gaps, and may yet hold text
    settled: dict[str, JsonObject] = static_dict()  # each column's `Meaning`
    text_encoder: str | None = static(default=None)
    rare: dict[str, float] = static_dict()  # of categories: the share of the rows whose value occurred once
    coders: Sequence[ColumnEncoder] = ()
    habits: TrainingStatistics | None = None

    @classmethod
    def taking(cls, meanings: Mapping[str, Meaning]) -> Self:
        """An encoder that takes these columns so, whatever the rows that it is fitted on suggest."""
        return cls(settled={name: meaning._asdict() for name, meaning in meanings.items()})

    def meanings(self) -> dict[str, Meaning]:
        """Formats before 4 have none saved: they knew numbers and categories, and left out the rest."""
        if self.settled:
            return {name: Meaning(**fields) for name, fields in self.settled.items()}
        others = {name: Meaning("empty") for name in self.empty}
        others |= {
            name: Meaning("category" if known else "identifier") for name, known in self.categories.items()
        }
        return {name: others.get(name, Meaning("number")) for name in self.names or ()}

    def fit(self, X: object, what: str = "X") -> Self:
        return self.fit_with_labels(X, None, what)[0]

    def fit_with_labels(
        self, X: object, teacher: LabelSource | None, what: str = "X"
    ) -> tuple[Self, np.ndarray]:
        table, planned = frames.as_table(X, what), type(self)()
        if isinstance(table, pd.DataFrame):
            meanings = {frames.TEXT: Meaning("text")} if frames.is_list_of_text(X) else self.meanings()
            meanings = meanings if list(meanings) == list(table.columns) else kinds.decide(table, {}, what)
            empty = [name for name, meaning in meanings.items() if meaning.kind == "empty"]
            plan = plan_for(table, meanings, self.text_encoder)._asdict()
            planned = dataclasses.replace(self.taking(meanings), names=list(meanings), empty=empty, **plan)
        if self.text_encoder and not any(isinstance(coder, Embeddings) for coder in planned.coders):
            log.warning("no column holds sentences, so the text encoder is not used")
        read = planned._read(table, what)
        training_labels = teacher(len(table)) if teacher and planned.coders else None
        taught = [coder.fit(read.inputs[coder.name], training_labels) for coder in planned.coders]
        fill, flagged = _medians(read.numbers)
        coders, habits = [coder for coder, _ in taught], TrainingStatistics.fit(read.observed)
        fitted = dataclasses.replace(planned, fill=fill, flagged=flagged, coders=coders, habits=habits)
        x = fitted._joined(read, [features for _, features in taught])
        if not x.shape[1]:
            raise InputError(
                f"{what} has no usable columns: none has numbers, dates, text or values that repeat"
            )
        return fitted, x

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        used = in_use(self.meanings())
        table = frames.as_table(X, what, used[0] if len(used) == 1 else frames.TEXT)
        if (self.names is None or not isinstance(table, pd.DataFrame)) and table.shape[1] != self.width:
            raise InputError(f"{what} has {table.shape[1]} feature columns, but the model has {self.width}")
        read = self._read(table, what)
        if self.habits is not None:
            self.habits.compare(read.observed, what)
        for name in (name for name in read.codes if name in self.rare):
            note_unseen(what, name, unseen_share(read.codes[name]), self.rare[name])
        for coder in self.coders:
            note_unseen(what, coder.name, *coder.unseen(read.inputs[coder.name]))
        return self._joined(read, [coder.transform(read.inputs[coder.name]) for coder in self.coders])

    def needed(self) -> list[str]:
        """The columns that new rows must have."""
        coded = {coder.name for coder in self.coders}
        return [name for name in in_use(self.meanings()) if name in coded or self.categories.get(name) != []]

    def _read(self, table: np.ndarray | pd.DataFrame, what: str) -> _Read:
        if self.names is None:
            x = frames.floats(table, {}, what) if isinstance(table, pd.DataFrame) else table
            watched = x.T if x.shape[1] <= _MOST_WATCHED else ()
            return _Read(x, {}, {}, Observed.of({str(i): column for i, column in enumerate(watched)}, {}))
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=self.names)
        if absent := [name for name in self.needed() if name not in frame]:
            raise InputError(f"{what} lacks the columns {listing(absent)}; it has {listing(frame.columns)}")
        check_dense_size(len(frame), len(self.names) + sum(map(len, self.categories.values())), what)
        meanings, numeric = self.meanings(), self._numeric_names()
        x = frames.floats(frame.reindex(columns=numeric), meanings, what)
        dated = [name for name, meaning in meanings.items() if meaning.kind == "date"]
        seconds = {name: frames.seconds(frame[name], meanings[name], what) for name in dated}
        inputs = {coder.name: frame[coder.name] for coder in self.coders}
        found = {
            name: codes(frame[name], known, had_gaps=self.habits is None or name in self.habits.gaps)
            for name, known in self.categories.items()
            if known
        }
        gaps = {
            name: frame[name].isna().to_numpy() | (found.get(name, 0) == GAP) for name in (*inputs, *found)
        }
        observed = Observed.of(dict(zip(numeric, x.T, strict=True)) | seconds, gaps)
        return _Read(x, found, inputs | {name: pd.Series(own) for name, own in seconds.items()}, observed)

    def _joined(self, read: _Read, coded: list[np.ndarray]) -> np.ndarray:
        x, gaps = read.numbers, np.isnan(read.numbers)
        if gaps.any():
            x = np.where(gaps, np.array(self.fill, x.dtype), x)
        extra = [
            found[:, None] == np.arange(len(self.categories[name])) for name, found in read.codes.items()
        ]
        extra += coded
        return np.concatenate([x, gaps[:, self.flagged], *extra], 1) if self.flagged or extra else x

    @property
    def width(self) -> int:
        return len(self.fill) if self.names is None else len(self.names)

    def layout(self) -> Layout:
        return Layout(self.width, tuple(self.names or ()), (*self.categories, *self.empty), self.meanings())

    def scaling_for(self, setting: ScalingName) -> ScalingName:
        are_embeddings = any(isinstance(coder, Embeddings) and coder.is_alone for coder in self.coders)
        return "rows" if are_embeddings and setting == "auto" else setting

    def with_weights(self, path: PathLike) -> Self:
        return dataclasses.replace(self, coders=[coder.with_weights(path) for coder in self.coders])

    def _numeric_names(self) -> list[str]:
        return [name for name in self.names or map(str, range(self.width)) if name not in self.categories]

    def feature_names(self) -> list[str]:
        numeric = self._numeric_names()
        indicated = [name for name, words in self.categories.items() for _ in words]
        coded = [
            coder.name * (i < coder.plain_features())
            for coder in self.coders
            for i in range(len(coder.features()))
        ]
        return [*numeric, *(numeric[i] for i in self.flagged), *indicated, *coded]

    def describe(self) -> list[Mapping[str, object]]:
        """An entry for each feature."""
        numeric = self._numeric_names()
        return [
            *({"column": name, "if_missing": fill} for name, fill in zip(numeric, self.fill, strict=True)),
            *({"is_missing": numeric[i]} for i in self.flagged),
            *({"column": name, "equals": word} for name, words in self.categories.items() for word in words),
            *({"column": coder.name, "derived": each} for coder in self.coders for each in coder.features()),
        ]
