"""A folder of tables, cut into the cases on which models for tables are compared."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.studies.typesetting import ranked, with_spread
from hgnn_jax.cli import options
from hgnn_jax.core.errors import InputError, check_choice
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.notes import log
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.schema.labels import infer_kind

_TRAINING_SHARE = 0.7  # at most
_MOST_TEST_ROWS = 4000
_MOST_ROWS_BESIDE_A_NEW_TASK = 3000
_KINDS = {"classification": True, "multilabel": True, "regression": False, "multioutput": False}


class Table(NamedTuple):
    name: str
    frame: pd.DataFrame
    labels: list[str]
    classifies: bool


class Case(NamedTuple):
    table: Table
    part: str
    train: pd.DataFrame
    test: pd.DataFrame

    def inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=[*self.table.labels, "group"])

    def error(self, answers: Sequence[np.ndarray]) -> float:
        """From each label's probabilities or values: the root Brier score, or the RMSE.

        Several labels each count by their RMSE over their deviation, and the result is the mean.
        """
        errors = []
        for label, own in zip(self.table.labels, answers, strict=True):
            known = self.test[label].notna().to_numpy()
            truth = self.test[label].to_numpy()[known, None]
            truth = (
                truth == np.unique(self.train[label].dropna()) if self.table.classifies else truth
            ).astype(float)
            squared = ((own[known].reshape(truth.shape) - truth) ** 2).sum(1).mean()
            errors.append(np.sqrt(squared / (truth.var(0).sum() if len(answers) > 1 else 1)))
        return float(np.mean(errors))

    def score(self, method: str, seed: int, metric: str, value: float) -> Score:
        return Score(
            method=method, task=f"{self.table.name}, {self.part}", seed=seed, metric=metric, value=value
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="FOLDER",
        required=True,
        help="NAME.csv or NAME.csv.gz files with columns `group` and `label`, or several `label_...`; "
        "an index.csv may give each `name` its `kind`",
    )
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="default: all")


def add_sizes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=options.count,
        default=[300, 5000],
        metavar="ROWS",
        help="default: 300 5000",
    )


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, low_memory=False)
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"cannot read {path}: {error}".strip()) from error


def _table(name: str, path: Path, kind: str | None, with_text: bool) -> Table | None:
    frame, kind = _read_csv(path), None if with_text and kind == "text" else kind
    labels = ["label"] if "label" in frame else [c for c in frame if c.startswith("label_")]
    if not labels or (kind is not None and kind not in _KINDS):
        log.info("passing over %s: %s", path.name, f"it is {kind}" if labels else "it has no label column")
        return None
    if (unlabelled := frame[labels].isna().all(axis=1)).any():
        log.warning("%s: leaving out the rows without a label (%d)", path.name, unlabelled.sum())
    frame = frame[~unlabelled].assign(group=lambda rows: rows.group.map(str) if "group" in rows else "all")
    return Table(name, frame, labels, _KINDS[kind or infer_kind(frame[labels[0]].dropna().to_numpy())[0]])


def read_tables(folder: str, wanted: Sequence[str] | None, with_text: bool = False) -> list[Table]:
    files = sorted(path for path in Path(folder).iterdir() if path.name.endswith((".csv", ".csv.gz")))
    paths, kinds = {path.name.rsplit(".csv", 1)[0]: path for path in files}, {}
    if "index" in paths and {"name", "kind"} <= set(index := _read_csv(paths.pop("index"))):
        kinds = dict(zip(index.name, index.kind, strict=True))
    for name in wanted or ():
        check_choice("--tables", name, list(paths))
    tables = [
        table for name in wanted or paths if (table := _table(name, paths[name], kinds.get(name), with_text))
    ]
    if not tables:
        raise InputError(f"{folder} holds no CSV file with a column `label`")
    return tables


def fingerprint(tables: Sequence[Table]) -> str:
    return digest(*(pd.util.hash_pandas_object(table.frame).to_numpy() for table in tables))


def of_known_classes(table: Table, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    for label in table.labels if table.classifies else ():
        test = test[test[label].isin(train[label]) | test[label].isna()]
    return test


def random_splits(table: Table, sizes: Sequence[int], seed: int) -> Iterator[Case]:
    """So many random rows train. The test is the others, where training has their task and class."""
    order, most = (
        np.random.default_rng(seed).permutation(len(table.frame)),
        int(_TRAINING_SHARE * len(table.frame)),
    )
    parts = (
        {f"{size} rows": min(size, most) for size in sizes}
        if len(table.labels) == 1
        else {"several labels": most}
    )
    for part, rows in parts.items():
        train, test = table.frame.iloc[order[:rows]], table.frame.iloc[order[rows:][:_MOST_TEST_ROWS]]
        yield Case(table, part, train, of_known_classes(table, train, test[test.group.isin(train.group)]))


def new_task(table: Table, seed: int) -> Case:
    """One of the largest tasks, another for each seed, is kept out of training, and is the test."""
    tasks = table.frame.group.value_counts().index
    is_new = table.frame.group == tasks[seed % len(tasks)]
    train, test = (table.frame[side].sample(frac=1, random_state=seed) for side in (~is_new, is_new))
    train = train[:_MOST_ROWS_BESIDE_A_NEW_TASK]
    return Case(table, "new task", train, of_known_classes(table, train, test[:_MOST_TEST_ROWS]))


def mean_ratios(scores: pd.DataFrame, reference: str) -> pd.DataFrame:
    """By part, each method's error over the `reference`'s: the geometric mean, ± its deviation over seeds."""
    errors = scores[scores.metric == "error"].pivot_table("value", ["task", "seed"], "method", sort=False)
    logs = np.log(errors.div(errors[reference], axis=0)).drop(columns=reference).reset_index()
    logs["part"] = logs.pop("task").str.rsplit(", ", n=1).str[1]
    logs = pd.concat([logs, logs[logs.part.str.endswith(" rows")].assign(part="all sizes")])
    by_seed = np.exp(logs.groupby(["part", "seed"], sort=False).mean())
    table = by_seed.groupby("part", sort=False).agg(with_spread).T.rename_axis(index=None, columns=None)
    return ranked(table, table.index, higher_is_better=False, reference=1)
