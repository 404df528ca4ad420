"""The question that a report answers, in the user's own words: `later weeks of known shops`."""

import re

from hgnn_jax.evaluation.holdouts import Holdout
from hgnn_jax.schema.guessing import name_words
from hgnn_jax.schema.schema import Schema

_IRREGULAR = {"person": "people", "child": "children", "man": "men", "woman": "women"}
_SHORTEST_NOUN = 3


def _plural(column: str | None, otherwise: str) -> str:
    """What a column names, as far as its name is an English noun: `shops` from `shop_id`."""
    noun = re.sub(r" ?\b(id|key|code|no|nr|num|number|name)$", "", name_words(column or ""))
    if not re.fullmatch(r"[a-z ]+", noun) or len(noun) < _SHORTEST_NOUN or not re.search("[aeiouy]", noun):
        return otherwise
    if noun in _IRREGULAR or noun.endswith("s"):
        return _IRREGULAR.get(noun, noun)
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith(("x", "ch", "sh")) else "s")


def subjects_of(schema: Schema) -> str:
    return _plural(schema.subject, "subjects")


def question_of(holdout: Holdout, schema: Schema, tasks: int) -> str:
    """The rows that the scores speak of."""
    columns = schema.tasks
    named = _plural(columns[0] if len(columns) == 1 else None, "tasks")
    if holdout.way == "tasks":
        return f"new {named}"
    of = f" of known {named}" * (tasks > 1)
    of = f" of new {subjects_of(schema)}" if holdout.way == "subjects" else of
    if (timeline := holdout.timeline) is not None:
        unit = timeline.unit if timeline.unit != "hour" else None
        return f"later {unit or 'row'}s{of}, up to {timeline.horizon(holdout.splits[0])} ahead"
    if holdout.way == "subjects":
        return of.removeprefix(" of ")
    of = f" of known {subjects_of(schema)}" if schema.subject else of
    return f"more rows{of or ' like these'}" + " from the same period" * bool(schema.time)
