"""Each command's parsed arguments into one call of its workflow."""

import argparse

from hgnn_jax.cli import options
from hgnn_jax.cli.running import say
from hgnn_jax.encoders.settings import ImageSettings
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.workflows import adapt_command, fitting, multitask_command, overview, serving


def _request(args: argparse.Namespace, settings: type) -> fitting.Request:
    given = options.estimator_settings(args, settings)
    return fitting.Request(args.out, options.reading_options(args), given, options.run_settings(args), say)


def _say_where(out: str) -> None:
    say(f"\nThe model, results.csv and report.html are in {out}")


def multitask(args: argparse.Namespace) -> None:
    request = _request(args, MultiTaskSettings)
    multitask_command.train_multitask(
        request, args.data, args.kind, args.seeds, args.train_fraction, args.holdout
    )
    _say_where(args.out)


def adapt(args: argparse.Namespace) -> None:
    request = _request(args, AdaptationSettings)
    adapt_command.train_adapter(request, args.source, args.target, args.kind, args.use_target_labels)
    _say_where(args.out)


def inspect(args: argparse.Namespace) -> None:
    overview.inspect(args.data, options.reading_options(args), args.kind, say)


def _saved(args: argparse.Namespace) -> serving.SavedModel:
    return serving.SavedModel(args.model, args.weights, args.unknown_task)


def predict(args: argparse.Namespace) -> None:
    out = serving.OutputFile(args.out, args.overwrite) if args.out else None
    reading = options.reading_options(args)
    say(serving.predict(_saved(args), args.data, reading, args.probabilities, out), "utf-8")


def export(args: argparse.Namespace) -> None:
    say(serving.export(_saved(args), serving.OutputFile(args.out, args.overwrite)))


def features(args: argparse.Namespace) -> None:
    given = options.estimator_settings(args, ImageSettings)
    serving.features(args.data, given, args.out, options.run_settings(args), say)
