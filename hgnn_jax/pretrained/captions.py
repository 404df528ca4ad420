"""Texts as embeddings in the space of a backbone's features, if it has a text tower."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from hgnn_jax.core.choices import BackboneName
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import Params, PathLike
from hgnn_jax.pretrained.backbones import BACKBONES, published_file
from hgnn_jax.pretrained.siglip import TOKENS
from hgnn_jax.pretrained.torch_weights import read_torch_weights
from hgnn_jax.training.batches import pad_rows
from hgnn_jax.training.placement import local_devices

_PADDING = 1  # the token that also ends a text
_BATCH_ROWS = 8


def _tokens(file: Path, texts: Sequence[str]) -> np.ndarray:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS, pad_id=_PADDING)
    return np.array([each.ids for each in tokenizer.encode_batch(list(texts))], np.int32)


@functools.partial(jax.jit, static_argnums=0)
def _forward(module: nn.Module, variables: Params, tokens: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return cast(Array, module.apply(variables, tokens))


@functools.lru_cache(maxsize=8)
def _embedded(
    module: nn.Module, weights: Path, tokenizer: Path, texts: tuple[str, ...], modified: int
) -> np.ndarray:
    file = tokenizer
    try:
        tokens, file = _tokens(tokenizer, texts), weights
        variables = read_torch_weights(weights, jax.eval_shape(module.init, jax.random.key(0), tokens[:1]))
    except MemoryError:
        raise
    except Exception as error:  # the tokenizer's library raises this very class
        raise InputError(f"{file} is damaged, or of another model: {error}") from error
    variables = jax.device_put(variables, local_devices()[0])
    batches = (pad_rows(tokens[i : i + _BATCH_ROWS], _BATCH_ROWS) for i in range(0, len(texts), _BATCH_ROWS))
    return np.concatenate([_forward(module, variables, batch) for batch in batches])[: len(texts)]


def embed_captions(name: BackboneName, weights: PathLike | None, texts: Sequence[str]) -> np.ndarray | None:
    """The embeddings `[len(texts), width]`; None if the backbone reads no text."""
    if (module := BACKBONES[name].text_module) is None:
        return None
    files = published_file(name, weights), published_file(name, weights, "tokenizer.json")
    return _embedded(module, *files, tuple(texts), max(file.stat().st_mtime_ns for file in files)).copy()
