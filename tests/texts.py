"""Sentences, and a tiny BERT that knows their words."""

import json

import numpy as np
from safetensors.numpy import save_file

WORDS = ["the", "parcel", "came", "on", "a", "morning", "and", "we", "opened", "it", "excellent", "broken"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]


def sentences(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    return [" ".join(rng.permutation([*rng.choice(WORDS[:-2], 6), WORDS[-1 - each]])) for each in y], y


def write_bert(folder, seed=0, prefix="", **config):
    """Two layers of width 8 with random weights, which are returned."""
    rng, weights = np.random.default_rng(seed), {}
    shapes = {
        f"embeddings.{k}_embeddings": (n, 8) for k, n in {"word": 16, "position": 20, "token_type": 2}.items()
    }
    shapes["embeddings.LayerNorm"] = (8,)
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        shapes |= {
            f"{layer}.attention.{part}": (8, 8)
            for part in ("self.query", "self.key", "self.value", "output.dense")
        }
        shapes |= {f"{layer}.intermediate.dense": (12, 8), f"{layer}.output.dense": (8, 12)}
        shapes |= {f"{layer}.{part}.LayerNorm": (8,) for part in ("attention.output", "output")}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.5, shape).astype(np.float32)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[:1]).astype(np.float32)
    folder.mkdir(exist_ok=True)
    save_file({prefix + name: value for name, value in weights.items()}, folder / "model.safetensors")
    sizes = {"vocab_size": 16, "max_position_embeddings": 20, "type_vocab_size": 2, "hidden_size": 8}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
    (folder / "config.json").write_text(json.dumps(sizes | config))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    return weights
