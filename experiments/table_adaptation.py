"""Adaptation to each table's largest groups, against untuned CatBoost and a linear model."""

import argparse
import functools
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
from etils import epath

from experiments import common, table_cases, tables
from experiments.studies.adaptation import estimate_errors
from experiments.studies.typesetting import ranked, with_spread
from experiments.table_cases import Case, Table
from experiments.tables import CATBOOST, LINEAR, OURS
from hgnn_jax import DomainAdapter, DomainRegressor
from hgnn_jax.cli import options, running
from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.estimators.adapter import Adapter
from hgnn_jax.methods.registry import ADAPTATION_METHODS
from hgnn_jax.report.page import Report
from hgnn_jax.runs.study import Fit, Result, scores

_MOST_SOURCE_ROWS, _MOST_TARGET_ROWS = 3000, 1000
_UNADAPTED = "unadapted"  # which `auto` makes on its way


def _sides(table: Table, group: str, paired: bool, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame, in_target = table.frame, table.frame.group == group
    if paired:
        place = frame.groupby("group").cumcount()
        is_targets = np.random.default_rng(seed).permutation(place.max() + 1)[place] % 2 == 0
        frame, in_target = frame[in_target == is_targets], in_target[in_target == is_targets]
    source, target = (frame[side].sample(frac=1, random_state=seed) for side in (~in_target, in_target))
    return source[:_MOST_SOURCE_ROWS], target[:_MOST_TARGET_ROWS]


def _cases(table: Table, args: argparse.Namespace, seed: int) -> Iterator[Case]:
    """Training holds the source, and then any of the target's rows whose labels are handed over."""
    sizes, labelled_target_rows = table.frame.group.value_counts(), args.target_labels or 0
    if len(table.labels) > 1 or len(sizes) < 2:
        return
    for group in sizes.index[sizes >= max(args.least_rows, 2 * labelled_target_rows)][: args.targets]:
        source, target = _sides(table, group, args.paired, seed)
        target = table_cases.of_known_classes(table, source, target)
        yield Case(
            table,
            f"to {group}",
            pd.concat([source, target[:labelled_target_rows]]),
            target[labelled_target_rows:],
        )


def _adapters(method: str, case: Case, seed: int) -> dict[str, Adapter]:
    label, is_handed = case.table.labels[0], case.train.group.isin(case.test.group)
    source, target = case.train[~is_handed], pd.concat([case.train[is_handed], case.test])
    y_target = target[label].where(np.arange(len(target)) < is_handed.sum()) if is_handed.any() else None
    model = (DomainAdapter if case.table.classifies else DomainRegressor)(
        method, seed=seed, calibration="none"
    )
    model.fit(case.inputs(source), source[label], case.inputs(target), source.group, y_target)
    return {method: model} | ({_UNADAPTED: model.source_only_} if method == OURS else {})


def _measured(case: Case, answers: np.ndarray, model: Adapter | None = None) -> dict[str, float]:
    measures = {"error": case.error([answers])}
    if case.table.classifies:
        label = case.table.labels[0]
        classes, y = Classes(np.unique(case.train[label])), case.test[label].to_numpy()
        measures["accuracy"] = 100 * classes.score(answers, y)
        measures |= estimate_errors(
            classes, answers, y, cast(DomainAdapter, model).estimates_ if model else None
        )
    return measures


def _result(name: str, case: Case, seed: int, checkpoints: epath.Path) -> Result:
    if name in (CATBOOST, LINEAR):
        found = {name: _measured(case, tables.MODELS[name](case, seed)[0])}
    else:
        found = {
            method: _measured(
                case, getattr(model, "predict_proba", model.predict)(case.inputs(case.test)), model
            )
            for method, model in _adapters(name, case, seed).items()
        }
    return Result(
        scores=[
            case.score(method, seed, *measure) for method, own in found.items() for measure in own.items()
        ]
    )


def describe(report: Report, table: pd.DataFrame, seeds: int) -> None:
    errors = table[table.metric == "error"].pivot_table("value", ["task", "seed"], "method", sort=False)
    logs = np.log(errors.div(errors[CATBOOST], axis=0))
    summary = np.exp(logs.groupby("seed").mean()).agg(with_spread).to_frame("error")
    for metric, rows in table[table.metric != "error"].groupby("metric", sort=False):
        summary[metric] = rows.pivot_table("value", "seed", "method").agg(with_spread, digits=1)
    report.heading("Error over CatBoost's, geometric mean over the targets; the rest in points, for classes")
    report.table(ranked(summary.rename_axis(None), summary.index, higher_is_better=["accuracy"]))
    tables.describe_cases(report, errors, seeds)


def command(args: argparse.Namespace) -> None:
    tables.check_catboost()
    found = table_cases.read_tables(args.data, args.tables)
    fits = [
        Fit((case.table.name, case.part, name, seed), functools.partial(_result, name, case, seed))
        for seed in range(args.seeds)
        for table in found
        for case in _cases(table, args, seed)
        for name in (OURS, *args.methods, CATBOOST, LINEAR)
    ]
    if not fits:
        raise InputError(
            f"no table in {args.data} has one label, and a group of {args.least_rows} rows beside others"
        )
    with common.output(args, table_cases.fingerprint(found)) as (study, report, results):
        results.append(scores(study.run(fits, spread=False)))
        describe(report, results[0], args.seeds)


if __name__ == "__main__":
    parser = common.base_parser("table_adaptation", __doc__, seeds=3)
    table_cases.add_arguments(parser)
    others = [name for name in ADAPTATION_METHODS if name not in (OURS, _UNADAPTED)]
    parser.add_argument("--methods", nargs="+", default=[], choices=others, help=f"beside {OURS}")
    parser.add_argument("--targets", type=options.count, default=2, help="of each table (default: 2)")
    parser.add_argument("--least-rows", type=options.count, default=60, help="of a target (default: 60)")
    parser.add_argument(
        "--target-labels",
        type=options.count,
        metavar="N",
        help="hand over N random rows' labels, to the rivals too",
    )
    parser.add_argument(
        "--paired",
        action="store_true",
        help="every group measures the same things in one order, so give each side a different half of them",
    )
    raise SystemExit(running.run(command, parser.parse_args()))
