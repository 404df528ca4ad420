"""What the classes' names add to `auto`, and what they cost when they are shuffled or mean nothing."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from experiments import common
from experiments.studies import adaptation
from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.labels.class_names import captions
from hgnn_jax.runs import inputs
from hgnn_jax.runs.inputs import Given


def _names_alone(run: common.Run, classes: np.ndarray) -> pd.DataFrame:
    """Each domain's accuracy if every photo gets the class whose name is nearest, without any training."""
    prepared = inputs.frozen(run.data, run.for_adaptation)
    encoder = prepared.encoding.encoder
    if not isinstance(encoder, Encoder) or (texts := encoder.embed_texts(captions(classes, {}))) is None:
        raise InputError("this experiment needs photos, and a backbone or an encoder that reads text")
    is_right = classes[np.argmax(prepared.data.x @ normalize(texts).T, axis=1)] == run.data.labels()
    return 100 * pd.Series(is_right).groupby(run.data.domain).mean().to_frame("names alone").T


def experiment(run: common.Run) -> None:
    classes = np.unique(run.data.labels())
    run.report.heading(f"Zero-shot accuracy on {run.data.origin}, %")
    run.report.table(_names_alone(run, classes).round(1))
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
