"""The time and the peak memory of `hgnn-jax predict` on long files. Each runs in a process of its own."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.speed.measure import seconds
from hgnn_jax import MultiTaskRegressor
from hgnn_jax.cli import options

# A process counts its parent's memory among its own peak, so a small one starts the command.
_MEASURE = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "hgnn_jax", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6))"""


def _table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 18)).round(4)).add_prefix("x")
    ids = pd.Series(range(rows)).map("{:08}".format)
    return frame.assign(
        id=ids, colour=rng.choice(["red", "blue"], rows), site=rng.choice(list("abcdefgh"), rows)
    )


def _measured(*arguments: object) -> dict[str, float]:
    peak: list[bytes] = []
    taken = seconds(
        lambda: peak.append(subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, arguments)]))
    )
    return {"seconds": round(taken), "peak memory, GB": round(float(peak[0]), 2)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.speed.scoring", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=options.count, default=[100_000, 1_000_000])
    counts, found, train = parser.parse_args().rows, {}, _table(3000).drop(columns="id")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        MultiTaskRegressor(task="site").fit(train, np.sin(train.x0) + train.x1 * train.x2).save(
            folder / "model"
        )
        for rows in counts:
            _table(rows).to_csv(folder / "new.csv", index=False)
            _table(rows).to_parquet(folder / "new.parquet")
            for kind in ("csv", "parquet"):
                flags = "--keep=id", "--interval=0.9", "--overwrite", f"--out={folder / 'out.csv'}"
                found[kind, rows] = _measured("predict", folder / "model", folder / f"new.{kind}", *flags)
    print(pd.DataFrame(found).T.sort_index())


if __name__ == "__main__":
    main()
