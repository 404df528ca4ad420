"""The command's arguments. The work is imported only once they parse, so `--help` is instant."""

import argparse
from collections.abc import Sequence
from typing import TypeAlias

from hgnn_jax.cli import options
from hgnn_jax.cli.exits import DRIFTED, ExitStatus
from hgnn_jax.cli.running import run
from hgnn_jax.core.lazy import quick_imports
from hgnn_jax.core.version import __version__
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_ABOUT = "HGNN multi-task learning and RADA domain adaptation in JAX and Flax."
_DATA = """Data are a table (CSV, TSV, Excel, Parquet, JSON or ARFF; text may be compressed),
a .npz, .mat or svmlight file, a folder of shards or with one file for each domain, a folder of images
(domain/class/image, class/image, or flat if unlabelled), a list of `path label` lines, tfds:NAME, or a
built-in name (digits, office31, office_caltech, ...). Add /NAME to pick one domain or sheet, as in
digits/mnist or book.xlsx/north."""
_OUT = "a new folder for the model and the report; the same command again continues an interrupted run"


def _command(commands: Commands, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    epilog = f"{_DATA if name != 'export' else ''}\n\nexample:\n  hgnn-jax {name} {example}"
    formatter = argparse.RawDescriptionHelpFormatter
    return commands.add_parser(
        name, help=summary, description=summary, epilog=epilog, formatter_class=formatter
    )


def _add_inspect(commands: Commands) -> None:
    summary = "show how data are read: each column's role, kind, gaps and treatment; the tasks; the labels"
    parser = _command(commands, "inspect", summary, "wards.csv --label outcome --task ward")
    parser.add_argument("data", metavar="DATA")
    options.add_kind(parser)
    options.add_settings(parser, EncoderSettings, "sentinels")
    options.add_several_labels_and_weight(options.add_reading(parser))


def _add_multitask(commands: Commands) -> None:
    summary = "train one model on several labelled tasks, and compare it with simple baselines"
    parser = _command(commands, "multitask", summary, "wards.csv --label outcome --task ward --out run")
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", metavar="DIR", required=True, help=_OUT)
    options.add_labels(parser)
    parser.add_argument(
        "--seeds", type=options.count, default=3, help="held-out splits to compare on (default: 3)"
    )
    parser.add_argument(
        "--train-fraction", type=float, default=0.7, metavar="F", help="of each split (default: 0.7)"
    )
    parser.add_argument(
        "--holdout",
        metavar="WHAT",
        help="what to score on: rows, at random; tasks, for a new site; subjects, for new people; "
        "or time:COLUMN, for later rows (default: auto, which follows --subject and --time)",
    )
    options.add_several_labels_and_weight(options.add_reading(parser))
    options.add_text(parser)
    options.add_images(parser)
    group = options.add_training(parser, MultiTaskSettings)
    names: tuple[str, ...] = "sharing", "augment", "form", "recipe", "class_weight", "metric", "unknown_task"
    options.add_settings(group, MultiTaskSettings, *names, seed=MultiTaskSettings.seed)
    names = (
        "l2",
        "dropout",
        "optimizer",
        "hidden",
        "graph_layers",
        "pooling",
        "task_size",
        "class_size",
        "borrowed_rows",
    )
    options.add_settings(parser.add_argument_group("details"), MultiTaskSettings, *names)
    options.add_running(parser)


def _add_adapt(commands: Commands) -> None:
    summary = "train a model for a target with few labels or none, from one or more labelled sources"
    parser = _command(commands, "adapt", summary, "lab.csv field.csv --label species --out run")
    parser.add_argument("source", metavar="SOURCE", nargs="+")
    parser.add_argument(
        "target", metavar="TARGET", help="any labels it has only score, unless you hand them over"
    )
    parser.add_argument("--out", metavar="DIR", required=True, help=_OUT)
    options.add_labels(parser)
    parser.add_argument(
        "--use-target-labels",
        action="store_true",
        help="also learn from the target's labels, which may have gaps; the score is then cross-validated",
    )
    parser.add_argument(
        "--suggest",
        type=options.count,
        metavar="N",
        help="write the N rows most worth a label to to_label.csv",
    )
    parser.add_argument(
        "--target-labels",
        dest="sheets",
        action="append",
        metavar="FILE",
        help="learn from a to_label.csv that you have filled in; repeat it for each round",
    )
    options.add_settings(parser, AdaptationSettings, "unknown")
    options.add_reading(parser)
    options.add_text(parser)
    options.add_images(parser)
    group = options.add_training(parser, AdaptationSettings)
    options.add_settings(group, AdaptationSettings, method=AdaptationSettings.method)
    names: tuple[str, ...] = "sources", "direction", "discriminator_width"
    options.add_settings(group, AdaptationSettings, *names, seed=AdaptationSettings.seed)
    names = (
        "adversarial_weight",
        "reversal",
        "relationship_weight",
        "alignment_weight",
        "shrinkage",
        "bottleneck",
    )
    options.add_settings(parser.add_argument_group("details"), AdaptationSettings, *names)
    options.add_running(parser)


def _add_model_commands(commands: Commands) -> None:
    predict = _command(commands, "predict", "predict with a saved model", "run new.csv --out predictions.csv")
    summary = f"test whether new rows are like those of training; if not, the exit status is {DRIFTED.status}"
    drift = _command(commands, "drift", summary, "run new.csv")
    export = _command(
        commands, "export", "write a saved model as a jax.export artefact", "run --out model.jax"
    )
    for parser in (predict, drift, export):
        parser.add_argument("model", metavar="DIR", help="the folder that multitask or adapt wrote")
        parser.add_argument(
            "--weights", metavar="DIR", help="where the backbone's or text encoder's weights are now"
        )
        options.add_settings(parser, MultiTaskSettings, "unknown_task")
    for parser in (predict, export):
        parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")
    export.add_argument(
        "--out", metavar="FILE", required=True, help="FILE.json beside it describes the inputs"
    )
    for parser in (predict, drift):
        parser.add_argument("data", metavar="INPUT")
        parser.add_argument(
            "--task", metavar="NAME", help="the task of all rows, or the column that names each row's"
        )
        options.add_reading(parser, columns=False)
    predict.add_argument("--out", metavar="FILE", help="a CSV file to write (default: standard output)")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument(
        "--keep", metavar="A,B", type=options.names, action="extend", help="columns to copy to the output"
    )
    predict.add_argument(
        "--interval",
        metavar="COVERAGE",
        type=options.share,
        help="add bounds, or a set of classes, that hold the label in this share of the rows, such as 0.9",
    )
    predict.add_argument(
        "--explain",
        metavar="COUNT",
        type=options.count,
        default=0,
        help="add so many of each row's largest contributions",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hgnn-jax", description=_ABOUT)
    parser.add_argument("--version", action="version", version=f"hgnn-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_inspect(commands)
    _add_multitask(commands)
    _add_adapt(commands)
    _add_model_commands(commands)
    features = _command(commands, "features", "turn images into feature files", "photos --out features")
    features.add_argument("data", metavar="IMAGES")
    features.add_argument(
        "--out", metavar="DIR", required=True, help="a new folder for DOMAIN.npz with x, y and path"
    )
    options.add_images(features, finetune=False)
    options.add_running(features, trains=False)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)

    def command(args: argparse.Namespace) -> ExitStatus | None:
        with quick_imports():
            from hgnn_jax.cli import dispatch

        return getattr(dispatch, args.command)(args)

    return run(command, args)
