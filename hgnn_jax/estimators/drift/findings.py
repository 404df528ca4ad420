"""What the test found, as a frame by column and in plain words."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hgnn_jax.core.notes import Cell, log
from hgnn_jax.estimators.drift.scoring import OF_NUMBERS, Statistic
from hgnn_jax.estimators.drift.summaries import Summaries, Tally
from hgnn_jax.estimators.drift.testing import Comparison, compare

_MOST_CATEGORIES, _MOST_NOTED = 2, 3
_SHARES = {
    "gap": "{after} is now missing ({before} in training)",
    "outside": "{after} is outside training's range",
    "new": "{after} are categories that the model does not know",
    "new words": "{after} of the words are new ({before} expected)",
    "low": "low values {before} to {after}",
    "high": "high values {before} to {after}",
}


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def _means(before: float, after: float, unit: str | None) -> str:
    if unit == "date":
        shown = "%Y-%m-%d" if abs(after - before) > 2 * 86400 else "%Y-%m-%d %H:%M"
        return "mean " + " to ".join(
            f"{pd.Timestamp(round(own), unit='s'):{shown}}" for own in (before, after)
        )
    decimals = np.clip(
        1 - math.floor(math.log10(abs(after - before) or 1)), 0, 12
    )  # two digits of the change
    return f"mean{' length' * (unit == 'length')} {before:z,.{decimals}f} to {after:z,.{decimals}f}"


def _phrases(
    statistics: list[Statistic], drifted: np.ndarray, before: np.ndarray, after: np.ndarray
) -> list[str]:
    """The words for one column's `drifted` statistics, the clearest first."""
    kinds, phrases = [statistics[i].kind for i in drifted], list[str]()
    for place, i in enumerate(drifted):
        _, kind, detail, _ = statistics[i]
        shares = {"before": _percent(before[i]), "after": _percent(after[i])}
        if detail == "features" and kind != "category":
            return ["they are unlike those of training"]
        if kind == "rank":
            value = i + OF_NUMBERS.index("value")
            phrases.insert(0, _means(before[value], after[value], detail))
        elif kind == "category" and kinds[:place].count(kind) < _MOST_CATEGORIES:
            phrases.append(
                f"{'a category' if detail is None else repr(detail)} {shares['before']} to {shares['after']}"
            )
        elif kind == "gap" and after[i] < before[i]:
            phrases.append("missing {before} to {after}".format(**shares))
        elif detail == "length" and kind != "category":
            phrases += ["in length, " + _SHARES[kind].format(**shares)] * ("rank" not in kinds)
        elif kind != "category" and not (kind in ("low", "high") and {"rank", "outside"} & set(kinds)):
            phrases.append(_SHARES[kind].format(**shares))
    return phrases


def _of_column(
    found: Comparison, is_drift: np.ndarray, tally: Tally, own: np.ndarray, places: list[str]
) -> tuple[float, bool, str]:
    distance = float(found.distance[-1 if tally.rows[:-1].any() else -2, own].max())
    if not is_drift[:, own].any():
        return distance, False, ""
    by_stratum = np.where(is_drift[:, own], found.chance[:, own], np.inf).min(1)
    is_in_one = np.isfinite(by_stratum[:-1]).sum() == 1 and np.count_nonzero(tally.rows) > 1
    stratum = int(by_stratum.argmin()) if is_in_one or np.isinf(by_stratum[-1]) else -1
    drifted = own[is_drift[stratum, own]]
    drifted = drifted[np.argsort(-found.distance[stratum, drifted], kind="stable")]
    phrases = _phrases(tally.statistics, drifted, found.before[stratum], found.after[stratum])
    return float(found.distance[stratum, own].max()), True, places[stratum] + "; ".join(phrases)


def findings(summaries: Summaries, tally: Tally, tasks: np.ndarray, names: Mapping[str, str]) -> pd.DataFrame:
    """A frame by column. `names` has the user's name for each of the encoder's, in the user's order."""
    found, strata = compare(summaries, tally), len(tally.rows)
    places = [""] * (strata - 2) + ["in the small tasks, ", "in the new tasks, ", ""]
    for task in np.flatnonzero(summaries.stratum < strata - 2):
        places[summaries.stratum[task]] = f"in task {str(tasks[task])!r}, "
    columns, is_drift = pd.Series(each.column for each in tally.statistics), found.is_drift
    by_column = columns.groupby(columns).indices
    order = [name for name in dict.fromkeys([*names, *by_column]) if name in by_column]
    return pd.DataFrame(
        [_of_column(found, is_drift, tally, by_column[name], places) for name in order],
        pd.Index([names.get(name, name) for name in order], name="column"),
        ["distance", "drifted", "change"],
    )


def note_drift(found: pd.DataFrame, what: str = "these rows differ from those of training") -> None:
    """Makes one note on the columns that drifted most, if any did."""
    drifted = found[found.drifted].sort_values("distance", ascending=False, kind="stable")
    if len(drifted):
        shown = drifted.change[:_MOST_NOTED]
        more = f" and {len(drifted) - len(shown)} more" * (len(drifted) > len(shown))
        parts = [part for name, change in shown.items() for part in (name, Cell(change))]
        log.warning("%s in column " + ", ".join(["%r (%s)"] * len(shown)) + more, what, *parts)
