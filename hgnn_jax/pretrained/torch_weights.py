"""PyTorch's weights, from a safetensors file into a Flax module's variables."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from flax import traverse_util

from hgnn_jax.core.types import Params

_TORCH_NAMES = {
    "kernel": ["weight"],
    "embedding": ["weight"],
    "scale": ["weight", "gamma"],
    "bias": ["bias", "beta"],
    "mean": ["running_mean"],
    "var": ["running_var"],
}


def read_torch_weights(file: Path, shapes: Params, prefixes: Sequence[str] = ("",)) -> Params:
    """The variables with these `shapes`, whose modules are named as in PyTorch after one of the `prefixes`.

    Raises `SafetensorError` if the file is damaged or holds another network.
    """
    from safetensors import SafetensorError, safe_open

    variables = {}
    with safe_open(file, "np") as stored:
        present = set(stored.keys())
        for path, wanted in traverse_util.flatten_dict(shapes).items():
            spellings = itertools.product(prefixes, _TORCH_NAMES.get(path[-1], [path[-1]]))
            keys = [prefix + ".".join([*path[1:-1], leaf]) for prefix, leaf in spellings]
            value = stored.get_tensor(next(filter(present.__contains__, keys), keys[0]))
            if path[-1] == "kernel":
                value = value.transpose((2, 3, 1, 0) if value.ndim == 4 else None)
            if value.shape != wanted.shape:
                raise SafetensorError(f"{keys[0]} has the wrong shape")
            variables[path] = np.ascontiguousarray(value, np.float32)
    return traverse_util.unflatten_dict(variables)
