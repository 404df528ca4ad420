"""How time and memory grow with the data. Each case runs in a process of its own, on random rows."""

import json
import resource
import subprocess
import sys

import numpy as np

from experiments.speed.measure import seconds
from hgnn_jax import DomainAdapter, MultiTaskClassifier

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
    "table, 1,000,000 rows of 30 columns": ("table", 30, [50_000] * 20),
    "table, 2,000 tasks of 50 rows": ("table", 30, [50] * 2000),
    "table, 20,000 tasks of 5 rows": ("table", 30, [5] * 20_000),
    "table, 200,000 tasks of 5 rows": ("table", 30, [5] * 200_000),
}


def _learnable(x: np.ndarray, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three classes. The table model stops by itself, and soon if there is nothing to learn."""
    effects = rng.standard_normal(group.max() + 1)
    signal = np.sin(2 * x[:, :10] * x[:, 10:20]).sum(1) + x[:, 20] + effects[group]
    return np.digitize(signal + rng.standard_normal(len(group)), [-1, 1])


def _run_here(name: str) -> dict[str, float]:
    method, columns, sizes = CASES[name]
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    x, y = rng.standard_normal((len(group), columns), np.float32), rng.integers(0, 10, len(group))
    if method == "rada":
        adapter = DomainAdapter("rada", steps=200)
        taken = seconds(lambda: adapter.fit(x[: sizes[0]], y[: sizes[0]], x[sizes[0] :]).predict(x))
    elif method == "adapt":
        y, target = _learnable(x, group, rng)[: sizes[0]], 1.5 * x[sizes[0] :] + 2
        taken = seconds(lambda: DomainAdapter().fit(x[: sizes[0]], y, target).predict(target))
    elif method == "table":
        y = _learnable(x, group, rng)
        taken = seconds(lambda: MultiTaskClassifier().fit(x, y, group).predict(x[:10_000], group[:10_000]))
    else:
        model = MultiTaskClassifier(augment=method, steps=50, calibration="none")
        taken = seconds(lambda: model.fit(x, y, group).predict(x, group))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {"fit and predict, s": taken, "peak memory, GB": peak}


def run(name: str) -> dict[str, float]:
    done = subprocess.run([sys.executable, "-m", __name__, name], capture_output=True, text=True, check=True)
    return dict(json.loads(done.stdout))


if __name__ == "__main__":
    print(json.dumps(_run_here(sys.argv[1])))
