"""Several sources, leaving one domain out as the target: exchange, pooling, and the best single source."""

import pandas as pd

from experiments import common
from experiments.studies import adaptation, tables
from hgnn_jax.runs.study import scores


def experiment(run: common.Run) -> None:
    data, seeds = run.data, run.args.seeds
    left_out = [
        adaptation.Pair(f"rest->{name}", data.domain != name, data.domain == name) for name in data.names
    ]
    methods = {"source_only, pooled": {"method": "source_only"}}
    methods |= {
        f"rada_pseudo, {way}": {"method": "rada_pseudo", "sources": way} for way in ("pool", "exchange")
    }
    together = scores(adaptation.compare(run.study, data, left_out, methods, run.for_adaptation, seeds))
    single = {"best single source, by target labels": {"method": "rada_pseudo"}}
    alone = scores(
        adaptation.compare(run.study, data, adaptation.ordered_pairs(data), single, run.for_adaptation, seeds)
    )
    alone = alone[alone.metric == "accuracy"].assign(task="rest->" + alone.task.str.split("->").str[-1])
    run.tables.extend(
        [together, alone.groupby(["method", "task", "seed", "metric"], as_index=False).value.max()]
    )
    run.report.heading(f"Several sources on {data.origin}: target accuracy, %")
    run.report.table(tables.summary(pd.concat(run.tables), "accuracy"))
    run.report.text(tables.verdict(together, "accuracy", "rada_pseudo, exchange", ["rada_pseudo, pool"]))


if __name__ == "__main__":
    raise SystemExit(common.main(common.parser("sources", __doc__, any_data="office31"), experiment))
