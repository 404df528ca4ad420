"""The encoder for arrays and tables."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import ScalingName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.limits import check_dense_size
from hgnn_jax.core.notes import log
from hgnn_jax.core.parts import Part, static, static_dict
from hgnn_jax.core.types import PathLike
from hgnn_jax.encoders.base import Encoder, LabelSource, Layout
from hgnn_jax.encoders.bounds import sorted_columns
from hgnn_jax.encoders.table.categories import (
    Scores,
    Spellings,
    codes,
    concealed,
    counted,
    indicated,
    new_salt,
    other_spellings,
)
from hgnn_jax.encoders.table.columns import Amounts, Calendar, ColumnEncoder
from hgnn_jax.encoders.table.inputs import TEXT, as_matrix, as_table, fit_schema
from hgnn_jax.encoders.table.subjects import SubjectEffects
from hgnn_jax.encoders.table.text import Embeddings, NGrams
from hgnn_jax.schema.cells import are_codes, is_word, looks_numeric, natural_sort_key
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.guessing import is_identifying
from hgnn_jax.schema.parsing.dates import seconds_of
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.single_row import is_single_row, read_row
from hgnn_jax.schema.table import Table

_MEDIAN_ROWS = 2000  # about as many rows give the median of a column without gaps
_ROW = pd.DataFrame(index=[0])

Columns: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray | pd.Series]


class Parsed(NamedTuple):
    """Rows as the schema has read them, ready for each step of the encoder."""

    numbers: np.ndarray  # with NaN at the gaps
    codes: dict[str, np.ndarray]  # of the columns that have indicators
    inputs: dict[str, pd.Series]  # of the column encoders
    frame: pd.DataFrame | None  # None for a matrix

    def gap_shares(self) -> dict[str, float]:
        """By column, for those of categories that have any."""
        shares = {name: float(self.frame[name].isna().mean()) for name in self.codes}  # type: ignore[index]
        return {name: share for name, share in shares.items() if share}


class TrainingStatistics(Part, saved_as="habits"):
    gaps: dict[str, float] = static()  # their share in each column of categories that had any


def _medians(x: np.ndarray) -> tuple[list[float], list[int]]:
    """Each column's median, and the columns that have gaps."""
    gaps = np.isnan(x)
    flagged = np.flatnonzero(gaps.any(0))
    sample = sorted_columns(x[:: 1 + len(x) // _MEDIAN_ROWS])
    fill = sample[(len(sample) - 1) // 2 : len(sample) // 2 + 1].mean(0).astype(float)
    for column in flagged:
        fill[column] = 0 if gaps[:, column].all() else np.nanmedian(x[:, column])
    return fill.tolist(), flagged.tolist()


def _category_counts(column: Column, values: pd.Series) -> pd.Series:
    """The rows of each value that counts as a category. Among measurements, only the words do."""
    counts = counted(values)
    if column.type != "mixed" or column.form == "codes" or are_codes(counts.index):
        return counts
    if any(looks_numeric(value) and not value.isdigit() for value in counts.index):
        return counts[[is_word(value) for value in counts.index]]
    return counts


def _encoded_columns(schema: Schema, frame: pd.DataFrame) -> list[Column]:
    """The features, less the subject's id, and less any of the tasks' columns that alone tells them apart."""
    parts = [column.name for column in schema.features if column.role == "task"]
    tasks = len(frame[parts].drop_duplicates())
    left_out = [schema.subject, *(name for name in parts if frame[name].nunique() == tasks)]
    return [column for column in schema.features if column.name not in left_out]


class TableEncoder(Encoder, saved_as="table_encoder"):
    """Turns a matrix or a table into numbers, gap flags, indicators and derived features, in that order."""

    schema: Schema = static(default=Schema())  # if it has no columns, the inputs are a matrix
    column_types: Mapping[str, str] | None = static(default=None)
    missing: Sequence[str] = static(default=())
    text_encoder: str | None = static(default=None)
    # False for a fit that began before they were sorted, and before spellings and logarithms were features.
    sorts_columns: bool = static(default=True)
    # Learnt:
    numeric: Sequence[str] = static(default=())  # the columns that are used as they are
    fill: Sequence[float] = static(default=())  # their medians
    flagged: Sequence[int] = static(default=())  # those of them that had gaps
    categories: dict[str, list[str]] = static_dict()  # by column: the values that have indicators
    salts: dict[str, str] = static_dict()  # by column, of those whose values are kept as digests
    derived: Sequence[ColumnEncoder] = ()
    subjects: SubjectEffects | None = None  # learnt after the model, and so the last features
    statistics: TrainingStatistics | None = None

    def fit(self, X: object, what: str = "X") -> Self:
        return self.fit_with_labels(X, None, what)[0]

    def fit_with_labels(
        self, X: object, teacher: LabelSource | None, what: str = "X"
    ) -> tuple[Self, np.ndarray]:
        table = as_table(X, what)
        if (self.column_types is not None or self.missing) and isinstance(table, np.ndarray):
            table = Table.of(pd.DataFrame(table), what)
        if isinstance(table, np.ndarray):
            planned, inputs = type(self)(), table
        else:
            schema = self.schema
            if schema.feature_names != table.names:  # the estimators and the commands decide it beforehand
                schema = fit_schema(X, table, self.column_types, self.missing)
                schema.note_types()
            inputs = schema.apply(table)
            planned = self._planned(schema, inputs)
        if self.text_encoder and not any(isinstance(each, Embeddings) for each in planned.derived):
            raise InputError(
                f"no column of {what} holds sentences, so text_encoder does not apply; see column_types"
            )
        parsed = planned._parsed(inputs, what)
        labels = teacher(len(inputs)) if teacher and planned.derived else None
        trained = [each.fit(parsed.inputs[each.name], labels) for each in planned.derived]
        (fill, flagged), statistics = _medians(parsed.numbers), TrainingStatistics(parsed.gap_shares())
        fitted = dataclasses.replace(
            planned, fill=fill, flagged=flagged, derived=[each for each, _ in trained], statistics=statistics
        )
        x = fitted._joined(parsed, [features for _, features in trained])
        if not x.shape[1]:
            raise InputError(
                f"{what} has no usable columns: none has numbers, dates, text or values that repeat"
            )
        return fitted, x

    def _planned(self, schema: Schema, frame: pd.DataFrame) -> Self:
        """A copy that knows what each column becomes, by its type. Its column encoders are not yet fitted."""
        numeric, categories, salts, derived = [], {}, {}, list[ColumnEncoder]()
        is_alone = sum(column.is_used for column in schema.columns) == 1
        for column in _encoded_columns(schema, frame):
            name = column.name
            if column.type in ("number", "empty"):
                numeric.append(name)
            elif column.type == "date":
                derived.append(Calendar(name))
            elif column.type == "text":
                model = self.text_encoder
                derived.append(Embeddings(name, model, is_alone) if model else NGrams(name))
            elif column.type == "mixed":
                derived.append(Amounts(name, list(column.units), column.decimal))
            if column.type in ("category", "mixed"):
                counts = _category_counts(column, frame[name])
                words, is_scored = indicated(counts)
                salt = new_salt() if is_scored or is_identifying(name, list(counts.index)) else ""
                categories[name], salts[name] = concealed(words, salt), salt
                are_words = column.type == "category" or counts.sum() == frame[name].count()
                if are_words and self.sorts_columns and other_spellings(frame[name]):
                    derived.append(Spellings(name, salt=salt))
                if is_scored:
                    log.info("column %r has so many categories that they are scored from the labels", name)
                    derived.append(Scores(name, salt=salt))
        schema = Schema(tuple(schema.features))
        return type(self)(
            schema,
            sorts_columns=self.sorts_columns,
            numeric=numeric,
            categories=categories,
            salts={name: salt for name, salt in salts.items() if salt},
            derived=derived,
        )

    def parse(self, X: object, what: str = "X") -> Parsed:
        """The first half of `transform`, which also takes the result in place of `X`."""
        if self.schema.columns and is_single_row(X):
            return self._parsed_row(read_row(self.schema, X, what))
        used = [column.name for column in self.schema.columns if column.is_used]
        table = as_table(X, what, used[0] if len(used) == 1 else TEXT)
        if not self.schema.columns or isinstance(table, np.ndarray):  # so the columns go by position
            table, width = as_matrix(table), self.layout().width
            if table.shape[1] != width:
                raise InputError(f"{what} has {table.shape[1]} feature columns, but the model has {width}")
            if self.schema.columns:
                table = Table.of(pd.DataFrame(table, columns=self.schema.names), what)
        return self._parsed(table if isinstance(table, np.ndarray) else self.schema.apply(table), what)

    def transform(self, X: object, what: str = "X") -> np.ndarray:
        parsed = X if isinstance(X, Parsed) else self.parse(X, what)
        coded = [each.transform(parsed.inputs[each.name]) for each in self.derived]
        if self.subjects is not None and parsed.frame is not None:
            coded.append(self.subjects.of_rows(parsed.frame))
        return self._joined(parsed, coded)

    def _parsed(self, frame: np.ndarray | pd.DataFrame, what: str) -> Parsed:
        """The inputs of each step, from a matrix or from what the schema has read."""
        if isinstance(frame, np.ndarray):
            return Parsed(frame, {}, {}, None)
        check_dense_size(len(frame), frame.shape[1] + sum(map(len, self.categories.values())), what)
        x = frame.reindex(columns=self.numeric).to_numpy(float)
        return Parsed(x, self._codes(frame), self._inputs(frame), frame)

    def _parsed_row(self, columns: Columns) -> Parsed:
        """`_parsed` for a single row. Its frame has only what says which rows belong together."""
        x = np.array([[columns[name][0] if name in columns else np.nan for name in self.numeric]], float)
        roles = self.schema.subject, self.schema.time
        keys = {name: own for name, own in columns.items() if name in roles}
        return Parsed(
            x, self._codes(columns), self._inputs(columns), pd.DataFrame(keys, [0]) if keys else _ROW
        )

    def _codes(self, columns: Columns) -> dict[str, np.ndarray]:
        return {
            name: codes(columns[name], known, self._had_gaps(name), self.salts.get(name, ""))
            for name, known in self.categories.items()
            if known
        }

    def _inputs(self, columns: Columns) -> dict[str, pd.Series]:
        inputs = {each.name: pd.Series(columns[each.name], copy=False) for each in self.derived}
        return {
            name: pd.Series(seconds_of(values)) if values.dtype.kind == "M" else values
            for name, values in inputs.items()
        }

    def _had_gaps(self, name: str) -> bool:
        return self.statistics is None or name in self.statistics.gaps

    def layout(self) -> Layout:
        return Layout(len(self.schema.columns or self.fill), tuple(self.schema.names))

    @property
    def numeric_names(self) -> Sequence[str]:
        return self.numeric if self.schema.columns else [str(i) for i in range(len(self.fill))]

    def _joined(self, parsed: Parsed, coded: list[np.ndarray]) -> np.ndarray:
        x, gaps = parsed.numbers, np.isnan(parsed.numbers)
        if gaps.any():
            x = np.where(gaps, np.array(self.fill, x.dtype), x)
        extra = [
            found[:, None] == np.arange(len(self.categories[name])) for name, found in parsed.codes.items()
        ]
        extra += coded
        return np.concatenate([x, gaps[:, self.flagged], *extra], 1) if self.flagged or extra else x

    def scaling_for(self, setting: ScalingName) -> ScalingName:
        are_embeddings = any(isinstance(each, Embeddings) and each.is_alone for each in self.derived)
        return "rows" if are_embeddings and setting == "auto" else setting

    def with_weights(self, path: PathLike) -> Self:
        return dataclasses.replace(self, derived=[each.with_weights(path) for each in self.derived])

    def _column_encoders(self) -> list[ColumnEncoder]:
        return [*self.derived, *([self.subjects] if self.subjects else [])]

    def time_feature(self) -> int | None:
        """The index of the feature that grows with the schema's time, if it has one."""
        names = self.feature_names()
        return names.index(self.schema.time) if self.schema.time in names else None

    def feature_names(self) -> list[str]:
        numeric = self.numeric_names
        with_indicators = [name for name, words in self.categories.items() for _ in words]
        coded = [
            each.name * (i < each.plain_features())
            for each in self._column_encoders()
            for i in range(len(each.features()))
        ]
        return [*numeric, *(numeric[i] for i in self.flagged), *with_indicators, *coded]

    def features_by_column(self) -> dict[str, list[int]]:
        """The indices of the features that each column gives, for the columns that give any."""
        found: dict[str, list[int]] = {}
        for i, feature in enumerate(self.describe()):
            found.setdefault(str(feature.get("column", feature.get("is_missing"))), []).append(i)
        return found

    def sorted_order(self) -> tuple[int, ...]:
        """The features' indices, sorted by their columns' names within each of the four kinds.

        A model sees them in this order, so the order of a table's columns changes nothing.
        """
        numeric = self.numeric_names
        kinds = (
            numeric,
            [numeric[i] for i in self.flagged],
            [name for name, words in self.categories.items() for _ in words],
            [each.name for each in self.derived for _ in each.features()],
        )
        keys = [(kind, natural_sort_key(name)) for kind, names in enumerate(kinds) for name in names]
        return tuple(sorted(range(len(keys)), key=keys.__getitem__))

    def describe(self) -> list[Mapping[str, object]]:
        """An entry for each feature."""
        numeric = self.numeric_names
        return [
            *({"column": name, "if_missing": fill} for name, fill in zip(numeric, self.fill, strict=True)),
            *({"is_missing": numeric[i]} for i in self.flagged),
            *(
                {"column": name}
                | ({"digest": word, "salt": salt} if (salt := self.salts.get(name)) else {"equals": word})
                for name, words in self.categories.items()
                for word in words
            ),
            *(
                {"column": each.name, "derived": what}
                for each in self._column_encoders()
                for what in each.features()
            ),
        ]
