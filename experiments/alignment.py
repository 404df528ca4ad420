"""t-SNE of source and target before and after adaptation."""

from experiments import common
from hgnn_jax.cli import options
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.workflows.adaptation import ordered_pairs
from hgnn_jax.workflows.inspection import inspect_adaptation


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
