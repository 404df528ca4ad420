"""The parser of the command's flags."""

import pytest

from hgnn_jax.cli.main import build_parser
from tests.helpers import python


def test_help_imports_nothing_heavy():
    script = "import sys, hgnn_jax.cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    assert not {"jax", "numpy", "pandas", "sklearn"} & set(python("-c", script).split())


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--task region --domain shop", "task", "region,shop"),
        ("--labels a,b --labels c", "labels", ["a", "b", "c"]),
        ("--ignore a --ignore b,c", "ignore", ["a", "b", "c"]),
        ("--missing a --missing b", "missing", ["a", "b"]),
        ("--class-weight yes=5 --class-weight no=2", "class_weight", {"yes": 5, "no": 2}),
        ("--column-type a=text --column-type b=id", "column_types", {"a": "text", "b": "id"}),
    ],
)
def test_a_flag_that_takes_several_values_keeps_all_when_repeated(flags, name, value):
    args = build_parser().parse_args(["multitask", "d.csv", "--out", "run", *flags.split()])
    assert getattr(args, name) == value


def test_balanced_class_weights_do_not_mix_with_given_ones(capsys):
    flags = "--class-weight", "yes=5", "--class-weight", "balanced"
    with pytest.raises(SystemExit):
        build_parser().parse_args(["multitask", "d.csv", "--out", "run", *flags])
    assert "--class-weight: it can be repeated only with NAME=VALUE" in capsys.readouterr().err
