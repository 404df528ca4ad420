"""What users wait for: whole fits, single answers, start-up and commands, each with nothing compiled yet.

The peer is CatBoost with its defaults, or another checkout of this project.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from experiments import table_cases, tables
from experiments.speed.measure import OURS, Figures, seconds
from experiments.table_cases import Case, Table
from hgnn_jax import MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.core.notes import silenced

_SIZES, _COMMAND_ROWS, _SINGLE_ROWS = (300, 5000), 800, 200
_HERE = Path(__file__).parents[2]

_FIT = """import sys, pandas as pd, hgnn_jax
rows = pd.read_csv(sys.argv[1])
getattr(hgnn_jax, sys.argv[2])(task="group").fit(rows.drop(columns="label"), rows.label).save(sys.argv[3])"""
_START = """import json, sys, time
start = time.perf_counter()
{}
loaded = time.perf_counter()
import pandas as pd
model.predict(pd.read_csv(sys.argv[2], nrows=1, keep_default_na={}).drop(columns="label"))
print(json.dumps([loaded - start, time.perf_counter() - start]))"""
_OUR_START = _START.format("import hgnn_jax; model = hgnn_jax.load(sys.argv[1])", True)
_CATBOOST_START = _START.format("import catboost; model = catboost.CatBoost().load_model(sys.argv[1])", False)


def checkouts(other: str | None) -> dict[str, Path]:
    return {OURS: _HERE} | ({f"the checkout {Path(other).name}": Path(other).resolve()} if other else {})


def _python(checkout: Path, *arguments: object) -> str:
    """The output of a new process that runs this checkout's code, with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        own = {"PYTHONPATH": str(checkout), "HGNN_JAX_CACHE": cache, "JAX_COMPILATION_CACHE_DIR": ""}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=checkout, env=os.environ | own, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"a timed process failed in {checkout}: {done.stderr.strip()[-300:]}")
    return done.stdout


def _in_turns(
    case: str, ways: Mapping[str, Callable[[], Sequence[float]]], units: Sequence[str], rounds: int
) -> Figures:
    found = np.array([[way() for way in ways.values()] for _ in range(rounds)])
    for i, unit in enumerate(units):
        yield from ((case, who, unit, found[:, j, i].tolist()) for j, who in enumerate(ways))


def _fitted(case: Case, seed: int) -> Iterator[tuple[str, float, Callable, pd.DataFrame]]:
    """Each contestant: its name, its seconds to fit, its `predict`, and the test rows as that takes them."""
    y, estimator = case.train.label, MultiTaskClassifier if case.table.classifies else MultiTaskRegressor
    train, test = (rows.drop(columns="label") for rows in (case.train, case.test))
    ours = estimator(task="group", seed=seed)
    yield OURS, seconds(lambda: ours.fit(train, y)), ours.predict, test
    train, test, words = tables.rival_inputs(case)
    rival = tables.catboost_model(case.table.classifies, words, seed)
    yield tables.CATBOOST, seconds(lambda: rival.fit(train, y)), rival.predict, test


def table_fits(folder: Sequence[Table], rounds: int) -> Figures:
    """Fits every table at two sizes and predicts its test rows; then the larger model's, one at a time."""
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(rounds))
    single: dict[tuple[str, str], list[float]] = defaultdict(list)
    for seed in range(rounds):
        jax.clear_caches()
        for table in folder:
            for size, case in zip(_SIZES, table_cases.random_splits(table, _SIZES, seed), strict=True):
                with silenced():
                    for who, fitting, predict, test in _fitted(case, seed):
                        totals[who][seed] += fitting + seconds(functools.partial(predict, test))
                        if size == _SIZES[-1]:
                            rows = [test.iloc[[i]] for i in range(min(_SINGLE_ROWS, len(test)))]
                            times = [seconds(functools.partial(predict, row)) for row in rows]
                            single[table.name, who].append(1e3 * float(np.median(times)))
    for who, values in totals.items():
        yield f"{len(folder)} tables at two sizes", who, "fit and predict, s", values.tolist()
    for (name, who), times in single.items():
        yield f"one row of {name}", who, "ms", times


def _written(table: Table, folder: str) -> Path:
    path = Path(folder, "rows.csv")
    table.frame.sample(frac=1, random_state=0)[:_COMMAND_ROWS].to_csv(path, index=False)
    return path


def start_up(table: Table, contestants: Mapping[str, Path], rounds: int) -> Figures:
    def timed(checkout: Path, *arguments: object) -> list[float]:
        return list(json.loads(_python(checkout, "-c", *arguments)))

    with tempfile.TemporaryDirectory() as folder:
        data, ways = _written(table, folder), dict[str, Callable[[], list[float]]]()
        estimator = MultiTaskClassifier if table.classifies else MultiTaskRegressor
        for who, checkout in contestants.items():
            _python(checkout, "-c", _FIT, data, estimator.__name__, model := Path(folder, who))
            ways[who] = functools.partial(timed, checkout, _OUR_START, model, data)
        rows = pd.read_csv(data, dtype={"group": str})
        x, _, words = tables.rival_inputs(Case(table, "", rows, rows))
        tables.catboost_model(table.classifies, words, 0).fit(x, rows.label).save_model(f"{folder}/rival")
        x.assign(label=0).to_csv(f"{folder}/rival.csv", index=False)
        ways[tables.CATBOOST] = functools.partial(
            timed, _HERE, _CATBOOST_START, f"{folder}/rival", f"{folder}/rival.csv"
        )
        yield from _in_turns("start-up", ways, ("import and load, s", "up to the first answer, s"), rounds)


def _command(case: str, contestants: Mapping[str, Path], rounds: int, *arguments: object) -> Figures:
    def timed(checkout: Path) -> list[float]:
        start, used = time.perf_counter(), os.times()
        with tempfile.TemporaryDirectory() as out:
            _python(checkout, "-m", *arguments, "--out", out)
        return [time.perf_counter() - start, sum(os.times()[2:4]) - sum(used[2:4])]

    ways = {who: functools.partial(timed, checkout) for who, checkout in contestants.items()}
    yield from _in_turns(case, ways, ("s", "CPU, s"), rounds)


def multitask_command(table: Table, contestants: Mapping[str, Path], rounds: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        arguments = "hgnn_jax", "multitask", _written(table, folder), "--label=label", "--task=group"
        yield from _command(f"multitask on {table.name}", contestants, rounds, *arguments)


def paper_table(contestants: Mapping[str, Path], rounds: int) -> Figures:
    yield from _command("experiments.office_caltech", contestants, rounds, "experiments.office_caltech")
