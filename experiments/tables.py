"""Our default against untuned CatBoost and a linear model, on any folder of tables with groups."""

import argparse
import functools
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from etils import epath
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from experiments import common, table_cases
from experiments.studies.tables import spread_note
from experiments.studies.typesetting import ranked, with_spread
from experiments.table_cases import Case, Table
from hgnn_jax import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.cli import running
from hgnn_jax.core.errors import InputError
from hgnn_jax.report.page import Report
from hgnn_jax.runs.study import Fit, Result, scores

OURS, CATBOOST, LINEAR = "auto", "CatBoost", "linear"


def ours(case: Case, seed: int) -> list[np.ndarray]:
    estimator = MultiTaskClassifier if case.table.classifies else MultiTaskRegressor
    model = estimator(
        seed=seed, unknown_task="error" if case.test.group.isin(case.train.group).all() else "shared"
    )
    model.fit(case.inputs(case.train), case.train[case.table.labels], case.train.group)
    answers = getattr(model, "predict_proba", model.predict)(case.inputs(case.test), case.test.group)
    if len(case.table.labels) == 1:
        return [answers]
    return list(answers if case.table.classifies else answers.T)


def catboost_model(classifies: bool, words: list[str], seed: int) -> BaseEstimator:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classifies else CatBoostRegressor
    return kind(cat_features=words, random_seed=seed, verbose=0, allow_writing_files=False)


def _linear(classifies: bool, words: list[str], seed: int) -> BaseEstimator:
    """With its penalty chosen by cross-validation."""
    indicators = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    Cs = np.logspace(-2, 2, 5)  # scikit-learn 1.10 replaces them by their inverses
    penalties = {"alphas": 1 / Cs} if hasattr(LogisticRegressionCV(), "alphas") else {"Cs": Cs}
    logistic = LogisticRegressionCV(**penalties, cv=3, scoring="neg_log_loss", max_iter=200)
    model = logistic if classifies else RidgeCV(np.logspace(-2, 4, 13))
    return make_pipeline(make_column_transformer((indicators, words), remainder=numbers), model)


def rival_inputs(case: Case) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The training and test inputs, and their columns of words. The task is one, unless the test's is new."""
    train, test = (case.inputs(rows) for rows in (case.train, case.test))
    if case.test.group.isin(case.train.group).any():
        train, test = train.join(case.train.group), test.join(case.test.group)
    words = list(train.select_dtypes(exclude=["number", "bool"]))
    train, test = (
        x.assign(**{name: x[name].fillna("").astype(str) for name in words}) for x in (train, test)
    )
    return train, test, words


def rival(build: Callable[[bool, list[str], int], BaseEstimator], case: Case, seed: int) -> list[np.ndarray]:
    """The answers of one model for each label."""
    train, test, words = rival_inputs(case)
    answers = []
    for label in case.table.labels:
        known = case.train[label].notna()
        with warnings.catch_warnings(action="ignore"):  # of rare classes, and of slow convergence
            model = build(case.table.classifies, words, seed).fit(train[known], case.train[label][known])
        answers.append(model.predict_proba(test) if case.table.classifies else model.predict(test))
    return answers


MODELS: dict[str, Callable[[Case, int], list[np.ndarray]]] = {
    OURS: ours,
    CATBOOST: functools.partial(rival, catboost_model),
    LINEAR: functools.partial(rival, _linear),
}


def _result(name: str, case: Case, seed: int, checkpoints: epath.Path) -> Result:
    start = time.perf_counter()
    try:
        error = case.error(MODELS[name](case, seed))
    except ValueError as cause:
        raise InputError(f"{name} on {case.table.name}, {case.part}: {cause}") from cause
    measures = {"error": error, "seconds": time.perf_counter() - start}
    return Result(scores=[case.score(name, seed, metric, value) for metric, value in measures.items()])


def _cases(tables: list[Table], args: argparse.Namespace, seed: int) -> Iterator[Case]:
    for table in tables:
        yield from table_cases.random_splits(table, args.sizes, seed)
        if args.new_task and table.frame.group.nunique() > 1:
            yield table_cases.new_task(table, seed)


def describe_cases(report: Report, errors: pd.DataFrame, seeds: int) -> None:
    """`errors` has a row for each case and seed, and a column for each model."""
    ratios = errors.div(errors[CATBOOST], axis=0).assign(**{CATBOOST: errors[CATBOOST]})
    report.heading("Each case: CatBoost's error, and the others' over it")
    report.text(f"{spread_note(seeds)}. The error is the root Brier score, or the RMSE.")
    cases = ratios.groupby("task", sort=False).agg(with_spread).rename_axis(index=None, columns=None)
    report.table(ranked(cases, cases.columns.drop(CATBOOST), higher_is_better=False, reference=1))
    behind = errors[OURS] / errors[[CATBOOST, LINEAR]].min(axis=1)
    report.text(f"At worst {OURS} has {behind.max():.2f} of the better rival's error: {behind.idxmax()[0]}.")


def describe(report: Report, table: pd.DataFrame, seeds: int) -> None:
    report.heading("Error over CatBoost's, geometric mean over the tables")
    report.table(table_cases.mean_ratios(table, CATBOOST))
    errors = table[table.metric == "error"].pivot_table("value", ["task", "seed"], "method", sort=False)
    describe_cases(report, errors, seeds)
    seconds = table[table.metric == "seconds"].groupby("method", sort=False).value.sum() / seeds
    report.text(
        "Seconds for one seed, compiling included: " + ", ".join(f"{k} {v:.0f}" for k, v in seconds.items())
    )


def check_catboost() -> None:
    if importlib.util.find_spec("catboost") is None:
        raise InputError('CatBoost is missing: pip install ".[bench]" in the checkout')


def command(args: argparse.Namespace) -> None:
    check_catboost()
    tables = table_cases.read_tables(args.data, args.tables)
    fits = [
        Fit((case.table.name, case.part, name, seed), functools.partial(_result, name, case, seed))
        for seed in range(args.seeds)
        for case in _cases(tables, args, seed)
        for name in MODELS
    ]
    with common.output(args, table_cases.fingerprint(tables)) as (study, report, results):
        results.append(scores(study.run(fits, spread=False)))
        describe(report, results[0], args.seeds)


if __name__ == "__main__":
    parser = common.base_parser("tables", __doc__, seeds=3)
    table_cases.add_arguments(parser)
    table_cases.add_sizes(parser)
    parser.add_argument("--new-task", action="store_true", help="also test on a task that training never saw")
    raise SystemExit(running.run(command, parser.parse_args()))
