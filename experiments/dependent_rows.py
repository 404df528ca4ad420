"""Our default on tables whose rows are not independent, against the best of what a user would run instead.

A table with a column `time` is tested on its last fifth of the times, one with `person_id` on three tenths of
the people, and one with `is_training` where that is 0. Our model is told only the task.
"""

import argparse
import functools

import numpy as np
import pandas as pd
from etils import epath

from experiments import common, table_cases, tables
from experiments.studies.tables import spread_note
from experiments.studies.typesetting import with_spread
from experiments.table_cases import Case, Table
from experiments.tables import CATBOOST, LINEAR, OURS
from hgnn_jax import MultiTaskRegressor, report
from hgnn_jax.cli import running
from hgnn_jax.core.errors import InputError
from hgnn_jax.runs.study import Fit, Result, scores

LATER, PEOPLE, MANY = "later", "new people", "many tasks"
LATEST, BEST, PROMISED = "latest mean", "best rival", "promised by the report"
_TRAINING_TIMES, _TRAINING_PEOPLE, _LATEST_ROWS = 0.8, 0.7, 0.1  # shares


def case_of(table: Table, seed: int) -> Case:
    """The seed draws the people. Rows are shuffled, so that their order tells nothing."""
    frame = table.frame
    if "time" in frame:
        if not pd.api.types.is_numeric_dtype(frame.time):
            frame = frame.assign(time=pd.to_datetime(frame.time).dt.tz_localize(None))
        times = np.unique(frame.time)
        part, trains = LATER, frame.time < times[int(_TRAINING_TIMES * len(times))]
    elif "person_id" in frame:
        people = np.random.default_rng(seed).permutation(frame.person_id.unique())
        part, trains = PEOPLE, frame.person_id.isin(people[: int(_TRAINING_PEOPLE * len(people))])
    elif "is_training" in frame:
        part, trains, frame = MANY, frame.is_training == 1, frame.drop(columns="is_training")
    else:
        raise InputError(f"{table.name} has none of the columns time, person_id and is_training")
    train, test = frame[trains].sample(frac=1, random_state=seed), frame[~trains]
    return Case(table, part, train, test if part == MANY else test[test.group.isin(train.group)])


def by_hand(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns as a careful user would give them to a rival."""
    rows = rows.drop(columns="person_id", errors="ignore")
    if "time" not in rows or pd.api.types.is_numeric_dtype(rows.time):
        return rows
    cycles = {name: getattr(rows.time.dt, name).astype(str) for name in ("month", "day_of_week", "hour")}
    return rows.assign(time=(rows.time - pd.Timestamp(0)).dt.days, **cycles)


def _latest_mean(case: Case) -> np.ndarray:
    train = case.train.sort_values("time")
    truth = pd.get_dummies(train.label).astype(float) if case.table.classifies else train[["label"]]
    is_recent = train.groupby("group").time.rank(pct=True, method="first") > 1 - _LATEST_ROWS
    return truth[is_recent].groupby(train.group).mean().loc[case.test.group].to_numpy()


def _error(name: str, case: Case, seed: int) -> float:
    if name == PROMISED:
        found = report(
            MultiTaskRegressor(), case.inputs(case.train), case.train.label, task=case.train.group, seeds=1
        )
        return float(found.scores.query("method == 'multi-task' and metric == 'rmse'").value.mean())
    if name == LATEST:
        return case.error([_latest_mean(case)])
    own = case if name == OURS else case._replace(train=by_hand(case.train), test=by_hand(case.test))
    return case.error(tables.MODELS[name](own, seed))


def _result(name: str, case: Case, seed: int, checkpoints: epath.Path) -> Result:
    return Result(scores=[case.score(name, seed, "error", _error(name, case, seed))])


def _contestants(case: Case, with_report: bool) -> list[str]:
    if case.part == MANY:  # a linear model would need an indicator for each task
        return [OURS, CATBOOST]
    return [
        OURS,
        CATBOOST,
        LINEAR,
        *[LATEST] * (case.part == LATER),
        *[PROMISED] * (with_report and not case.table.classifies),
    ]


def command(args: argparse.Namespace) -> None:
    tables.check_catboost()
    read = table_cases.read_tables(args.data, args.tables)
    fits = [
        Fit((case.table.name, name, seed), functools.partial(_result, name, case, seed))
        for seed in range(args.seeds)
        for case in (case_of(table, seed) for table in read)
        for name in _contestants(case, args.report)
    ]
    with common.output(args, table_cases.fingerprint(read)) as (study, page, results):
        results.append(found := scores(study.run(fits, spread=False)))
        rivals = found[~found.method.isin([OURS, PROMISED])]
        best = rivals.groupby(["task", "seed", "metric"], as_index=False).value.min().assign(method=BEST)
        page.heading("Error over the best rival's on each table, geometric mean")
        page.table(table_cases.mean_ratios(pd.concat([found[found.method != PROMISED], best]), BEST))
        errors = pd.concat([found, best]).pivot_table("value", ["task", "seed"], "method", sort=False)
        each = {f"{OURS}'s error": errors[OURS], "over the best rival's": errors[OURS] / errors[BEST]}
        page.text(f"{spread_note(args.seeds)}. The error is the root Brier score, or the RMSE.")
        page.table(pd.DataFrame(each).groupby("task", sort=False).agg(with_spread, 4).rename_axis(None))
        if PROMISED in errors:
            checked = found[
                found.method.isin([OURS, PROMISED]) & found.task.isin(found.task[found.method == PROMISED])
            ]
            page.heading(f"The true error over the one {PROMISED}")
            page.table(table_cases.mean_ratios(checked, PROMISED))


if __name__ == "__main__":
    parser = common.base_parser("dependent_rows", __doc__, seeds=2)
    table_cases.add_arguments(parser)
    parser.add_argument("--report", action="store_true", help="also check the error that the report promises")
    raise SystemExit(running.run(command, parser.parse_args()))
