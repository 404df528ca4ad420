"""`hgnn-jax predict`, `export` and `features`."""

import argparse
import re

from hgnn_jax.cli import options
from hgnn_jax.cli.running import say
from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import output_path, to_json, write_atomically
from hgnn_jax.data.matrices import features_file
from hgnn_jax.data.reading import read
from hgnn_jax.data.record import Options
from hgnn_jax.estimators import export as exporting
from hgnn_jax.estimators.loading import load
from hgnn_jax.evaluation.inputs import frozen_features
from hgnn_jax.evaluation.predictions import prediction_table, read_for
from hgnn_jax.evaluation.study import open_study
from hgnn_jax.evaluation.tables import to_csv


def _check_free(path: str, overwrite: bool) -> None:
    if output_path(path).is_dir():
        raise InputError(f"{path} is a folder; --out needs a file's name")
    if output_path(path).exists() and not overwrite:
        raise InputError(f"{path} already exists; name a new file, or add --overwrite")


def predict(args: argparse.Namespace) -> None:
    if args.out:
        _check_free(args.out, args.overwrite)
    model = load(args.model, weights=args.weights)
    data = read_for(model, args.data, options.reading_options(args))
    text = to_csv(prediction_table(model, data, args.probabilities))
    if args.out:
        write_atomically(output_path(args.out), text)
    say(f"{len(data):,} predictions are in {args.out}" if args.out else text.removesuffix("\n"))


def export(args: argparse.Namespace) -> None:
    for path in (args.out, f"{args.out}.json"):
        _check_free(path, args.overwrite)
    model = load(args.model, weights=args.weights)
    write_atomically(output_path(args.out), bytes(exporting.export(model).serialize()))
    write_atomically(output_path(f"{args.out}.json"), to_json(exporting.describe(model)))
    say(f"The artefact is {args.out}; {args.out}.json describes its inputs and outputs")


def features(args: argparse.Namespace) -> None:
    data = read(args.data, Options(labelled=False))
    if not data.is_images:
        raise InputError(f"{data.origin} holds no images")
    with open_study(
        args.out, options.run_settings(args) | {"command": "features", "data": data.fingerprint()}
    ) as study:
        data = frozen_features(data, options.estimator_settings(args))
        for name in data.names:
            part, file = data.only(name), re.sub(r"[/\\:]", "_", name) + ".npz"
            labels = {} if part.y is None or not all(part.y) else {"y": part.y}
            study.write(file, features_file(x=part.x, **labels, path=part.path))
            say(f"{study.folder / file}: {len(part):,} rows of {part.x.shape[1]:,} features")
