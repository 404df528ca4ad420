"""Office-31: RADA in both directions against its baselines and its ablation, on the six pairs."""

import numpy as np

from experiments import common
from hgnn_jax.core.errors import InputError
from hgnn_jax.data.benchmarks import PARTIAL_CLASSES


def experiment(run: common.Run) -> None:
    kept = np.isin(run.data.labels(), PARTIAL_CLASSES) | (not run.args.partial)
    if not kept.any():
        raise InputError(f"--partial needs Office-31's class names, such as {PARTIAL_CLASSES[0]}")
    if run.args.partial:
        run.report.text("Partial adaptation: 31 classes in the source, 10 in the target.")
    common.adaptation_table(run, target_rows=kept)


if __name__ == "__main__":
    parser = common.parser("office31", __doc__)
    parser.add_argument("--partial", action="store_true", help="keep only 10 of the 31 classes in the target")
    common.add_adaptation(parser)
    raise SystemExit(common.main(parser, experiment))
