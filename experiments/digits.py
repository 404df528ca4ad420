"""Both comparisons on MNIST and UCI digits, on a small budget. Nothing is downloaded."""

from experiments import common


def experiment(run: common.Run) -> None:
    budget = {} if run.args.recipe == "paper" else {"steps": 300}
    common.two_studies(run, defaults=budget)


if __name__ == "__main__":
    parser = common.two_study_parser("digits", __doc__, "both", ("source_only", "rada", "auto"))
    raise SystemExit(common.main(parser, experiment))
