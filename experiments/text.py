"""Sentences from several sites: our models against logistic regression, on n-grams and on embeddings."""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from etils import epath
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from experiments import common, table_cases
from experiments.studies.tables import spread_note
from experiments.studies.typesetting import ranked, with_spread
from experiments.table_cases import Case, Table
from hgnn_jax import DomainAdapter, MultiTaskClassifier
from hgnn_jax.cli import options, running
from hgnn_jax.core.errors import InputError
from hgnn_jax.evaluation.baselines import logistic_penalty
from hgnn_jax.pretrained.text_models import embed, load_text_model
from hgnn_jax.runs.study import Fit, Result, scores

_BY_SITE = "by site"
Way = Callable[[Case, str | None, int], dict[str, np.ndarray]]  # with an encoder and a seed: predictions


def ours(case: Case, encoder: str | None, seed: int) -> dict[str, np.ndarray]:
    train, test = list(case.train.text), list(case.test.text)
    if case.part == _BY_SITE:
        model = MultiTaskClassifier(text_encoder=encoder, seed=seed)
        return {"auto": model.fit(train, case.train.label, case.train.group).predict(test, case.test.group)}
    adapter = DomainAdapter(text_encoder=encoder, seed=seed).fit(train, case.train.label, X_target=test)
    return {"auto": adapter.predict(test), "source only": adapter.source_only_.predict(test)}


def logistic(case: Case, encoder: str | None, seed: int) -> dict[str, np.ndarray]:
    """All sites pooled, with the penalty chosen by cross-validation."""
    if encoder is None:
        features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        train, test = features.fit_transform(case.train.text), features.transform(case.test.text)
    else:
        train, test = (embed(load_text_model(encoder), list(rows.text)) for rows in (case.train, case.test))
    grid = [{name: [value]} for C in (0.3, 1, 3, 10, 30, 100) for name, value in logistic_penalty(C).items()]
    search = GridSearchCV(LogisticRegression(max_iter=500), grid)
    return {"logistic": search.fit(train, case.train.label).predict(test)}


def _cases(table: Table, rows: int, seed: int) -> Iterator[Case]:
    yield next(table_cases.random_splits(table, [rows], seed))._replace(part=_BY_SITE)
    sites = dict(list(table.frame.sample(frac=1, random_state=seed).groupby("group")))
    for source, target in itertools.permutations(sites, 2):
        yield Case(table, f"{source} to {target}", sites[source], sites[target])


def _result(way: Way, case: Case, encoder: str | None, seed: int, checkpoints: epath.Path) -> Result:
    right = {name: np.mean(own == case.test.label) for name, own in way(case, encoder, seed).items()}
    features = encoder or "n-grams"
    return Result(
        scores=[case.score(f"{features}, {k}", seed, "accuracy", 100 * v) for k, v in right.items()]
    )


def command(args: argparse.Namespace) -> None:
    found = table_cases.read_tables(args.data, args.tables, with_text=True)
    tables = [table for table in found if table.classifies and {"text", "label"} <= set(table.frame)]
    if not tables:
        raise InputError(f"no table in {args.data} has a column `text`, and classes in `label`")
    fits = [
        Fit(
            (table.name, case.part, encoder, way.__name__, seed),
            functools.partial(_result, way, case, encoder, seed),
        )
        for table in tables
        for seed in range(args.seeds)
        for case in _cases(table, args.rows, seed)
        for encoder in (None, *args.text_encoders)
        for way in (logistic, ours)
    ]
    with common.output(args, table_cases.fingerprint(tables)) as (study, report, results):
        results.append(scores(study.run(fits, spread=False)))
        accuracy = results[0].pivot_table("value", ["task", "seed"], "method", sort=False)
        pairs = accuracy[~accuracy.index.get_level_values("task").str.endswith(_BY_SITE)]
        accuracy = pd.concat(
            [accuracy, pd.concat({"mean of the pairs": pairs.groupby("seed").mean()}, names=["task"])]
        )
        summary = accuracy.groupby("task", sort=False).agg(lambda values: with_spread(values, 1))
        report.heading("Accuracy, %")
        report.text(f"{spread_note(args.seeds)}. By site, {args.rows:,} random rows train.")
        summary = summary.rename_axis(index=None, columns=None).replace("nan ± nan", "")
        report.table(ranked(summary, summary.columns, higher_is_better=True))


if __name__ == "__main__":
    parser = common.base_parser("text", __doc__)
    table_cases.add_arguments(parser)
    parser.add_argument("--rows", type=options.count, default=1000, help="that train by site (default: 1000)")
    parser.add_argument(
        "--text-encoders", nargs="*", default=["minilm"], metavar="NAME", help="default: minilm"
    )
    raise SystemExit(running.run(command, parser.parse_args()))
