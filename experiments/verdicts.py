"""How often the report's verdict claims a difference between two models, on simulated tables."""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from hgnn_jax.cli.options import count
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.evaluation import holdouts, metrics
from hgnn_jax.evaluation.intervals import Comparison
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, Truth, truths
from hgnn_jax.methods.folds import Split

_HALF = 4  # columns that each of the two models sees
_TASKS = 6
_THRESHOLDS = {"classes": 0.0, "rare class": 2.8}  # the second leaves about 4% above it


class Case(NamedTuple):
    labels: str  # classes, rare class or numbers
    model: str = "linear"  # or tree, whose fits differ a great deal
    holdout: str = "rows"  # or tasks, time:day, or six: that many rows of a target
    handicap: float = 1.0  # of the second model's columns; at 1, the two are equally good


def simulated(case: Case, rng: np.random.Generator) -> Dataset:
    """The label follows both halves of the columns. In each task, one half matters more."""
    rows = int(rng.choice([500, 1000, 3000] if case.labels == "rare class" else [100, 300, 1000, 3000]))
    x, task = rng.normal(size=(rows, 2 * _HALF)), rng.integers(0, _TASKS, rows)
    tilt = rng.normal(0, 0.3, _TASKS)[task] * (case.holdout == "tasks")
    first, second = (half.sum(1) * 0.45 for half in np.split(x, 2, axis=1))
    y = (1 + tilt) * first + (1 - tilt) * case.handicap * second + rng.normal(size=rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(day=np.arange(rows))
    if case.labels == "numbers":
        return Dataset(frame, y, task.astype(str), "simulated", kind="regression")
    return Dataset(
        frame, 1 * (y > _THRESHOLDS[case.labels]), task.astype(str), "simulated", kind="classification"
    )


def _outcomes(case: Case, x: np.ndarray, truth: Truth, split: Split, seed: int) -> Outcomes:
    train, rows, y = split.training, np.flatnonzero(split.held_out), truth.coded
    trees = {"min_samples_leaf": 15, "random_state": seed}
    if truth.classes is None:
        model = (Ridge() if case.model == "linear" else ExtraTreeRegressor(**trees)).fit(x[train], y[train])
        return Outcomes.of(Answers(Values(np.zeros(1), np.ones(1)), model.predict(x[rows])), truth, rows)
    model = (LogisticRegression() if case.model == "linear" else ExtraTreeClassifier(**trees)).fit(
        x[train], y[train]
    )
    return Outcomes.of(Answers(Classes(truth.classes), model.predict_proba(x[rows])), truth, rows)


def claims(case: Case, seed: int) -> tuple[bool, bool]:
    """Whether the verdict sees a difference on one table; and whether a plain t-test over the splits does."""
    data = simulated(case, np.random.default_rng(seed))
    (truth,) = truths(data)
    metric = metrics.verdict_metric([truth])
    if case.holdout == "six":
        rows = np.arange(len(data))
        holdout = holdouts.Holdout(
            "rows", [Split(rows >= 6, rows < 6)], holdouts.clusters_of(np.minimum(rows, 6)), ""
        )
    else:
        holdout = holdouts.holdout_of(data, case.holdout, 0.7, 3)
    comparison = Comparison(metric, [truth], holdout.cluster, holdout.overlaps)
    first, second = (
        [_outcomes(case, half, truth, split, 10 * n + i) for n, split in enumerate(holdout.splits)]
        for i, half in enumerate(np.split(np.asarray(data.x)[:, : 2 * _HALF], 2, axis=1))
    )
    gain = comparison.gain(Outcomes.joined(first, "split"), Outcomes.joined(second, "split"))
    gaps = [comparison.score(a) - comparison.score(b) for a, b in zip(first, second, strict=True)]
    return gain.is_better or gain.is_worse, bool(
        np.ptp(gaps) > 1e-9 and scipy.stats.ttest_1samp(gaps, 0).pvalue < 0.05
    )


CASES = [
    *(Case(labels, model) for labels in ("classes", "rare class", "numbers") for model in ("linear", "tree")),
    *(Case(labels, holdout=way) for way in ("tasks", "time:day", "six") for labels in ("classes", "numbers")),
    *(Case(labels, handicap=0.5) for labels in ("classes", "rare class", "numbers")),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m experiments.verdicts", description=__doc__)
    parser.add_argument("--tables", type=count, default=100, help="for each case (default: %(default)s)")
    tables = parser.parse_args().tables
    found = [[*case, *np.sum([claims(case, seed) for seed in range(tables)], axis=0)] for case in CASES]
    print(f"Differences claimed on {tables} tables. With a handicap of 1, every claim is false.")
    print(pd.DataFrame(found, columns=[*Case._fields, "verdict", "plain t-test"]).to_string(index=False))
