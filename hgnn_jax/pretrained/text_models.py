"""Pretrained text encoders of BERT's shape, from the model hub or a folder, and their embeddings."""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import digest
from hgnn_jax.core.io.progress import progress
from hgnn_jax.core.notes import log
from hgnn_jax.core.types import JsonObject, Params
from hgnn_jax.pretrained.bert import Bert
from hgnn_jax.pretrained.feature_cache import cached
from hgnn_jax.pretrained.hub import hub_file, redownloading
from hgnn_jax.pretrained.torch_weights import read_torch_weights
from hgnn_jax.training.blocks import shardings
from hgnn_jax.training.placement import local_devices

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_SHORT_NAMES = {"minilm": "sentence-transformers/all-MiniLM-L6-v2"}
_SIZES = {
    "vocabulary": "vocab_size",
    "positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "inner_width": "intermediate_size",
}
_SHAPE = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
_SHORTEST = 16  # texts are padded to a power of two, so that few shapes are compiled
_BATCH_TOKENS = 1024  # on a CPU; an accelerator takes 16 times as many
_SHARD_ROWS = 2048
_PRECISION = "highest"  # or a saved model's answers would depend on the device


@dataclasses.dataclass(frozen=True, eq=False)
class TextModel:
    name: str  # on the hub, or an absolute path
    module: Bert
    params: Params
    tokenizer: "Tokenizer"
    longest: int  # in tokens
    fingerprint: str


def _file(name: str, file: str) -> Path | None:
    if Path(name).is_absolute():
        return Path(name, file) if Path(name, file).is_file() else None
    try:
        return hub_file(name, file)
    except ConnectionError as error:
        raise InputError(
            f"the text encoder {name} is no folder, and could not be downloaded ({error}); "
            "put its files in a folder, and name that"
        ) from error


def _needed(name: str, file: str) -> Path:
    if (found := _file(name, file)) is None:
        raise InputError(f"the text encoder {name} has no {file}")
    return found


def _settings(name: str, file: str) -> JsonObject:
    return json.loads(found.read_bytes()) if (found := _file(name, file)) else {}


def _module(name: str) -> Bert:
    config = json.loads(_needed(name, "config.json").read_bytes())
    for key, wanted in _SHAPE.items():
        if config.get(key, wanted) != wanted:
            raise InputError(f"the text encoder {name} is not shaped like BERT: its {key} is {config[key]!r}")
    takes_first = bool(_settings(name, "1_Pooling/config.json").get("pooling_mode_cls_token"))
    sizes = {ours: config[theirs] for ours, theirs in _SIZES.items()}
    return Bert(**sizes, epsilon=config.get("layer_norm_eps", 1e-12), takes_first=takes_first)


def _params(name: str, module: Bert) -> Params:
    tokens = np.ones((1, 1), np.int32)
    shapes = jax.eval_shape(module.init, jax.random.key(0), tokens, tokens > 0)
    return read_torch_weights(_needed(name, "model.safetensors"), shapes, prefixes=("", "bert."))


def _tokenizer(name: str, longest: int) -> "Tokenizer":
    from tokenizers import BertWordPieceTokenizer, Tokenizer

    if whole := _file(name, "tokenizer.json"):
        tokenizer = Tokenizer.from_file(str(whole))
    else:
        lowers = _settings(name, "tokenizer_config.json").get("do_lower_case", True)
        tokenizer = Tokenizer.from_str(
            BertWordPieceTokenizer(str(_needed(name, "vocab.txt")), lowercase=lowers).to_str()
        )
    tokenizer.no_padding()
    tokenizer.enable_truncation(longest)
    return tokenizer


@functools.lru_cache(maxsize=1)
def _read(name: str, modified: int) -> TextModel:
    try:
        module = _module(name)
        wanted = _settings(name, "sentence_bert_config.json").get("max_seq_length")
        longest = min(wanted or module.positions, module.positions)
        params, tokenizer = _params(name, module), _tokenizer(name, longest)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the tokenizer's library raises this very class
        advice = "" if Path(name).is_absolute() else f". {redownloading(_needed(name, 'config.json'))}"
        raise InputError(
            f"the text encoder {name} has a damaged file, or is no BERT: {error}{advice}"
        ) from error
    reading = [module.takes_first, module.heads, longest]
    fingerprint = digest(*jax.tree.leaves(params), reading, sorted(tokenizer.get_vocab()))
    return TextModel(name, module, params, tokenizer, longest, fingerprint)


def load_text_model(name: str) -> TextModel:
    """The text model that `name` stands for: `minilm`, a name on the model hub, or a folder."""
    if (folder := Path(name).expanduser()).is_dir() or folder.is_absolute():
        return _read(
            str(folder.absolute()), _needed(str(folder.absolute()), "model.safetensors").stat().st_mtime_ns
        )
    return _read(_SHORT_NAMES.get(name, name), 0)


@functools.partial(jax.jit, static_argnums=0)
def _forward(module: Bert, params: Params, tokens: jax.Array) -> jax.Array:
    with jax.default_matmul_precision(_PRECISION):
        return module.apply(params, tokens.clip(0), tokens >= 0)  # type: ignore[return-value]


def _batches(model: TextModel, texts: list[list[int]]) -> Iterator[np.ndarray]:
    """The embeddings of these tokens, which are in order of their length."""
    devices = local_devices()
    whole, by_row = shardings(devices)
    params = jax.device_put(model.params, whole)
    budget = _BATCH_TOKENS * (1 if devices[0].platform == "cpu" else 16)

    def padded_length(tokens: list[int]) -> int:
        return min(max(_SHORTEST, 1 << (len(tokens) - 1).bit_length()), model.module.positions)

    with progress(len(texts), "embeddings", "text") as bar:
        for length, alike in itertools.groupby(texts, padded_length):
            rows = len(devices) * max(budget // length, 1)
            while batch := list(itertools.islice(alike, rows)):
                tokens = np.array([own + [-1] * (length - len(own)) for own in batch], np.int32)
                shares = jax.device_put(np.resize(tokens, (rows, length)), by_row)
                yield np.asarray(_forward(model.module, params, shares))[: len(batch)]
                bar.update(len(batch))


def embed(model: TextModel, texts: Sequence[str]) -> np.ndarray:
    """The embeddings `[len(texts), width]`, in rows of length 1."""
    encodings = model.tokenizer.encode_batch(list(texts))
    if any(each.overflowing for each in encodings):
        log.warning(
            "%s reads only the first %d tokens of a text, and some are longer",
            model.name,
            model.longest,
        )
    keys = [hashlib.sha256(np.array(each.ids, np.int32).data).hexdigest()[:32] for each in encodings]
    tokens = {key: each.ids for key, each in zip(keys, encodings, strict=True)}
    order = sorted(tokens, key=lambda key: (len(tokens[key]), key))
    found = cached(
        f"text-{model.fingerprint}-{local_devices()[0].platform}-{_PRECISION}",
        order,
        lambda missing: _batches(model, [tokens[key] for key in missing]),
        _SHARD_ROWS,
    )
    by_key = dict(zip(order, found, strict=True))
    return np.stack([by_key[key] for key in keys])
