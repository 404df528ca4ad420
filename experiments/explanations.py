"""How right `explain` is on a known additive truth, how near exact Shapley values, and what it costs."""

import argparse
import functools
import math

import numpy as np
import pandas as pd
from etils import epath

from experiments import common
from experiments.speed.measure import interleaved
from experiments.studies.typesetting import with_spread
from hgnn_jax import MultiTaskRegressor
from hgnn_jax.cli import options, running
from hgnn_jax.core.notes import silenced
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.runs.study import Fit, Result, scores

_EXPLAINED, _EXACT_ROWS, _EXACT_BACKGROUND = 1000, 30, 200


def additive(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows, and each column's true effect on their label, around 0."""
    x = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["line", "wave", "square", "noise"])
    x = x.assign(colour=rng.choice(list("abc"), rows), site=rng.choice(list("pqrs"), rows))
    effects = {
        "line": 2 * x.line,
        "wave": np.sin(2 * x.wave),
        "square": (x.square**2 - 1) / 2,
        "noise": 0 * x.noise,
        "colour": x.colour.map({"a": -1, "b": 0, "c": 1}),
        "site": x.site.map({"p": -1.5, "q": -0.5, "r": 0.5, "s": 1.5}),
    }
    return x, pd.DataFrame(effects)


def exact_values(model: MultiTaskRegressor, x: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    """Shapley values from every subset of the columns, against real rows."""
    count, values = x.shape[1], np.zeros(x.shape)
    own, other = (
        x.iloc[np.arange(len(x)).repeat(len(background))].reset_index(drop=True),
        pd.concat([background] * len(x), ignore_index=True),
    )
    for subset in range(2**count):
        is_in = (subset >> np.arange(count)) % 2 == 1
        worth = model.predict(other.assign(**own.loc[:, is_in])).reshape(len(x), -1).mean(1)
        for i in range(count):
            sign = 1 if is_in[i] else -1
            values[:, i] += sign * worth / (count * math.comb(count - 1, is_in.sum() - is_in[i]))
    return values


def _root_mean_square(values: pd.DataFrame | pd.Series | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.asarray(values) ** 2)))


def _cost(model: MultiTaskRegressor, x: pd.DataFrame) -> float:
    times = interleaved({"predict": lambda: model.predict(x), "explain": lambda: model.explain(x)}, 3)
    return float(np.median(times["explain"]) / np.median(times["predict"]) / x.shape[1])


def _result(rows: int, seed: int, checkpoints: epath.Path) -> Result:
    rng = np.random.default_rng(seed)
    (x, effects), (new, truth) = additive(rows, rng), additive(_EXPLAINED, rng)
    y = effects.sum(axis=1) + 0.3 * rng.normal(size=rows)
    with silenced():
        model = MultiTaskRegressor(task="site", seed=seed).fit(x, y)
        found, predictions = model.explain(new), model.predict(new)
        joint = MultiTaskRegressor(task="site", seed=seed).fit(
            x, y + 2 * x.line * x.wave + effects.site * x.square
        )
        exact = exact_values(joint, new[:_EXACT_ROWS], x[:_EXACT_BACKGROUND])
        measures = {
            "largest gap between the sum and the prediction, in 1e-12": 1e12
            * np.abs(found.sum(axis=1) - predictions).max(),
            "error against the true effects, over their size": _root_mean_square(found[truth.columns] - truth)
            / _root_mean_square(truth),
            "the noise column, over the weakest true one": _root_mean_square(found.noise)
            / truth.drop(columns="noise").std().min(),
            "with interactions: error against exact values, over their size": _root_mean_square(
                joint.explain(new[:_EXACT_ROWS])[x.columns] - exact
            )
            / _root_mean_square(exact),
        }
        noise = pd.DataFrame(rng.normal(size=(rows, 24))).add_prefix("noise ")
        wide = MultiTaskRegressor(task="site", seed=seed).fit(x.join(noise), y)
        for own, inputs in ((model, x), (wide, x.join(noise))):
            for count in (1, 250, rows):
                measures[f"time over predict's for each of {inputs.shape[1]} columns, {count:,} rows"] = (
                    _cost(own, inputs[:count])
                )
    return Result(
        scores=[
            Score(method="auto", task="additive", seed=seed, metric=k, value=v) for k, v in measures.items()
        ]
    )


def command(args: argparse.Namespace) -> None:
    fits = [
        Fit(("additive", seed), functools.partial(_result, args.rows, seed)) for seed in range(args.seeds)
    ]
    with common.output(args, "simulated") as (study, page, results):
        results.append(found := scores(study.run(fits, spread=False)))
        page.table(found.groupby("metric", sort=False)[["value"]].agg(with_spread).rename_axis(None))


if __name__ == "__main__":
    parser = common.base_parser("explanations", __doc__, seeds=3)
    parser.add_argument("--rows", type=options.count, default=3000, help="to train on (default: %(default)s)")
    raise SystemExit(running.run(command, parser.parse_args()))
