"""t-SNE of source and target before and after adaptation."""

from experiments import common
from experiments.studies.adaptation import ordered_pairs
from experiments.studies.inspection import inspect_adaptation
from hgnn_jax.cli import options
from hgnn_jax.methods.settings import AdaptationSettings


def experiment(run: common.Run) -> None:
    pair = ordered_pairs(run.data, run.args.pair and [run.args.pair])[0]
    run.tables.append(
        inspect_adaptation(run.study, run.report, run.data, pair, run.for_adaptation, run.args.method)
    )


if __name__ == "__main__":
    parser = common.parser("alignment", __doc__, any_data="office31")
    parser.add_argument("--pair", metavar="SOURCE:TARGET", help="default: the first two domains")
    options.add_settings(parser, AdaptationSettings, method="rada")
    raise SystemExit(common.main(parser, experiment))
