"""Office-31: RADA in both directions against its baselines and its ablation, on the six pairs."""

import numpy as np

from experiments import common
from experiments.studies.adaptation import RowFilter
from hgnn_jax.core.errors import InputError

# The ten classes that Office-31 shares with Caltech-256: the target's in partial adaptation.
PARTIAL_CLASSES = (
    *("back_pack", "bike", "calculator", "headphones", "keyboard"),
    *("laptop_computer", "monitor", "mouse", "mug", "projector"),
)
_SOURCE_ONLY_CLASSES = 10  # in universal adaptation: the first of the others, alphabetically


def _kept(labels: np.ndarray, setting: str) -> RowFilter:
    is_shared = np.isin(labels, PARTIAL_CLASSES)
    if not is_shared.any():
        raise InputError(f"--{setting} needs Office-31's class names, such as {PARTIAL_CLASSES[0]}")
    is_sources = np.isin(labels, np.unique(labels[~is_shared])[:_SOURCE_ONLY_CLASSES])
    return {
        "partial": RowFilter(target=is_shared),
        "open": RowFilter(source=is_shared),
        "universal": RowFilter(is_shared | is_sources, ~is_sources),
    }[setting]


def experiment(run: common.Run) -> None:
    setting = next((name for name in ("partial", "open", "universal") if getattr(run.args, name)), None)
    if setting is None:
        return common.adaptation_table(run)
    labels = run.data.labels()
    kept = _kept(labels, setting)
    source, target = (set(labels[np.broadcast_to(side, len(labels))]) for side in kept)
    run.report.text(
        f"{setting.capitalize()} adaptation: {len(source)} classes in the source, "
        f"{len(target)} in the target, {len(source & target)} in both."
    )
    return common.adaptation_table(run, rows=kept, defaults={"unknown": "unknown"} if target - source else {})


if __name__ == "__main__":
    parser = common.parser("office31", __doc__)
    one = parser.add_mutually_exclusive_group()
    one.add_argument("--partial", action="store_true", help="keep only 10 of the 31 classes in the target")
    one.add_argument(
        "--open", action="store_true", help="keep only those 10 in the source; the rest are unknown"
    )
    one.add_argument(
        "--universal",
        action="store_true",
        help="share those 10; 10 more are the source's, and 11 the target's",
    )
    common.add_adaptation(parser)
    raise SystemExit(common.main(parser, experiment))
