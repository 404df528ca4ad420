"""The arguments and the two comparisons that the experiments are made of."""

import argparse
import contextlib
import dataclasses
import functools
import hashlib
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import flax.linen as nn
import numpy as np
import pandas as pd

from experiments.studies import adaptation, multitask
from experiments.studies.typesetting import ExperimentReport
from hgnn_jax.cli import options, running
from hgnn_jax.core.choices import BackboneName, Form, Sharing
from hgnn_jax.core.defaults import IMAGE_SIZE
from hgnn_jax.core.errors import InputError, check_choice
from hgnn_jax.data import benchmarks, reading
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.images import decode, workers
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.report.page import Report
from hgnn_jax.runs.inputs import Given, with_kind
from hgnn_jax.runs.study import Study, open_study

ADAPTATION_ROWS = ("source_only", "dann", "multiclass", "rada", "rada_y_to_d", "auto")
PAPERS_BACKBONE: BackboneName = "resnet50"  # RADA's architecture


class Run(NamedTuple):
    args: argparse.Namespace
    data: Dataset
    study: Study
    report: Report
    tables: list[pd.DataFrame]  # what is added here goes to results.csv
    backbone: BackboneName = PAPERS_BACKBONE  # unless the arguments name another
    encoder: Encoder | nn.Module | None = None  # the researcher's own

    @property
    def for_multitask(self) -> Given:
        return self._settings(MultiTaskSettings)

    @property
    def for_adaptation(self) -> Given:
        return self._settings(AdaptationSettings)

    def _settings(self, record: type) -> Given:
        given = options.estimator_settings(self.args, record)
        if self.encoder is not None:
            return given | {"encoder": self.encoder}
        return {"backbone": self.backbone, **given} if self.data.is_images else given


def base_parser(name: str, description: str | None, seeds: int = 5) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    parser.set_defaults(experiment=name)
    parser.add_argument("--seeds", type=options.count, default=seeds, help=f"default: {seeds}")
    parser.add_argument("--out", metavar="DIR", help="default: a folder in results/ named after the settings")
    options.add_running(parser)
    return parser


def parser(
    name: str, description: str | None, any_data: str | None = None, backbone: BackboneName = PAPERS_BACKBONE
) -> argparse.ArgumentParser:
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
    parser.set_defaults(usual_backbone=backbone)
    parser.add_argument(
        "--encoder",
        dest="own_encoder",
        metavar="MODULE:NAME",
        help="your own Encoder or linen module, or its class; the module is imported",
    )
    options.add_images(parser, backbone=backbone)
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


def _own_encoder(name: str) -> Encoder | nn.Module:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--encoder {name}: {error}") from error
    found = found() if isinstance(found, type) and issubclass(found, Encoder | nn.Module) else found
    if not isinstance(found, Encoder | nn.Module):
        raise InputError(f"--encoder {name} is no hgnn_jax.encoders.Encoder and no linen module")
    return found


def _as_pixels(data: Dataset, size: int) -> Dataset:
    return dataclasses.replace(
        data, x=np.stack(list(workers().map(functools.partial(decode, size=size), data.x)))
    )


@contextlib.contextmanager
def output(args: argparse.Namespace, data: str) -> Iterator[tuple[Study, Report, list[pd.DataFrame]]]:
    """The output folder. `data` identifies the input, so that a rerun on other data is refused."""
    settings = options.run_settings(args) | {"data": data}
    settings.pop("usual_backbone", None)
    tag = hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()[:6]
    out = args.out or os.path.join("results", f"{args.experiment}-{tag}")
    report, tables = ExperimentReport(f"experiments.{args.experiment}", running.say), list[pd.DataFrame]()
    with open_study(out, settings) as study:
        yield study, report, tables
        study.finish(pd.concat(tables, ignore_index=True), report.html)
        study.write("table.tex", report.latex())
        study.write("table.md", report.markdown())
    running.say(f"\nresults.csv, table.tex, table.md and report.html are in {out}")


def main(parser: argparse.ArgumentParser, experiment: Callable[[Run], None]) -> int:
    def command(args: argparse.Namespace) -> None:
        encoder, data = _own_encoder(args.own_encoder) if args.own_encoder else None, _load(args)
        if isinstance(encoder, nn.Module) and data.is_images:
            data, args.image_size = _as_pixels(data, args.image_size or IMAGE_SIZE), None
        with output(args, data.fingerprint()) as parts:
            experiment(Run(args, data, *parts, args.usual_backbone, encoder))

    return running.run(command, parser.parse_args())


def _chosen(what: str, available: Mapping[str, Given], wanted: Sequence[str]) -> dict[str, Given]:
    for name in wanted:
        check_choice(what, name, list(available))
    return {name: available[name] for name in wanted}


def compare_models(
    run: Run,
    models: Mapping[str, Given],
    baselines: bool = True,
    defaults: Given | None = None,
    with_confidence: bool = False,
) -> pd.DataFrame:
    settings = {**(defaults or {}), **run.for_multitask}
    fraction = run.args.train_fraction
    results = multitask.compare(
        run.study, run.data, models, settings, run.args.seeds, fraction, baselines, with_confidence
    )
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
