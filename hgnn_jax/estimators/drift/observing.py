"""What the test looks at in a model's inputs."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from hgnn_jax.encoders.table.categories import GAP, Scores, codes
from hgnn_jax.encoders.table.columns import Amounts, Calendar
from hgnn_jax.encoders.table.encoder import Parsed, TableEncoder

Unit: TypeAlias = Literal["number", "date", "length", "features"]
Cluster: TypeAlias = Literal["subject", "time", "task"]  # what rows may share, and so be more alike

FEATURES = "features"  # stands for all of them, where they are no table's columns
_DIRECTIONS = 16


class Categories(NamedTuple):
    codes: np.ndarray  # as from `categories.codes`
    names: list[str] | None  # None if the model keeps only digests
    fewest_rows: int  # of training, for a category to have a code


class Observed(NamedTuple):
    """Some rows. Each dict is by column."""

    numbers: np.ndarray  # [rows, measures], with NaN at the gaps
    measures: list[tuple[str, Unit]]  # the column of each
    gaps: dict[str, np.ndarray]
    categories: dict[str, Categories]
    texts: dict[str, np.ndarray]
    clusters: dict[Cluster, np.ndarray]  # hashes

    def take(self, rows: np.ndarray | slice) -> "Observed":
        return Observed(
            self.numbers[rows],
            self.measures,
            {name: own[rows] for name, own in self.gaps.items()},
            {name: own._replace(codes=own.codes[rows]) for name, own in self.categories.items()},
            {name: own[rows] for name, own in self.texts.items()},
            {name: own[rows] for name, own in self.clusters.items()},
        )


def observe_features(x: np.ndarray) -> Observed:
    """Deep features or pixels, along a few fixed random directions. No single one of them means anything."""
    signs = pd.util.hash_array(np.arange(x.shape[1] * _DIRECTIONS)) % 2
    directions = np.where(signs, 1, -1).reshape(-1, _DIRECTIONS).astype(x.dtype)
    return Observed(x @ directions, [(FEATURES, "features")] * _DIRECTIONS, {}, {}, {}, {})


def _hashes(column: pd.Series) -> np.ndarray:
    """A hash of each cell. A row with a gap shares it with no other."""
    found = pd.util.hash_pandas_object(column, index=False).to_numpy()
    return np.where(column.isna(), pd.util.hash_array(np.arange(len(column))), found)


def observe_table(encoder: TableEncoder, parsed: Parsed) -> Observed:
    """The columns that the model uses. The time is expected to move on, so only its gaps count."""
    frame, schema = pd.DataFrame() if parsed.frame is None else parsed.frame, encoder.schema
    numbers: dict[tuple[str, Unit], np.ndarray] = {
        (name, "number"): own for name, own in zip(encoder.numeric_names, parsed.numbers.T, strict=True)
    }
    gaps = {name: np.isnan(own) for (name, _), own in numbers.items()}
    categories = {
        name: Categories(own, None if name in encoder.salts else encoder.categories[name], 2)
        for name, own in parsed.codes.items()
    }
    gaps |= {name: own.codes == GAP for name, own in categories.items()}
    texts = {}
    for each in encoder.derived:
        name, column = each.name, parsed.inputs[each.name]
        gaps.setdefault(name, column.isna().to_numpy())
        if isinstance(each, Calendar):
            numbers[name, "date"] = column.to_numpy()
        elif isinstance(each, Amounts) and each.units:
            numbers[name, "number"] = each.numbers(column)[:, 0]
        elif isinstance(each, Scores):
            categories[name] = Categories(codes(column, each.known, salt=each.salt), None, 1)
        elif schema[name].type == "text":
            texts[name] = column.fillna("").to_numpy(object)
            numbers[name, "length"] = column.str.len().to_numpy(float, na_value=np.nan)
    numbers = {measure: own for measure, own in numbers.items() if measure[0] != schema.time}
    for name in schema.with_role("task"):  # each task is compared with itself, so their mix is free
        categories.pop(name, None)
    roles: dict[Cluster, str | None] = {"subject": schema.subject, "time": schema.time}
    return Observed(
        np.column_stack([np.zeros((len(parsed.numbers), 0)), *numbers.values()]),
        list(numbers),
        gaps,
        categories,
        texts,
        {role: _hashes(frame[name]) for role, name in roles.items() if name in frame},
    )
