"""HGNN's sensitivity to the size of the task embeddings and of the class embeddings; the other stays 8."""

from experiments import common
from experiments.studies import tables
from experiments.studies.multitask import main_metric
from hgnn_jax.cli import options
from hgnn_jax.report import plots


def experiment(run: common.Run) -> None:
    levels, sizes = ("task", "class") if run.data.kind == "classification" else ("task",), run.args.sizes
    models = {f"{level} size {n}": {"augment": "hgnn", f"{level}_size": n} for level in levels for n in sizes}
    metric = main_metric(run.data)
    means = tables.by_seed(common.compare_models(run, models, baselines=False), metric).mean()
    lines = {level: (list(map(str, sizes)), [means[f"{level} size {n}"] for n in sizes]) for level in levels}
    run.report.figure(plots.curves({metric: lines}, "embedding size"), "The mean over tasks and seeds.")


if __name__ == "__main__":
    parser = common.parser("sensitivity", __doc__, any_data="office_caltech")
    parser.add_argument("--sizes", nargs="+", type=options.count, default=[4, 8, 16, 32, 64])
    common.add_multitask(parser, one_model="dmtl")
    raise SystemExit(common.main(parser, experiment))
