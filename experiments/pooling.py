"""HGNN with max pooling against HGNN with mean pooling."""

from experiments import common
from experiments.studies import tables
from experiments.studies.multitask import main_metric


def experiment(run: common.Run) -> None:
    models = {f"{pooling} pooling": {"augment": "hgnn", "pooling": pooling} for pooling in ("max", "mean")}
    scores = common.compare_models(run, models, baselines=False)
    run.report.text(
        tables.verdict(
            scores, main_metric(run.data), "max pooling", ["mean pooling"], run.args.train_fraction
        )
    )


if __name__ == "__main__":
    parser = common.parser("pooling", __doc__, any_data="office_caltech")
    common.add_multitask(parser, one_model="dmtl")
    raise SystemExit(common.main(parser, experiment))
