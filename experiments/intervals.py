"""Our 90% intervals and sets against conformalised CatBoost's, on any folder of tables with groups.

A table is tested as in `dependent_rows` if it has a time or people, and else on random rows. CatBoost holds
out a fifth of its rows in the same way to calibrate on. For numbers it gets one width, and also conformalised
quantile regression (Romano et al., 2019); for classes, the same kind of sets as ours.
"""

import argparse
import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from etils import epath

from experiments import common, dependent_rows, table_cases, tables
from experiments.studies.tables import spread_note
from experiments.studies.typesetting import ranked, with_spread
from experiments.table_cases import Case, Table
from experiments.tables import CATBOOST, OURS
from hgnn_jax import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.cli import running
from hgnn_jax.core.notes import silenced
from hgnn_jax.evaluation.coverage import COVERAGE
from hgnn_jax.methods.folds import Folds
from hgnn_jax.runs.study import Fit, Result, scores

QUANTILES, CONSTANT = "CatBoost's quantiles", "best constant width"


def winkler(bounds: np.ndarray, y: np.ndarray) -> float:
    """The mean interval score: the width, plus `2 / (1 - coverage)` times the distance of a miss."""
    misses = np.maximum(bounds[:, 0] - y, 0) + np.maximum(y - bounds[:, 1], 0)
    return float(np.mean(np.ptp(bounds, axis=1) + 2 / (1 - COVERAGE) * misses))


def _around(predictions: np.ndarray, reach: float) -> np.ndarray:
    return predictions[:, None] + reach * np.array([-1, 1])


def _ours(case: Case, seed: int) -> dict[str, np.ndarray]:
    x, y, task, new = case.inputs(case.train), case.train.label, case.train.group, case.inputs(case.test)
    if case.table.classifies:
        return {
            OURS: MultiTaskClassifier(seed=seed).fit(x, y, task).predict_set(new, COVERAGE, case.test.group)
        }
    model = MultiTaskRegressor(seed=seed).fit(x, y, task)
    predictions = model.predict(new, case.test.group)
    reach = np.quantile(np.abs(case.test.label - predictions), COVERAGE)  # the best there is, with hindsight
    return {
        OURS: model.predict_interval(new, COVERAGE, case.test.group),
        CONSTANT: _around(predictions, reach),
    }


def _threshold(held_out: np.ndarray) -> float:
    return float(np.quantile(held_out, min(1, COVERAGE * (1 + 1 / len(held_out))), method="inverted_cdf"))


def _catboost(case: Case, seed: int) -> dict[str, np.ndarray]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    keys = (
        pd.factorize(case.train[name], sort=True)[0] if name in case.train else None
        for name in ("person_id", "time")
    )
    kept, held = Folds.of(*keys).splits(5, np.zeros(len(case.train)), seed=seed)[0]
    x, new = (dependent_rows.by_hand(rows).drop(columns="label") for rows in (case.train, case.test))
    words = list(x.select_dtypes(exclude=["number", "bool"]))
    x, new = (own.assign(**{name: own[name].fillna("").astype(str) for name in words}) for own in (x, new))
    y, given = (
        case.train.label.to_numpy(),
        {"cat_features": words, "random_seed": seed, "verbose": 0, "allow_writing_files": False},
    )
    if case.table.classifies:
        classes, codes = np.unique(y, return_inverse=True)
        model = CatBoostClassifier(**given).fit(x[kept], codes[kept])
        known, unknown = (
            pd.DataFrame(model.predict_proba(own), columns=model.classes_)
            .reindex(columns=range(len(classes)), fill_value=0)
            .to_numpy()
            for own in (x[held], new)
        )
        least = 1 - _threshold(1 - known[np.arange(len(known)), codes[held]])
        return {CATBOOST: (unknown >= least) | (unknown == unknown.max(1, keepdims=True))}
    model = CatBoostRegressor(**given).fit(x[kept], y[kept])
    levels = f"MultiQuantile:alpha={(1 - COVERAGE) / 2:.3f},{(1 + COVERAGE) / 2:.3f}"
    quantiles = CatBoostRegressor(loss_function=levels, **given).fit(x[kept], y[kept])
    low, high = quantiles.predict(x[held]).T
    margin = _threshold(np.maximum(low - y[held], y[held] - high))
    return {
        CATBOOST: _around(model.predict(new), _threshold(np.abs(y[held] - model.predict(x[held])))),
        QUANTILES: np.sort(quantiles.predict(new) + margin * np.array([-1, 1]), axis=1),
    }


def _result(name: str, case: Case, seed: int, checkpoints: epath.Path) -> Result:
    y, found = case.test.label.to_numpy(), []
    with silenced():
        extents = (_ours if name == OURS else _catboost)(case, seed)
    for method, extent in extents.items():
        if case.table.classifies:
            is_covered = (extent & (y[:, None] == np.unique(case.train.label))).any(1)
            measures = {"set coverage": 100 * is_covered.mean(), "set size": extent.sum(1).mean()}
        else:
            is_covered = (extent[:, 0] <= y) & (y <= extent[:, 1])
            measures = {"interval coverage": 100 * is_covered.mean(), "interval score": winkler(extent, y)}
        found += [case.score(method, seed, metric, value) for metric, value in measures.items()]
    return Result(scores=found)


def _cases(read: list[Table], sizes: list[int], seed: int) -> Iterator[Case]:
    for table in (table for table in read if table.labels == ["label"] and "is_training" not in table.frame):
        if {"time", "person_id"} & set(table.frame):
            yield dependent_rows.case_of(table, seed)
        else:
            yield from table_cases.random_splits(table, sizes, seed)


def command(args: argparse.Namespace) -> None:
    tables.check_catboost()
    read = table_cases.read_tables(args.data, args.tables)
    fits = [
        Fit((case.table.name, case.part, name, seed), functools.partial(_result, name, case, seed))
        for seed in range(args.seeds)
        for case in _cases(read, args.sizes, seed)
        for name in (OURS, CATBOOST)
    ]
    with common.output(args, table_cases.fingerprint(read)) as (study, page, results):
        results.append(found := scores(study.run(fits, spread=False)))
        page.text(f"{spread_note(args.seeds)}.")
        for metric, own in found.groupby("metric"):
            values, digits = (
                own.pivot_table("value", ["task", "seed"], "method", sort=False),
                1 if "coverage" in metric else 3,
            )
            is_ratio = metric == "interval score"
            values = np.log(values.div(values.pop(CONSTANT), axis=0)) if is_ratio else values
            parts = values.index.get_level_values("task").str.rsplit(", ", n=1).str[1]
            page.heading(f"{metric} over that of the {CONSTANT}, geometric means" if is_ratio else metric)
            for by_seed in (values.groupby([parts, "seed"]).mean(), values):
                by_name = (np.exp(by_seed) if is_ratio else by_seed).groupby(level=0, sort=False)
                cells = by_name.agg(with_spread, digits).rename_axis(index=None, columns=None)
                page.table(ranked(cells, cells.columns, False, reference=1) if is_ratio else cells)


if __name__ == "__main__":
    parser = common.base_parser("intervals", __doc__, seeds=3)
    table_cases.add_arguments(parser)
    table_cases.add_sizes(parser)
    raise SystemExit(running.run(command, parser.parse_args()))
