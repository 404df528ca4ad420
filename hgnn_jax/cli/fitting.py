"""`hgnn-jax multitask` and `hgnn-jax adapt`."""

import argparse

from hgnn_jax.cli import options
from hgnn_jax.cli.running import say
from hgnn_jax.data.errors import InputError, listing
from hgnn_jax.data.reading import like, read, read_together
from hgnn_jax.data.record import log
from hgnn_jax.evaluation import workflows
from hgnn_jax.evaluation.inputs import with_kind
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.study import open_study


def _say_where(out: str) -> None:
    say(f"\nThe model, results.csv and report.html are in {out}")


def multitask(args: argparse.Namespace) -> None:
    data = with_kind(read(args.data, options.reading_options(args)), args.kind)
    if len(data.names) == 1:
        log.warning("%s holds a single task; if a column names the tasks, give it with --task", data.origin)
    report = Report(f"Multi-task {data.kind}: {data.origin}", say)
    with open_study(
        args.out, options.run_settings(args) | {"command": "multitask", "data": data.fingerprint()}
    ) as study:
        settings = options.estimator_settings(args)
        workflows.train_multitask(study, report, data, settings, args.seed, args.seeds, args.train_fraction)
    _say_where(args.out)


def adapt(args: argparse.Namespace) -> None:
    given = options.reading_options(args)
    source = read_together(args.source, given, ", ".join(args.source))
    if args.target in args.source and len(source.names) > 1:
        raise InputError(
            f"{args.target} is both source and target; pick from its domains ({listing(source.names)}) "
            f"as in {args.target}/{source.names[0]}"
        )
    target = read(args.target, like(source, given, labelled=False))
    if extra := sorted(set(getattr(target.x, "columns", ())) - set(getattr(source.x, "columns", ()))):
        log.warning("%s: columns %s have no match by name in the source", target.origin, listing(extra))
    data = {"command": "adapt", "source data": source.fingerprint(), "target data": target.fingerprint()}
    report = Report(f"Adaptation: {source.origin} to {target.origin}", say)
    with open_study(args.out, options.run_settings(args) | data) as study:
        settings = options.estimator_settings(args) | {"seed": args.seed}
        workflows.train_adapter(study, report, source, target, args.method, settings)
    _say_where(args.out)
