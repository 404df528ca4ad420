"""How time and memory grow with the data. Each case runs in a process of its own, on random rows."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from experiments.speed.measure import OURS, seconds
from experiments.tables import catboost_model
from hgnn_jax import DomainAdapter, MultiTaskClassifier

MILLION = "table, 1,000,000 rows of 30 columns"
_TEST_ROWS = 10_000  # more, of the same tasks
# A name, and the method, the columns, and the rows of each task or side.
CASES: dict[str, tuple[str, int, list[int]]] = {
    "RADA, 4,110 rows": ("rada", 2048, [2817, 1293]),
    "RADA, 41,100 rows": ("rada", 2048, [28170, 12930]),
    "adapting a table, 200,000 rows a side": ("adapt", 30, [200_000, 200_000]),
    "adapting a table, 10,000 rows to 200,000": ("adapt", 30, [10_000, 200_000]),
    "HGNN, a task of 100,000 rows": ("hgnn", 256, [100_000]),
    "auto, a task of 100,000 rows": ("auto", 256, [100_000]),
    "HGNN, a task of 10,000 rows and 100 of 30": ("hgnn", 32, [10_000] + [30] * 100),
    "HGNN, 11 tasks of 10,000 rows": ("hgnn", 32, [10_000] * 11),
    "table, 10,000 rows of 30 columns": ("table", 30, [500] * 20),
    "table, 100,000 rows of 30 columns": ("table", 30, [5000] * 20),
    MILLION: ("table", 30, [50_000] * 20),
    "table, 2,000 tasks of 50 rows": ("table", 30, [50] * 2000),
    "table, 20,000 tasks of 5 rows": ("table", 30, [5] * 20_000),
    "table, 200,000 tasks of 5 rows": ("table", 30, [5] * 200_000),
}


def _learnable(x: np.ndarray, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three classes. The table model stops by itself, and soon if there is nothing to learn."""
    effects = rng.standard_normal(group.max() + 1)
    signal = np.sin(2 * x[:, :10] * x[:, 10:20]).sum(1) + x[:, 20] + effects[group]
    return np.digitize(signal + rng.standard_normal(len(group)), [-1, 1])


def _on_a_table(x: np.ndarray, y: np.ndarray, group: np.ndarray, who: str) -> np.ndarray:
    """The probabilities for the last `_TEST_ROWS`, by a model of the others."""
    train, test = slice(-_TEST_ROWS), slice(-_TEST_ROWS, None)
    if who == OURS:
        return MultiTaskClassifier().fit(x[train], y[train], group[train]).predict_proba(x[test], group[test])
    frame = pd.DataFrame(x).rename(columns=str).assign(group=group)
    return catboost_model(True, ["group"], 0).fit(frame[train], y[train]).predict_proba(frame[test])


def _run_here(name: str, who: str) -> dict[str, float]:
    import resource  # Windows has none, and can run the other parts

    (method, columns, sizes), found = CASES[name], {}
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    group = np.append(group, rng.choice(group, _TEST_ROWS)) if method == "table" else group
    x, y = rng.standard_normal((len(group), columns), np.float32), rng.integers(0, 10, len(group))
    if method == "rada":
        adapter = DomainAdapter("rada", steps=200)
        taken = seconds(lambda: adapter.fit(x[: sizes[0]], y[: sizes[0]], x[sizes[0] :]).predict(x))
    elif method == "adapt":
        y, target = _learnable(x, group, rng)[: sizes[0]], 1.5 * x[sizes[0] :] + 2
        taken = seconds(lambda: DomainAdapter().fit(x[: sizes[0]], y, target).predict(target))
    elif method == "table":
        y, answers = _learnable(x, group, rng), []
        taken = seconds(lambda: answers.append(_on_a_table(x, y, group, who)))
        found["log loss"] = log_loss(y[-_TEST_ROWS:], answers[0])
    else:
        model = MultiTaskClassifier(augment=method, steps=50, calibration="none")
        taken = seconds(lambda: model.fit(x, y, group).predict(x, group))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {"fit and predict, s": taken, "peak memory, GB": peak} | found


def run(name: str, who: str) -> dict[str, float]:
    done = subprocess.run(
        [sys.executable, "-m", __name__, name, who], capture_output=True, text=True, check=True
    )
    return dict(json.loads(done.stdout))


if __name__ == "__main__":
    print(json.dumps(_run_here(*sys.argv[1:])))
