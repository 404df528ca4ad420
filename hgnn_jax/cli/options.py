"""Options that the command and the experiments share. Importing this is quick: no JAX, no pandas."""

import argparse
import codecs
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, get_args

from hgnn_jax.core.choices import DateOrder, Kind
from hgnn_jax.core.defaults import CHECKPOINT_SECONDS
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.settings import declared
from hgnn_jax.encoders.settings import DEFAULT_BACKBONE, EncoderSettings

if TYPE_CHECKING:
    from hgnn_jax.data.options import Options

Group: TypeAlias = argparse._ActionsContainer  # a parser, or a group of its arguments

# Options that do not change a result, or that name data, which is identified by its contents.
_INCIDENTAL = (
    "out",
    "distributed",
    "checkpoint_seconds",
    "quiet",
    "tensorboard",
    "command",
    "data",
    "source",
    "target",
    "sheets",
    "suggest",
)


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.9")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def marks(text: str) -> list[str]:
    return names(text) or [""]


def delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, nor tab or space")
    return character


def encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding that Python knows") from None


def class_weights(text: str) -> object:
    if text == "balanced":
        return text
    try:
        return {name.strip(): float(weight) for name, weight in (pair.rsplit("=", 1) for pair in names(text))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither balanced nor as in yes=5,no=1") from None


def column_type(text: str) -> dict[str, str]:
    name, _equals, type_name = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=TYPE, as in ward=category")
    return {name.strip(): type_name.strip()}


def class_description(text: str) -> object:
    if text.lower() in ("auto", "none"):
        return text.lower()
    name, _equals, description = text.partition("=")
    if not (name.strip() and description.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not auto, none or CLASS=TEXT, as in c3='a red mug'")
    return {name.strip(): description.strip()}


class _Merged(argparse.Action):
    """Gathers the NAME=VALUE pairs of a repeated flag into one dict."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: object
    ) -> None:  # type: ignore[override]
        earlier = getattr(args, self.dest)
        if isinstance(earlier, dict) and isinstance(value, dict):
            value = earlier | value
        elif earlier not in (None, value):
            raise argparse.ArgumentError(self, "it can be repeated only with NAME=VALUE each time")
        setattr(args, self.dest, value)


class _Joined(argparse.Action):
    """Reads `--flag A --flag B` as the text `A,B`. It is split later, since one name may hold a comma."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, text: object, *_: object
    ) -> None:  # type: ignore[override]
        earlier = getattr(args, self.dest)
        setattr(args, self.dest, text if earlier in (None, text) else f"{earlier},{text}")


def add_reading(parser: argparse.ArgumentParser, columns: bool = True) -> Group:
    group = parser.add_argument_group("tables")
    if columns:
        group.add_argument("--label", metavar="COLUMN", help="the labels: a name or a zero-based position")
        group.add_argument(
            "--task",
            "--domain",
            metavar="COLUMN",
            action=_Joined,
            help="the column that names each row's task or domain; or several, as A,B",
        )
        group.add_argument(
            "--ignore", metavar="A,B", type=names, action="extend", help="columns to leave out"
        )
        group.add_argument(
            "--column-type",
            dest="column_types",
            metavar="NAME=TYPE",
            type=column_type,
            action=_Merged,
            help=declared(EncoderSettings)["column_types"].help + "; repeat it for each column",
        )
        add_settings(group, EncoderSettings, "time", "subject")
    group.add_argument(
        "--missing",
        metavar="A,B",
        type=marks,
        action="extend",
        help=declared(EncoderSettings)["missing"].help,
    )
    group.add_argument(
        "--header", choices=("yes", "no"), help="whether the first row is a header (default: detect)"
    )
    group.add_argument("--decimal", choices=("point", "comma"), help="the decimal mark (default: detect)")
    group.add_argument(
        "--delimiter", type=delimiter, metavar="C", help="between cells, such as ; or tab (default: detect)"
    )
    group.add_argument(
        "--encoding",
        type=encoding,
        metavar="NAME",
        help="of text that is not Unicode or Western, such as cp1251",
    )
    group.add_argument(
        "--sheet",
        metavar="NAME",
        help="of a workbook: a name or a zero-based position (default: the first visible)",
    )
    group.add_argument(
        "--date-order", choices=get_args(DateOrder), help="of dates such as 01/02/2024 (default: detect)"
    )
    return group


def add_several_labels_and_weight(group: Group) -> None:
    group.add_argument(
        "--labels",
        metavar="A,B",
        type=names,
        action="extend",
        help="several label columns, each a task; they may have gaps",
    )
    group.add_argument("--weight", metavar="COLUMN", help="the column that says how much each row counts")


def add_settings(group: Group, record: type, *names: str, **defaults: object) -> None:
    """A flag for each of these settings of `record`. One that is not given is None, or as in `defaults`."""
    for about in (declared(record)[name] for name in (*names, *defaults)):
        flag, default = "--" + about.name.replace("_", "-"), defaults.get(about.name)
        if about.type is bool:
            group.add_argument(flag, action="store_true", default=default, help=about.help)
            continue
        shown = defaults.get(about.name, about.default)
        parsers: dict[object, Callable[[str], object]] = {int: count if about.least else int, float: float}
        of_pairs = {"class_weight": class_weights, "class_names": class_description}.get(about.name)
        group.add_argument(
            flag,
            type=of_pairs or parsers.get(about.type, str),
            action=_Merged if of_pairs else "store",
            choices=list(about.choices) or None,
            default=default,
            metavar=about.metavar,
            help=about.help + ("" if shown is None else f" (default: {shown})"),
        )


def add_kind(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", choices=get_args(Kind), help="default: inferred from the labels")


def add_labels(parser: argparse.ArgumentParser) -> None:
    add_kind(parser)
    add_settings(parser, EncoderSettings, "sentinels", "label_scale")


def add_text(parser: argparse.ArgumentParser) -> None:
    add_settings(parser.add_argument_group("text"), EncoderSettings, "text_encoder")


def add_images(
    parser: argparse.ArgumentParser, finetune: bool = True, backbone: str = DEFAULT_BACKBONE
) -> None:
    group = parser.add_argument_group("images", f"The backbone is {backbone} unless you name another.")
    add_settings(group, EncoderSettings, "backbone", "weights", "image_size", "preprocessing")
    if finetune:
        add_settings(group, EncoderSettings, "finetune", "finetune_steps", "batch_norm")


def add_training(parser: argparse.ArgumentParser, record: type) -> Group:
    """Adds the training flags of the settings class `record`, and returns their group."""
    group = parser.add_argument_group("training")
    add_settings(group, record, "steps", "batch_size", "learning_rate", "calibration", "class_names")
    add_settings(group, EncoderSettings, "scaling")
    return group


def add_running(parser: argparse.ArgumentParser, trains: bool = True) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--quiet", action="store_true", help="print no notes, only results and errors")
    if trains:
        group.add_argument(
            "--tensorboard",
            nargs="?",
            const="",
            metavar="DIR",
            help="write the losses for TensorBoard (default: to tensorboard in the output folder)",
        )
    group.add_argument(
        "--checkpoint-seconds",
        type=float,
        default=CHECKPOINT_SECONDS,
        metavar="S",
        help="time between checkpoints (default: %(default)g)",
    )
    group.add_argument(
        "--distributed",
        nargs="?",
        const="auto",
        metavar="HOST:PORT,COUNT,INDEX",
        help="join a run on several hosts; under Slurm the flag alone is enough, and a TPU slice needs none",
    )


def estimator_settings(args: argparse.Namespace, record: type) -> dict[str, object]:
    """The settings that were given, of the inputs and of `record`."""
    known = declared(EncoderSettings) | declared(record)
    given = {name: value for name, value in vars(args).items() if name in known and value is not None}
    given |= {"class_names": None} if given.get("class_names") == "none" else {}
    return given | {role: _column_for(args, role) for role in ("time", "subject") if role in given}


def _column_for(args: argparse.Namespace, role: str) -> str | None:
    given = vars(args).get(role) or "auto"
    return None if given.lower() == "none" else given


def run_settings(args: argparse.Namespace) -> dict[str, object]:
    """What must be equal for a rerun to continue an earlier one."""
    return {name: value for name, value in vars(args).items() if name not in _INCIDENTAL}


def reading_options(args: argparse.Namespace) -> "Options":
    from hgnn_jax.data.options import Options

    given = vars(args)
    label, labels = given.get("label"), tuple(given.get("labels") or ())
    if label is not None and labels:
        raise InputError("give either --label or --labels, not both")
    return Options(
        label=labels[0] if len(labels) == 1 else label,
        labels=labels if len(labels) > 1 else (),
        weight=given.get("weight"),
        task=given.get("task"),
        time=_column_for(args, "time"),
        subject=_column_for(args, "subject"),
        ignore=tuple(given.get("ignore") or ()),
        keep=tuple(given.get("keep") or ()),
        header={"yes": True, "no": False}.get(given.get("header", "")),
        decimal={"point": ".", "comma": ","}.get(given.get("decimal", "")),
        encoding=given.get("encoding"),
        delimiter=given.get("delimiter"),
        sheet=given.get("sheet"),
        column_types=given.get("column_types"),
        missing=tuple(given.get("missing") or ()),
        kind=given.get("kind"),
        date_order=given.get("date_order"),
    )
