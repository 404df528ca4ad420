"""What the classes' names add to `auto`, and what they cost when they are shuffled or mean nothing."""

import numpy as np

from experiments import common
from experiments.studies import adaptation
from hgnn_jax.encoders.labels.class_names import captions
from hgnn_jax.runs.inputs import Given


def experiment(run: common.Run) -> None:
    classes = np.unique(run.data.labels())
    texts = {
        "shuffled names": np.random.default_rng(0).permutation(captions(classes, {})).tolist(),
        "codes": captions(np.array([f"c{i}" for i in range(len(classes))]), {}),
    }
    models: dict[str, Given] = {"no names": {"class_names": None}}
    models |= {name: {"class_names": dict(zip(classes, own, strict=True))} for name, own in texts.items()}
    models["auto"] = {}
    if run.args.study != "adaptation":
        common.compare_models(run, models)
    if run.args.study != "multitask":
        pairs = adaptation.ordered_pairs(run.data, run.args.pairs)
        methods = {"source_only": {"method": "source_only"}} | models
        results = adaptation.compare(run.study, run.data, pairs, methods, run.for_adaptation, run.args.seeds)
        run.tables.append(adaptation.describe(run.report, run.data, results))


if __name__ == "__main__":
    parser = common.parser("class_names", __doc__, any_data="office31", backbone="siglip-base")
    parser.add_argument("--study", choices=("multitask", "adaptation", "both"), default="both")
    parser.add_argument("--train-fraction", type=float, default=0.05, metavar="F", help="default: 0.05")
    parser.add_argument("--pairs", nargs="+", metavar="SOURCE:TARGET", help="default: every ordered pair")
    raise SystemExit(common.main(parser, experiment))
