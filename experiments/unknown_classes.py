"""The cut for unknown classes at several shares of unknown rows, against the best cut of the same novelty."""

import functools
import itertools

import numpy as np
import pandas as pd
from etils import epath

from experiments import common
from experiments.studies import adaptation, tables
from hgnn_jax import DomainAdapter
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.runs import inputs
from hgnn_jax.runs.study import Fit, Result, scores

_WAYS = ("whole classes", "scattered rows")


def split(source: Dataset, target: Dataset, share: float, way: str, seed: int) -> tuple[Dataset, Dataset]:
    """The two domains, such that about this share of the target's rows is of classes that the source lacks.

    Either that share of the classes is unknown, or half of them are, and only some of their rows stay.
    """
    rng = np.random.default_rng([seed, len(source), len(target)])
    classes = rng.permutation(np.unique(source.labels()))
    known = classes[min(round(len(classes) * (share if way == _WAYS[0] else 0.5)), len(classes) - 2) :]
    if way == _WAYS[1]:
        is_known = np.isin(target.labels(), known)
        chance = share / (1 - share) * is_known.sum() / (~is_known).sum()
        target = target.take(is_known | (rng.random(len(target)) < chance))
    return source.take(np.isin(source.labels(), known)), target


def score_at(cut: float, novelty: np.ndarray, is_right: np.ndarray, truth: np.ndarray) -> float:
    """The H-score in %, or without unknown rows the accuracy. `truth` is -1 for those."""
    is_kept, is_known = novelty <= cut, truth >= 0
    if is_known.all():
        return 100 * float((is_right & is_kept).mean())
    known = pd.Series(is_right & is_kept)[is_known].groupby(truth[is_known]).mean().mean()
    unknown = (~is_kept[~is_known]).mean()
    return float(200 * known * unknown / max(known + unknown, 1e-9))


def experiment(run: common.Run) -> None:
    data, given = inputs.for_many_fits(run.data, run.for_adaptation)

    def fit(pair: adaptation.Pair, share: float, way: str, seed: int, checkpoints: epath.Path) -> Result:
        source, target = split(data.take(pair.source), data.take(pair.target), share, way, seed)
        model = DomainAdapter(unknown="unknown", seed=seed, checkpoint_dir=checkpoints).set_params(**given)
        model.fit(source.x, source.labels(), target.x)
        probabilities, novelty = model.predict_proba(target.x), model.novelty(target.x)
        truth = pd.Index(model.classes_[:-1]).get_indexer(pd.Index(target.labels()))
        at = functools.partial(
            score_at, novelty=novelty, is_right=probabilities[:, :-1].argmax(1) == truth, truth=truth
        )
        is_kept = probabilities.argmax(1) < len(model.classes_) - 1
        found = {
            "our cut": at(novelty[is_kept].max(initial=-np.inf)),
            "best cut, by target labels": max(map(at, np.quantile(novelty, np.linspace(0, 1, 201)))),
        }
        case = f"{share:.0%}, {way}"
        return Result(
            scores=[
                Score(method=k, task=pair.name, seed=seed, metric=case, value=v) for k, v in found.items()
            ]
        )

    pairs = adaptation.ordered_pairs(data, run.args.pairs)
    cases = itertools.product(pairs, run.args.shares, _WAYS, range(run.args.seeds))
    fits = [Fit((pair.name, *case), functools.partial(fit, pair, *case)) for pair, *case in cases]
    run.tables.append(table := scores(run.study.run(fits)))
    run.report.heading(f"Unknown classes on {data.origin}: H-score, or with none unknown the accuracy, %")
    run.report.text(f"{tables.spread_note(run.args.seeds)}, each with its own split of the classes.")
    run.report.table(tables.by_metric(table).T)


if __name__ == "__main__":
    parser = common.parser("unknown_classes", __doc__, any_data="office31")
    parser.add_argument("--pairs", nargs="+", metavar="SOURCE:TARGET", help="default: every ordered pair")
    parser.add_argument(
        "--shares", nargs="+", type=float, default=[0, 0.1, 0.2, 0.5], help="default: 0 0.1 0.2 0.5"
    )
    raise SystemExit(common.main(parser, experiment))
