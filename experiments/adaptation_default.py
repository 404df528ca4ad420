"""Our default adapter on every pair: the accuracy of each candidate, and of its label-free choice."""

import numpy as np
import pandas as pd

from experiments import common
from experiments.office31 import PARTIAL_CLASSES
from experiments.studies import adaptation, tables
from hgnn_jax.cli import options
from hgnn_jax.methods.settings import AdaptationSettings
from hgnn_jax.runs.inputs import Given
from hgnn_jax.runs.study import scores

_ABLATION: dict[str, Given] = {
    "rada_pseudo, no regulariser": {"method": "rada_pseudo", "relationship_weight": 0.0},
    "rada_pseudo, no discriminator": {
        "method": "rada_pseudo",
        "relationship_weight": 0.0,
        "adversarial_weight": 0.0,
    },
}

_ERRORS = {
    "confidence_gap": "mean confidence from accuracy",
    "accuracy_error": "error of the estimated accuracy",
    "shares_error": "error of the estimated class shares",
}


def _target_rows(run: common.Run) -> np.ndarray:
    labels, rng = run.data.labels(), np.random.default_rng(0)
    classes, codes = np.unique(labels, return_inverse=True)
    kept = rng.permutation(np.geomspace(1, 1 / run.args.imbalance, len(classes)))[codes] > rng.random(
        len(codes)
    )
    return kept & np.isin(labels, PARTIAL_CLASSES) if run.args.partial else kept


def experiment(run: common.Run) -> None:
    pairs = adaptation.ordered_pairs(run.data, run.args.pairs, adaptation.RowFilter(target=_target_rows(run)))
    methods: dict[str, Given] = {"auto": {}} | (_ABLATION if run.args.ablation else {})
    given, seeds, labelled_target_rows = run.for_adaptation, run.args.seeds, run.args.target_labels or 0
    table = scores(
        adaptation.compare(run.study, run.data, pairs, methods, given, seeds, labelled_target_rows)
    )
    is_candidate = table.metric.str.startswith(adaptation.CANDIDATE)
    table.loc[is_candidate, "method"] = table.metric.str.removeprefix(adaptation.CANDIDATE)
    table.loc[is_candidate, "metric"] = "accuracy"
    best = table[is_candidate].groupby(["task", "seed", "metric"], sort=False, as_index=False).value.max()
    run.tables.extend([table, best.assign(method="best candidate, by target labels")])
    run.report.heading(f"Adaptation on {run.data.origin}: target accuracy, %")
    run.report.table(tables.summary(pd.concat(run.tables), "accuracy", most_tasks=6))
    run.report.text(tables.verdict(table, "accuracy", "auto", ["source_only"]))
    errors = table[(table.method == "auto") & table.metric.isin(_ERRORS)]
    errors = errors.groupby("metric", sort=False).value.agg(["mean", "max"]).rename(index=_ERRORS)
    run.report.heading("How well auto knows itself, in points, over pairs and seeds")
    run.report.table(errors.rename_axis(None).round(1))


if __name__ == "__main__":
    parser = common.parser("adaptation_default", __doc__, any_data="office31")
    parser.add_argument("--pairs", nargs="+", metavar="SOURCE:TARGET", help="default: every ordered pair")
    parser.add_argument(
        "--partial", action="store_true", help="Office-31 only: keep 10 classes in the target"
    )
    parser.add_argument(
        "--imbalance", type=float, default=1, metavar="RATIO", help="thin the target's classes, up to RATIO:1"
    )
    parser.add_argument(
        "--ablation", action="store_true", help="also without the regulariser and the discriminator"
    )
    parser.add_argument(
        "--target-labels", type=options.count, metavar="N", help="hand over N labels of each target class"
    )
    options.add_settings(parser, AdaptationSettings, "unknown")
    raise SystemExit(common.main(parser, experiment))
