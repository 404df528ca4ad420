"""Inside HGNN: t-SNE of training and test features without and with it, attention maps, diagnostics."""

from experiments import common
from experiments.studies.inspection import inspect_multitask


def experiment(run: common.Run) -> None:
    run.tables.append(
        inspect_multitask(run.study, run.report, run.data, run.for_multitask, run.args.train_fraction)
    )


if __name__ == "__main__":
    parser = common.parser("embeddings", __doc__, any_data="office_caltech")
    common.add_multitask(parser, one_model="tnrmtl")  # the model in the paper's figures
    raise SystemExit(common.main(parser, experiment))
