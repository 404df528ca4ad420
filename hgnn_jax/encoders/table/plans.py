"""From what a table's columns mean to how each is to be encoded."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from hgnn_jax.encoders.table.categories import Scores, counted
from hgnn_jax.encoders.table.columns import Amounts, Calendar, ColumnEncoder
from hgnn_jax.encoders.table.text import Embeddings, NGrams
from hgnn_jax.schema import cells
from hgnn_jax.schema.kinds import MOST_INDICATORS
from hgnn_jax.schema.meaning import Meaning, in_use

_COMMONEST = 30  # categories keep their indicators in a column that is scored


class Plan(NamedTuple):
    """The fields of `TableEncoder` by these names. The coders are not yet fitted."""

    categories: dict[str, list[str]]
    rare: dict[str, float]
    coders: list[ColumnEncoder]


def _add_categories(plan: Plan, name: str, counts: pd.Series, is_watched: bool) -> None:
    repeated = counts[counts > 1]
    if len(repeated) > MOST_INDICATORS:
        plan.coders.append(Scores(name))
        repeated = repeated[:_COMMONEST]
    elif is_watched:
        plan.rare[name] = float((counts == 1).sum() / max(counts.sum(), 1))
    plan.categories[name] = sorted(repeated.index)


def plan_for(frame: pd.DataFrame, meanings: Mapping[str, Meaning], text_encoder: str | None) -> Plan:
    plan, is_alone = Plan({}, {}, []), len(in_use(meanings)) == 1
    for name, meaning in meanings.items():
        if meaning.kind not in ("number", "empty"):
            plan.categories[name] = []
        if meaning.kind == "date":
            plan.coders.append(Calendar(name))
        elif meaning.kind == "text":
            plan.coders.append(Embeddings(name, text_encoder, is_alone) if text_encoder else NGrams(name))
        elif meaning.kind == "category":
            _add_categories(plan, name, counted(frame[name]), is_watched=True)
        elif meaning.kind == "mixed":
            plan.coders.append(Amounts(name, list(meaning.units), meaning.decimal))
            counts = counted(frame[name])
            if any(cells.looks_numeric(value) and not value.isdigit() for value in counts.index):  # no codes
                counts = counts[[cells.is_word(value) for value in counts.index]]
            _add_categories(plan, name, counts, is_watched=False)
    return plan
