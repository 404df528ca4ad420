"""Both comparisons on MNIST and UCI digits, on a small budget. Nothing is downloaded."""

import argparse

from experiments import common

_QUICK_MODELS, _QUICK_SEEDS = ["DMTL", "DMTL + HGNN", "auto"], 2


def experiment(run: common.Run) -> None:
    if "quick" in run.args:
        run.args.models, run.args.seeds = run.args.models or _QUICK_MODELS, min(run.args.seeds, _QUICK_SEEDS)
    budget = {} if run.args.recipe == "paper" else {"steps": 300}
    common.two_studies(run, defaults=budget)


if __name__ == "__main__":
    parser = common.two_study_parser("digits", __doc__, "both", ("source_only", "rada", "auto"))
    parser.add_argument(
        "--quick",
        action="store_true",
        default=argparse.SUPPRESS,
        help="two seeds, and of HGNN's three models only DMTL",
    )
    raise SystemExit(common.main(parser, experiment))
