"""Labels for the rows that `suggest` picks, against as many for random rows. Other target rows score."""

import functools

import numpy as np
from etils import epath

from experiments import common
from experiments.studies import adaptation, tables
from experiments.studies.typesetting import ranked
from hgnn_jax import DomainAdapter
from hgnn_jax.cli import options
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.runs import inputs
from hgnn_jax.runs.study import Fit, Result, scores

_ESTIMATE = "estimate less accuracy"


def experiment(run: common.Run) -> None:
    data, given = inputs.for_many_fits(run.data, {**run.for_adaptation, **inputs.UNCALIBRATED})

    def fit(pair: adaptation.Pair, seed: int, checkpoints: epath.Path) -> Result:
        source, target = data.take(pair.source), data.take(pair.target)
        pool, scored = np.array_split(np.random.default_rng(seed).permutation(len(target)), 2)

        def fitted(rows: np.ndarray) -> DomainAdapter:
            y_target = np.where(np.isin(np.arange(len(target)), rows), target.labels(), np.array(None))
            model = DomainAdapter(seed=seed).set_params(**given)
            return model.fit(source.x, source.labels(), target.x, y_target=y_target if len(rows) else None)

        models, found = {"no labels": fitted(pool[:0]), "random": fitted(pool[: run.args.count])}, []
        models["suggested"] = fitted(pool[models["no labels"].suggest(target.take(pool).x, run.args.count)])
        for name, model in models.items():
            accuracy = model.score(target.take(scored).x, target.labels()[scored])
            values = {"accuracy": accuracy} | (
                {_ESTIMATE: model.estimates_.accuracy - accuracy} if model.estimates_ else {}
            )
            found += [
                Score(method=name, task=pair.name, seed=seed, metric=k, value=100 * v)
                for k, v in values.items()
            ]
        return Result(scores=found)

    pairs = adaptation.ordered_pairs(data, run.args.pairs)
    fits = [
        Fit((pair.name, seed), functools.partial(fit, pair, seed))
        for pair in pairs
        for seed in range(run.args.seeds)
    ]
    run.tables.append(table := scores(run.study.run(fits)))
    run.report.heading(f"{run.args.count} target labels on {data.origin}, in points")
    run.report.text(
        f"{tables.spread_note(run.args.seeds)}. Half of the target may get labels, and the other half scores."
    )
    summary = tables.by_metric(table)
    run.report.table(ranked(summary[["accuracy"]], summary.index, higher_is_better=True))
    run.report.text(tables.verdict(table, "accuracy", "suggested", ["random"]))
    run.report.heading("The estimated accuracy, less the true one")
    run.report.table(summary[[_ESTIMATE]])


if __name__ == "__main__":
    parser = common.parser("suggestions", __doc__, any_data="office31")
    parser.add_argument("--pairs", nargs="+", metavar="SOURCE:TARGET", help="default: every ordered pair")
    parser.add_argument("--count", type=options.count, default=30, metavar="N", help="default: 30")
    raise SystemExit(common.main(parser, experiment))
