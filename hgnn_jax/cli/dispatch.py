"""Turns a command's parsed arguments into one call of its function in `commands`."""

import argparse
import functools

from hgnn_jax.cli import options
from hgnn_jax.cli.exits import DRIFTED, ExitStatus
from hgnn_jax.cli.running import say
from hgnn_jax.commands.adapt import Labelling, train_adapter
from hgnn_jax.commands.arguments import OutputFile, Request, SavedModel
from hgnn_jax.commands.drift import check_drift
from hgnn_jax.commands.export import export_model
from hgnn_jax.commands.features import write_features
from hgnn_jax.commands.inspect import inspect_data
from hgnn_jax.commands.multitask import train_multitask
from hgnn_jax.commands.predict import Wanted, predict_file
from hgnn_jax.encoders.settings import ImageSettings
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings


def _request(args: argparse.Namespace, settings: type) -> Request:
    given = options.estimator_settings(args, settings)
    return Request(args.out, options.reading_options(args), given, options.run_settings(args), say)


def _say_where(out: str) -> None:
    say(f"\nThe model, results.csv and report.html are in {out}")


def multitask(args: argparse.Namespace) -> None:
    request = _request(args, MultiTaskSettings)
    train_multitask(request, args.data, args.kind, args.seeds, args.train_fraction, args.holdout)
    _say_where(args.out)


def adapt(args: argparse.Namespace) -> None:
    request = _request(args, AdaptationSettings)
    labels = Labelling(args.use_target_labels, args.sheets or (), args.suggest or 0)
    train_adapter(request, args.source, args.target, args.kind, labels)
    _say_where(args.out)


def inspect(args: argparse.Namespace) -> None:
    inspect_data(args.data, options.reading_options(args), args.kind, args.sentinels != "none", say)


def _saved(args: argparse.Namespace) -> SavedModel:
    return SavedModel(args.model, args.weights, args.unknown_task)


def predict(args: argparse.Namespace) -> None:
    out = OutputFile(args.out, args.overwrite) if args.out else None
    reading, wanted = options.reading_options(args), Wanted(args.probabilities, args.interval, args.explain)
    predict_file(_saved(args), args.data, reading, wanted, out, functools.partial(say, encoding="utf-8"))


def drift(args: argparse.Namespace) -> ExitStatus | None:
    return DRIFTED if check_drift(_saved(args), args.data, options.reading_options(args), say) else None


def export(args: argparse.Namespace) -> None:
    say(export_model(_saved(args), OutputFile(args.out, args.overwrite)))


def features(args: argparse.Namespace) -> None:
    write_features(_request(args, ImageSettings), args.data)
