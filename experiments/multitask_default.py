"""Our default multi-task recipe against the simple baselines and DMTL, and what each of its parts adds."""

from experiments import common
from experiments.studies import tables
from experiments.studies.multitask import main_metric
from hgnn_jax.evaluation.baselines import simple_baselines


def experiment(run: common.Run) -> None:
    models: dict[str, dict[str, object]] = {
        "DMTL": {"sharing": "dmtl", "augment": "none"},
        "offset head": {"sharing": "offset", "augment": "none"},
    }
    if run.data.kind == "classification":
        models["auto, no exchange"] = {"augment": "prototype", "borrowed_rows": 0}
    scores = common.compare_models(run, models | {"auto": {}}, with_confidence=True)
    rivals = [*simple_baselines(run.data), "DMTL"]
    run.report.text(
        "With DMTL among the baselines, "
        + tables.verdict(scores, main_metric(run.data), "auto", rivals, run.args.train_fraction)
    )


if __name__ == "__main__":
    parser = common.parser("multitask_default", __doc__, any_data="office_caltech")
    parser.add_argument("--train-fraction", type=float, default=0.05, metavar="F", help="default: 0.05")
    raise SystemExit(common.main(parser, experiment))
