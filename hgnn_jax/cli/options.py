"""Options that the command and the experiments share. Importing this is quick: no JAX, no pandas."""

import argparse
from typing import Any

BACKBONES = ("resnet18", "resnet50", "resnet50-tv", "vgg19", "dinov2-small", "dinov2-base")
SHARINGS = ("auto", "dmtl", "dmtrl", "tnrmtl", "offset")
AUGMENTS = ("auto", "hgnn", "task", "class", "none", "prototype", "ridge")
FORMS = ("tucker", "tt", "laf")
METHODS = ("auto", "rada_pseudo", "centred", "rada", "multiclass", "mada", "dann", "source_only")
# Options that go to an estimator under their own name, when given.
_SETTINGS = (
    *("steps", "batch_size", "learning_rate", "scaling", "backbone", "weights", "finetune", "image_size"),
    *("sharing", "augment", "form", "recipe", "direction", "sources", "discriminator_width", "batch_norm"),
)
# Options that do not change a result, or that name data, which is identified by its contents.
_INCIDENTAL = ("out", "distributed", "checkpoint_seconds", "quiet", "command", "data", "source", "target")


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_reading(parser: argparse.ArgumentParser, columns: bool = True) -> None:
    group = parser.add_argument_group("tables")
    if columns:
        group.add_argument("--label", metavar="COLUMN", help="the labels: a name or a zero-based position")
        group.add_argument(
            "--task", "--domain", metavar="COLUMN", help="the column that names each row's task or domain"
        )
        group.add_argument(
            "--ignore", metavar="A,B", type=names, action="extend", help="columns to leave out"
        )
    group.add_argument(
        "--header", choices=("yes", "no"), help="whether the first row is a header (default: detect)"
    )
    group.add_argument("--decimal", choices=("point", "comma"), help="the decimal mark (default: detect)")


def add_images(parser: argparse.ArgumentParser, finetune: bool = True) -> None:
    group = parser.add_argument_group("images")
    group.add_argument("--backbone", choices=BACKBONES, help="the pretrained network (default: resnet50)")
    group.add_argument(
        "--weights", metavar="DIR", help="a folder with its model.safetensors (default: the model hub)"
    )
    group.add_argument(
        "--image-size", type=count, metavar="PIXELS", help="the side of the crop (default: 224)"
    )
    if finetune:
        group.add_argument(
            "--finetune", action="store_true", default=None, help="train the backbone too (slow on a CPU)"
        )
        group.add_argument(
            "--batch-norm",
            choices=("frozen", "batch"),
            help="fine-tune with the pretrained statistics (default), or with each batch's",
        )


def add_training(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("training")
    group.add_argument("--steps", type=count, help="training steps (default: fitted to the data)")
    group.add_argument("--batch-size", type=count, metavar="ROWS", help="rows per task, or from each side")
    group.add_argument("--learning-rate", type=float, metavar="RATE")
    group.add_argument(
        "--scaling",
        choices=("auto", "rows", "columns", "none"),
        help="rows suits deep features and counts, columns suits mixed units (default: auto)",
    )
    return group


def add_running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--quiet", action="store_true", help="print no notes, only results and errors")
    group.add_argument(
        "--checkpoint-seconds",
        type=float,
        default=30.0,
        metavar="S",
        help="time between checkpoints (default: 30)",
    )
    group.add_argument(
        "--distributed",
        nargs="?",
        const="auto",
        metavar="HOST:PORT,COUNT,INDEX",
        help="join a run on several hosts; on Cloud TPU the flag alone is enough",
    )


def estimator_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _SETTINGS if getattr(args, name, None) is not None}


def run_settings(args: argparse.Namespace) -> dict[str, Any]:
    """What must be equal for a rerun to continue an earlier one."""
    return {name: value for name, value in vars(args).items() if name not in _INCIDENTAL}


def reading_options(args: argparse.Namespace) -> Any:
    from hgnn_jax.data.record import Options

    given = vars(args)
    return Options(
        label=given.get("label"),
        task=given.get("task"),
        ignore=tuple(given.get("ignore") or ()),
        header={"yes": True, "no": False}.get(given.get("header", "")),
        decimal={"point": ".", "comma": ","}.get(given.get("decimal", "")),
    )
