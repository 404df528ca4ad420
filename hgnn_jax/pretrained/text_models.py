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
from hgnn_jax.core.types import Params
from hgnn_jax.pretrained.bert import Bert
from hgnn_jax.pretrained.feature_cache import cached
from hgnn_jax.pretrained.hub import redownloading
from hgnn_jax.pretrained.sentence_settings import (
    ModelFiles,
    SentenceSettings,
    older_settings,
    sentence_settings,
)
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


def _module(files: ModelFiles, pooling: str) -> Bert:
    config = json.loads(files.needed("config.json").read_bytes())
    for key, wanted in _SHAPE.items():
        if config.get(key, wanted) != wanted:
            raise files.refusal(f"is not shaped like BERT: its {key} is {config[key]!r}")
    sizes = {ours: config[theirs] for ours, theirs in _SIZES.items()}
    return Bert(**sizes, epsilon=config.get("layer_norm_eps", 1e-12), pooling=pooling)


def _params(files: ModelFiles, module: Bert) -> Params:
    tokens = np.ones((1, 1), np.int32)
    shapes = jax.eval_shape(module.init, jax.random.key(0), tokens, tokens > 0)
    return read_torch_weights(files.needed("model.safetensors"), shapes, prefixes=("", "bert."))


def _tokenizer(files: ModelFiles, settings: SentenceSettings, longest: int) -> "Tokenizer":
    from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers

    if whole := files.find("tokenizer.json"):
        tokenizer = Tokenizer.from_file(str(whole))
    else:
        lowers = files.settings("tokenizer_config.json").get("do_lower_case", True)
        vocabulary = str(files.needed("vocab.txt"))
        tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(vocabulary, lowercase=lowers).to_str())
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for name, value in settings.normalising.items():
            setattr(tokenizer.normalizer, name, value)
    if settings.lowers_first:
        steps = [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.no_padding()
    tokenizer.enable_truncation(longest)
    return tokenizer


@functools.lru_cache(maxsize=1)
def _read(name: str, modified: int, is_older: bool) -> TextModel:
    files = ModelFiles(name)
    try:
        files.needed("config.json")
        settings = older_settings(files) if is_older else sentence_settings(files)
        module = _module(files, settings.pooling)
        longest = min(settings.longest or module.positions, module.positions)
        params, tokenizer = _params(files, module), _tokenizer(files, settings, longest)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the tokenizer's library raises this very class
        advice = "" if Path(name).is_absolute() else f". {redownloading(files.needed('config.json'))}"
        raise files.refusal(f"has a damaged file, or is no BERT: {error}{advice}") from error
    reading: list[object] = [module.pooling == "cls", module.heads, longest]
    if not is_older:
        reading += [module.pooling, str(tokenizer.normalizer and tokenizer.normalizer.__getstate__())]
    fingerprint = digest(*jax.tree.leaves(params), np.array(reading), sorted(tokenizer.get_vocab()))
    return TextModel(name, module, params, tokenizer, longest, fingerprint)


def load_text_model(name: str, is_older: bool = False) -> TextModel:
    """The text model that `name` stands for: `minilm`, a name on the model hub, or a folder.

    With `is_older` it is read as for a model up to format 6, which heeded fewer of its settings.
    """
    if (folder := Path(name).expanduser()).is_dir() or folder.is_absolute():
        ModelFiles(str(folder.absolute())).needed("model.safetensors")
        files = (*folder.glob("*.*"), *folder.glob("*/config.json"))
        return _read(str(folder.absolute()), max(file.stat().st_mtime_ns for file in files), is_older)
    return _read(_SHORT_NAMES.get(name, name), 0, is_older)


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
