"""The arguments and the two comparisons that the experiments are made of."""

import argparse
import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import pandas as pd

from experiments.studies import adaptation, multitask
from hgnn_jax.cli import options, running
from hgnn_jax.core.choices import Form, Sharing
from hgnn_jax.core.errors import check_choice
from hgnn_jax.data import benchmarks, reading
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.report.page import Report
from hgnn_jax.runs.inputs import Given, with_kind
from hgnn_jax.runs.study import Study, open_study

ADAPTATION_ROWS = ("source_only", "dann", "multiclass", "rada", "rada_y_to_d", "auto")


class Run(NamedTuple):
    args: argparse.Namespace
    data: Dataset
    study: Study
    report: Report
    tables: list[pd.DataFrame]  # what is added here goes to results.csv

    @property
    def for_multitask(self) -> Given:
        return options.estimator_settings(self.args, MultiTaskSettings)

    @property
    def for_adaptation(self) -> Given:
        return options.estimator_settings(self.args, AdaptationSettings)


def base_parser(name: str, description: str | None, seeds: int = 5) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    parser.set_defaults(experiment=name)
    parser.add_argument("--seeds", type=options.count, default=seeds, help=f"default: {seeds}")
    parser.add_argument("--out", metavar="DIR", help="default: a folder in results/ named after the settings")
    options.add_running(parser)
    return parser


def parser(name: str, description: str | None, any_data: str | None = None) -> argparse.ArgumentParser:
    """For the benchmark `name`; or for any data set, `any_data` being the default one."""
    parser = base_parser(name, description)
    if any_data:
        parser.add_argument(
            "--data", default=any_data, help=f"a path or a built-in name (default: {any_data})"
        )
        options.add_kind(parser)
        options.add_reading(parser)
    else:
        parser.add_argument("--data", metavar="PATH", help="your copy, or a folder of its feature files")
        parser.add_argument(
            "--unverified", action="store_true", help="accept a copy that differs from the published"
        )
    options.add_images(parser)
    options.add_training(parser, MultiTaskSettings)  # the adapter has these settings too
    return parser


def add_multitask(parser: argparse.ArgumentParser, one_model: Sharing | None = None) -> None:
    """For a table of all the models; or for a study of one, whose default sharing is `one_model`."""
    group = parser.add_argument_group("multi-task")
    group.add_argument("--train-fraction", type=float, default=0.7, metavar="F", help="default: 0.7")
    options.add_settings(group, MultiTaskSettings, "recipe")
    if one_model:
        group.add_argument(
            "--sharing", choices=get_args(Sharing), default=one_model, help="default: %(default)s"
        )
        options.add_settings(group, MultiTaskSettings, "form")
    else:
        form = MultiTaskSettings.form
        group.add_argument(
            "--forms", nargs="+", choices=get_args(Form), default=[form], help=f"default: {form}"
        )
        group.add_argument(
            "--models", nargs="+", metavar="ROW", help="only these rows of the table, such as DMTL"
        )


def add_adaptation(parser: argparse.ArgumentParser, methods: Sequence[str] = ADAPTATION_ROWS) -> None:
    group = parser.add_argument_group("adaptation")
    choices = f"from {', '.join(adaptation.table_rows())} (default: {' '.join(methods)})"
    group.add_argument("--methods", nargs="+", default=list(methods), metavar="NAME", help=choices)
    group.add_argument("--pairs", nargs="+", metavar="SOURCE:TARGET", help="default: every ordered pair")
    options.add_settings(group, AdaptationSettings, "discriminator_width")


def _load(args: argparse.Namespace) -> Dataset:
    if "unverified" in args:
        return with_kind(benchmarks.load(args.experiment, args.data, verify=not args.unverified))
    return with_kind(reading.read(args.data, options.reading_options(args)), args.kind)


@contextlib.contextmanager
def output(args: argparse.Namespace, data: str) -> Iterator[tuple[Study, Report, list[pd.DataFrame]]]:
    """The output folder. `data` identifies the input, so that a rerun on other data is refused."""
    settings = options.run_settings(args) | {"data": data}
    tag = hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()[:6]
    out = args.out or os.path.join("results", f"{args.experiment}-{tag}")
    report, tables = Report(f"experiments.{args.experiment}", running.say), list[pd.DataFrame]()
    with open_study(out, settings) as study:
        yield study, report, tables
        study.finish(pd.concat(tables, ignore_index=True), report.html)
    running.say(f"\nresults.csv and report.html are in {out}")


def main(parser: argparse.ArgumentParser, experiment: Callable[[Run], None]) -> int:
    def command(args: argparse.Namespace) -> None:
        data = _load(args)
        with output(args, data.fingerprint()) as parts:
            experiment(Run(args, data, *parts))

    return running.run(command, parser.parse_args())


def _chosen(what: str, available: Mapping[str, Given], wanted: Sequence[str]) -> dict[str, Given]:
    for name in wanted:
        check_choice(what, name, list(available))
    return {name: available[name] for name in wanted}


def compare_models(
    run: Run, models: Mapping[str, Given], baselines: bool = True, defaults: Given | None = None
) -> pd.DataFrame:
    settings = {**(defaults or {}), **run.for_multitask}
    fraction = run.args.train_fraction
    results = multitask.compare(run.study, run.data, models, settings, run.args.seeds, fraction, baselines)
    run.tables.append(multitask.describe(run.report, run.data, results, fraction))
    return run.tables[-1]


def multitask_table(run: Run, defaults: Given | None = None) -> None:
    """HGNN's main comparison: three models without and with it; and our own default."""
    models = multitask.paper_models(run.args.forms)
    if run.args.recipe != "paper":
        models["auto"] = {}
    compare_models(run, _chosen("--models", models, run.args.models or list(models)), defaults=defaults)


def adaptation_table(
    run: Run,
    domains: str = "",
    rows: adaptation.RowFilter = adaptation.ALL_ROWS,
    defaults: Given | None = None,
) -> None:
    """RADA's main comparison. `domains` limits it to those with these one-letter names."""
    wanted = run.args.pairs or [f"{s}:{t}" for s in domains for t in domains if s != t]
    pairs = adaptation.ordered_pairs(run.data, wanted, rows)
    methods = _chosen("--methods", adaptation.table_rows(), options.names(",".join(run.args.methods)))
    settings = {**(defaults or {}), **run.for_adaptation}
    results = adaptation.compare(run.study, run.data, pairs, methods, settings, run.args.seeds)
    run.tables.append(adaptation.describe(run.report, run.data, results))


def two_study_parser(
    name: str, description: str | None, study: str = "multitask", methods: Sequence[str] = ADAPTATION_ROWS
) -> argparse.ArgumentParser:
    both = parser(name, description)
    both.add_argument(
        "--study", choices=("multitask", "adaptation", "both"), default=study, help=f"default: {study}"
    )
    add_multitask(both)
    add_adaptation(both, methods)
    return both


def two_studies(run: Run, domains: str = "", defaults: Given | None = None) -> None:
    if run.args.study != "adaptation":
        multitask_table(run, defaults)
    if run.args.study != "multitask":
        adaptation_table(run, domains, defaults=defaults)
