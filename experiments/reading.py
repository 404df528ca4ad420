"""The time to read a large CSV, beside pandas; and the memory to train on a wide svmlight file."""

import argparse
import functools
import logging
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from hgnn_jax.cli.options import count
from hgnn_jax.core.notes import log
from hgnn_jax.data.reading import read

_REPEATS = 7
_FILLED = 100  # cells in a sparse row, at most


def tables(rows: int) -> dict[str, pd.DataFrame]:
    """Of 30 columns each."""
    rng = np.random.default_rng(0)
    plain = pd.DataFrame(rng.normal(size=(rows, 28)).round(4)).add_prefix("x")
    plain = plain.assign(task=rng.choice(list("abcde"), rows), label=rng.choice(["yes", "no"], rows))
    words = {f"x{i}": rng.choice(["red", "green", "blue, dark"], rows) for i in range(5)}
    gaps = {f"x{i}": plain[f"x{i}"].mask(rng.random(rows) < 0.05) for i in range(5, 10)}
    dates = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**8, rows), "s")
    return {"numbers": plain, "with words, quotes, gaps and dates": plain.assign(**words, **gaps, x10=dates)}


def time_reading(path: Path) -> str:
    readers = [functools.partial(reader, path) for reader in (read, pd.read_csv)]
    turns = [[timeit.timeit(reader, number=1) for reader in readers] for _ in range(_REPEATS)]
    ours, theirs = np.median(turns, axis=0)
    return f"{ours:.2f} s; pandas {pd.__version__} {theirs:.2f} s; {ours / theirs:.1f} times"


def write_svmlight(path: Path, rows: int, columns: int) -> None:
    """Like counts of words, in three tasks. The label is the sign of their weighted sum."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=columns)
    with path.open("w") as file:
        for row in range(rows):
            filled = np.unique([columns - 1, *(columns ** rng.random(_FILLED)).astype(int)])
            cells = " ".join(f"{column}:1" for column in filled)
            file.write(f"{int(weights[filled].sum() > 0)} qid:{row % 3} {cells}\n")


def measure_training(path: Path) -> str:
    start = time.perf_counter()
    line = [sys.executable, "-m", "hgnn_jax", "multitask", str(path), "--out", str(path.with_name("run"))]
    subprocess.run(line, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - start:.0f} s, and {peak / 1e9:.2f} GB at most"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m experiments.reading", description=__doc__)
    parser.add_argument("--rows", type=count, default=1_000_000, help="of the CSV (default: %(default)s)")
    args = parser.parse_args()
    log.setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        write_svmlight(path := Path(folder, "wide.svm"), 10_000, 50_000)
        print(f"svmlight, 10,000 rows of 50,000 columns: {measure_training(path)}")
        for name, frame in tables(args.rows).items():
            frame.to_csv(path := Path(folder, "table.csv"), index=False)
            print(f"CSV, {args.rows:,} rows, {name}: {time_reading(path)}")
