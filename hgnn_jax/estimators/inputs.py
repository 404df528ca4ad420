"""From what a user passes as `X` to numbers: through the columns' coding, or through a backbone."""

import dataclasses
import os
from typing import Any

import numpy as np

from hgnn_jax.data.errors import InputError
from hgnn_jax.estimators.columns import Columns
from hgnn_jax.vision.backbones import Backbone, load_backbone
from hgnn_jax.vision.features import extract


def image_paths(X: Any, what: str = "X") -> list[str]:
    paths = np.asarray(X, object)
    if paths.ndim != 1 or not len(paths) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"this model takes images, so {what} must be image files or a list of their paths")
    return [os.fspath(path) for path in paths]


@dataclasses.dataclass
class Images:
    """A backbone as a model remembers it. Pretrained weights are named, and fine-tuned ones kept."""

    name: str
    size: int
    fingerprint: str
    weights: str | None = None
    tuned: Any = None

    @classmethod
    def of(cls, name: str, weights: Any, size: int) -> "Images":
        weights = None if weights is None else os.path.abspath(os.path.expanduser(weights))
        return cls(name, size, load_backbone(name, weights, size).fingerprint, weights)

    def backbone(self) -> Backbone:
        if self.tuned is not None:
            return Backbone(self.name, self.tuned, self.size)
        backbone = load_backbone(self.name, self.weights, self.size)
        if backbone.fingerprint != self.fingerprint:
            raise InputError(
                f"these {self.name} weights are not those the model was trained with; see --weights"
            )
        return backbone

    def transform(self, X: Any, what: str = "X") -> np.ndarray:
        return extract(self.backbone(), image_paths(X, what), cache=self.tuned is None)


def inputs_to_json(inputs: Columns | Images) -> dict[str, Any]:
    if isinstance(inputs, Columns):
        return {"columns": dataclasses.asdict(inputs)}
    return {"backbone": {k: v for k, v in vars(inputs).items() if k != "tuned"}}


def inputs_from_json(facts: dict[str, Any], tuned: Any) -> Columns | Images:
    return Columns(**facts["columns"]) if "columns" in facts else Images(**facts["backbone"], tuned=tuned)
