"""How often the test for drift cries wolf, and what it finds, on any folder of tables with groups.

Training and the new rows are drawn from one table: at random, or by whole people if it has a `person_id`. A
table with a `time` is passed over, as its later rows truly differ. One simulated table gives the batches that
are larger than any real one. The test does not depend on the method, so the quickest is fitted.
"""

import argparse
import functools

import numpy as np
import pandas as pd
from etils import epath

from experiments import common, table_cases
from experiments.table_cases import Table
from hgnn_jax import MultiTaskRegressor
from hgnn_jax.cli import running
from hgnn_jax.core.notes import silenced
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.runs.study import Fit, Result, scores

BATCHES, _CHANGED_ROWS = (1, 10, 100, 300, 1000, 10_000, 100_000), 300
_DRAWS = 5  # of each batch and change, for one fit
_FEWEST_VALUES = 10  # distinct, in a column that is shifted
_SHIFT, _MISSING = 0.5, 0.25


def simulated(rows: int) -> Table:
    """Twelve tasks of very different sizes and levels, with skew, ties, gaps and rare categories."""
    rng = np.random.default_rng(0)
    group = np.minimum(rng.geometric(0.3, rows), 12)
    frame = pd.DataFrame({f"x{i}": rng.normal(i * group / 4, 1 + group % 3) for i in range(6)})
    frame = frame.assign(
        income=rng.lognormal(10, 1, rows),
        visits=rng.poisson(2, rows),
        is_member=rng.random(rows) < 0.03,
        lab=np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
        colour=rng.choice(list("abcd"), rows, p=[0.6, 0.3, 0.09, 0.01]),
        town=pd.Series(rng.zipf(1.5, rows) % 500).map("town {}".format),
        group=group.astype(str),
        label=0,
    )
    return Table("simulated", frame, ["label"], classifies=False)


def _in_random_order(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The rows shuffled, with each person's together."""
    codes = pd.factorize(frame.person_id)[0] if "person_id" in frame else np.arange(len(frame))
    return frame.iloc[np.argsort(rng.random(codes.max() + 1)[codes], kind="stable")]


def _result(table: Table, size: int, seed: int, checkpoints: epath.Path) -> Result:
    rng = np.random.default_rng(seed)
    frame = _in_random_order(table.frame.drop(columns=table.labels), rng)
    train, rest = frame[: (cut := min(size, len(frame) // 2))], frame[cut:]
    rest = rest[~rest.person_id.isin(train.person_id)] if "person_id" in frame else rest
    model = MultiTaskRegressor(
        "dmtl", "none", task="group", unknown_task="shared", steps=1, hidden=1, calibration="none"
    )
    found: list[tuple[str, bool]] = []

    def drifted(rows: pd.DataFrame) -> list[str]:
        return list(model.drift(rows).query("drifted").index)

    with silenced():
        used = model.fit(train, rng.normal(size=len(train))).drift(train).index
        numbers = [
            name
            for name in used
            if train[name].dtype.kind in "if" and train[name].nunique() >= _FEWEST_VALUES
        ]
        for _ in range(_DRAWS):
            fresh = _in_random_order(rest, rng)
            found += [
                (f"false alarms in {rows:,} rows", bool(drifted(fresh[:rows])))
                for rows in BATCHES
                if rows <= len(fresh)
            ]
            if len(fresh := fresh[:_CHANGED_ROWS]) == _CHANGED_ROWS and numbers:
                name, other = str(rng.choice(numbers)), str(rng.choice(used))
                shifted = fresh[name] + rng.choice([-_SHIFT, _SHIFT]) * train[name].std()
                emptied = fresh[other].astype(object).mask(rng.random(len(fresh)) < _MISSING)
                for change, column, cells in (
                    ("a shift", name, shifted),
                    ("a quarter missing", other, emptied),
                ):
                    named = drifted(fresh.assign(**{column: cells}))
                    found += [
                        (f"{change}: found", column in named),
                        (f"{change}: named alone", named == [column]),
                    ]
    kind = "people" if "person_id" in frame else "simulated" if table.name == "simulated" else "real"
    return Result(
        scores=[
            Score(
                method=f"{kind}, up to {size:,} training rows",
                task=table.name,
                seed=seed,
                metric=metric,
                value=100 * is_so,
            )
            for metric, is_so in found
        ]
    )


def command(args: argparse.Namespace) -> None:
    read = [
        table
        for table in table_cases.read_tables(args.data, args.tables)
        if not {"time", "is_training"} & set(table.frame)
    ]
    read += [simulated(args.simulated)] if args.simulated else []
    fits = [
        Fit((table.name, size, seed), functools.partial(_result, table, size, seed))
        for table in read
        for size in args.sizes
        for seed in range(args.seeds)
    ]
    with common.output(args, table_cases.fingerprint(read)) as (study, page, results):
        results.append(found := scores(study.run(fits, spread=False)))
        page.heading("Percent of the trials, and their number")
        cells = found.groupby(["metric", "method"], sort=False).value.agg(
            lambda own: f"{own.mean():.1f} of {len(own)}"
        )
        page.table(cells.unstack(sort=False).rename_axis(index=None, columns=None))


if __name__ == "__main__":
    parser = common.base_parser("drift", __doc__, seeds=10)
    table_cases.add_arguments(parser)
    table_cases.add_sizes(parser)
    parser.add_argument(
        "--simulated", type=int, default=1_000_000, metavar="ROWS", help="default: %(default)s"
    )
    raise SystemExit(running.run(command, parser.parse_args()))
