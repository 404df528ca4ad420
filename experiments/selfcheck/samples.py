"""Made-up rows, pictures and weights, which a working model learns easily."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax import traverse_util
from PIL import Image
from safetensors.numpy import save_file

from hgnn_jax.core.choices import BackboneName
from hgnn_jax.pretrained import backbones

_CLASSES = 3
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    group: np.ndarray  # the task; or 0 for the source and 1 for the target

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.x[rows], self.y[rows], self.group[rows])


def classes(columns: int, rows: int = 600) -> Sample:
    rng, index = np.random.default_rng(0), np.arange(rows)
    y, group = index // 2 % _CLASSES, index % 2
    centres = 5 * np.linalg.qr(rng.standard_normal((columns, _CLASSES)))[0].T
    x = centres[y] + 0.2 * group[:, None] + rng.standard_normal((rows, columns))
    return Sample(x.astype(np.float32), y, group)


def numbers(columns: int) -> Sample:
    x, _, group = classes(columns)
    return Sample(x, x[:, 0] + np.sin(x[:, 1]), group)


def pictures(folder: Path, count: int = 72) -> Sample:
    """Noise around a colour for each class."""
    rng, index = np.random.default_rng(0), np.arange(count)
    y, paths = index // 2 % _CLASSES, [str(folder / f"{i}.png") for i in index]
    for path, colour in zip(paths, 150 * np.eye(_CLASSES)[y], strict=True):
        Image.fromarray((colour + rng.integers(0, 100, (40, 48, 3))).astype(np.uint8)).save(path)
    return Sample(np.array(paths, object), y, index % 2)


def write_random_weights(name: BackboneName, folder: Path) -> Path:
    """Under the published names and shapes."""
    rng, tensors = np.random.default_rng(0), {}
    shapes = backbones.variable_shapes(backbones.BACKBONES[name].module)
    for path, leaf in traverse_util.flatten_dict(shapes).items():
        value = np.full(leaf.shape, path[-1] in ("scale", "var") or path[-1].endswith("lambda1"), np.float32)
        if path[-1] == "kernel":
            value = rng.standard_normal(leaf.shape, np.float32) / np.float32(np.prod(leaf.shape[:-1]) ** 0.5)
            value = np.ascontiguousarray(value.transpose((3, 2, 0, 1) if value.ndim == 4 else None))
        tensors[".".join([*path[1:-1], _TORCH_NAMES.get(path[-1], path[-1])])] = value
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    return folder
