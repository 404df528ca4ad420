"""What the estimators share: inputs, the way into the training loop, prediction in batches, saving."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hgnn_jax.data.errors import InputError, check_choice, check_count
from hgnn_jax.data.files import PathLike, claim_folder, digest, output_path
from hgnn_jax.data.images import content_digests
from hgnn_jax.estimators.columns import Columns
from hgnn_jax.estimators.inputs import Images, image_paths, inputs_from_json, inputs_to_json
from hgnn_jax.estimators.scaling import SCALINGS, Scaling, fit_scaling, scale_moving, scale_rows
from hgnn_jax.estimators.storage import names_from_json, names_to_json, write_model
from hgnn_jax.training import optimisers
from hgnn_jax.training.batches import ArraySource, Sampler, StreamSource, pad_rows
from hgnn_jax.training.checkpoints import Checkpoints
from hgnn_jax.training.loop import Objective, Trained, train
from hgnn_jax.training.placement import is_first_host, local_devices
from hgnn_jax.vision.finetuning import BACKBONE_RATE, Finetuning, RandomCrops, trainable

_PREDICTION_ROWS = 256  # one fixed shape: a single compilation, and no row's result depends on its company


class Job(NamedTuple):
    """One run of the training loop."""

    objective: Objective
    optimiser: optimisers.Optimiser
    sampler: Sampler
    params: Any
    state: Any = None
    name: str = "training"  # its folder under `checkpoint_dir`


@dataclasses.dataclass(frozen=True)
class TrainingRows:
    x: np.ndarray  # scaled features
    y: np.ndarray
    group: np.ndarray  # the task or domain
    paths: list[str] | None = None  # the images, if the features come from any

    def take(self, rows: np.ndarray) -> "TrainingRows":
        paths = self.paths and list(np.array(self.paths, object)[rows])
        return TrainingRows(self.x[rows], self.y[rows], self.group[rows], paths)


@functools.partial(jax.jit, static_argnums=0)
def _initialise(network: nn.Module, seed: Any, *example: Any) -> Any:
    # This generator and uniform initialisers compile in a quarter of the time of the usual ones.
    return network.init(jax.random.key(seed, impl="rbg"), *example)["params"]


def initial_params(network: nn.Module, seed: int, *example: Any) -> Any:
    with jax.default_device(local_devices()[0]):
        return jax.device_get(_initialise(network, np.uint32(seed), *example))


_jit = functools.cache(jax.jit)


def in_batches(function: Callable[..., Any], weights: Any, *arrays: np.ndarray) -> np.ndarray:
    """`function(weights, *rows)` over all rows, a batch at a time."""
    weights, results = jax.device_put(weights, local_devices()[0]), []
    for first in range(0, len(arrays[0]), _PREDICTION_ROWS):
        batch = [pad_rows(array[first : first + _PREDICTION_ROWS], _PREDICTION_ROWS) for array in arrays]
        results.append(np.asarray(_jit(function)(weights, *batch)))
    return np.concatenate(results)[: len(arrays[0])]


class Estimator(BaseEstimator):
    """Subclasses name their fitted attributes in `_NAMES` (label arrays) and `_FACTS` (JSON)."""

    _NAMES: ClassVar[tuple[str, ...]] = ()
    _FACTS: ClassVar[tuple[str, ...]] = ("recipe_", "file_layout_")
    _ARRAYS: ClassVar[tuple[str, ...]] = ("params_", "predictor_", "scaling_", "history_")

    steps: int | None
    batch_size: int | None
    seed: int
    scaling: str
    backbone: str | None
    weights: PathLike | None
    finetune: bool
    batch_norm: str
    image_size: int
    checkpoint_dir: PathLike | None

    inputs_: Columns | Images
    scaling_: Scaling
    params_: Any
    predictor_: dict[str, Any]
    history_: dict[str, np.ndarray]
    recipe_: dict[str, Any]  # the settings as resolved from `auto` and None
    file_layout_: dict[str, Any] | None  # how the command read the training file

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "predictor_", None) is not None

    @property
    def n_features_in_(self) -> int:
        return self.inputs_.width  # type: ignore[union-attr]

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not getattr(self.inputs_, "names", None):
            raise AttributeError("feature_names_in_")
        return np.array(self.inputs_.names, object)  # type: ignore[union-attr]

    def save(self, path: PathLike) -> None:
        """Writes the model to a new or empty folder, which `hgnn_jax.load` opens."""
        check_is_fitted(self)
        facts = {"estimator": type(self).__name__, "settings": self.get_params() | {"checkpoint_dir": None}}
        facts |= {name[:-1]: names_to_json(getattr(self, name)) for name in self._NAMES}
        facts |= {name[:-1]: getattr(self, name) for name in self._FACTS} | inputs_to_json(self.inputs_)
        arrays = {name[:-1]: getattr(self, name) for name in self._ARRAYS}
        if is_first_host():
            write_model(path, facts, arrays | {"backbone": getattr(self.inputs_, "tuned", None) or {}})

    @classmethod
    def _restore(cls, facts: dict[str, Any], arrays: dict[str, Any]) -> Self:
        model = cls(**facts["settings"])
        model.__dict__.update({name: names_from_json(facts[name[:-1]]) for name in cls._NAMES})
        model.__dict__.update({name: facts[name[:-1]] for name in cls._FACTS})
        model.__dict__.update({name: arrays[name[:-1]] for name in cls._ARRAYS})
        model.inputs_ = inputs_from_json(facts, arrays.get("backbone"))
        return model

    def _begin_fit(self, X: Any, what: str = "X") -> np.ndarray:
        """Forgets any earlier fit, learns how to turn `X` into numbers, and returns them unscaled."""
        for name in ("steps", "batch_size"):
            check_count(name, getattr(self, name))
        check_count("seed", -1 if self.seed is None else self.seed, 0)
        check_choice("scaling", self.scaling, SCALINGS)
        check_choice("batch_norm", self.batch_norm, ("frozen", "batch"))
        if self.finetune and self.backbone is None:
            raise InputError("fine-tuning needs images and a backbone")
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.file_layout_ = None
        self.inputs_ = (
            Images.of(self.backbone, self.weights, self.image_size) if self.backbone else Columns.fit(X, what)
        )
        return self.inputs_.transform(X, what)

    def _fit_scaling(self, x: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        kind = "rows" if self.backbone and self.scaling == "auto" else self.scaling
        self.scaling_ = fit_scaling(x, kind, labels)
        return scale_rows(self.scaling_, x)

    def _scaled(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return scale_rows(self.scaling_, self.inputs_.transform(X))

    def _paths(self, *collections: Any) -> list[str] | None:
        return [path for X in collections for path in image_paths(X)] if self.backbone else None

    def _checkpoints(self, job: Job, rows: TrainingRows) -> Checkpoints | None:
        if self.checkpoint_dir is None:
            return None
        settings = {k: v for k, v in self.get_params().items() if k != "checkpoint_dir"}
        settings |= {"estimator": type(self).__name__, "weights": getattr(self.inputs_, "fingerprint", None)}
        folder = output_path(self.checkpoint_dir)
        claim_folder(folder, settings, write=is_first_host())
        # Features differ by rounding between device counts, so images are identified by their bytes.
        data = digest(rows.x if rows.paths is None else content_digests(rows.paths), rows.y, rows.group)
        return Checkpoints(folder / job.name, {"data": data, **dataclasses.asdict(job.optimiser)})

    def _train(self, job: Job, rows: TrainingRows, frozen: bool = False) -> Trained:
        """Trains on the features; or with `finetune`, unless `frozen`, end to end, keeping the backbone."""
        options: dict[str, Any] = {"steps": job.optimiser.steps, "checkpoints": self._checkpoints(job, rows)}
        if frozen or not self.finetune:
            source = ArraySource(rows.x, rows.y, job.sampler)
            return train(
                job.objective, source, optimisers.build(job.optimiser), job.params, job.state, **options
            )
        assert isinstance(self.inputs_, Images) and rows.paths
        backbone = self.inputs_.backbone()
        scaling = {name: value.astype(np.float32) for name, value in self.scaling_.items()}
        module = trainable(backbone.module, local_devices()[0].platform)
        trained = train(
            Finetuning(module, scale_moving, job.objective, self.batch_norm == "batch"),
            StreamSource(RandomCrops(rows.paths, backbone.size, self.seed), rows.y, job.sampler),
            optimisers.build(job.optimiser, BACKBONE_RATE),
            {"backbone": backbone.variables["params"], "head": job.params},
            {"batch_stats": backbone.variables.get("batch_stats", {}), "scaling": scaling, "head": job.state},
            **options,
        )
        self.scaling_ = trained.state["scaling"]
        tuned = {"params": trained.params["backbone"], "batch_stats": trained.state["batch_stats"]}
        self.inputs_.tuned = {name: tree for name, tree in tuned.items() if tree}
        return Trained(trained.params["head"], trained.state["head"], trained.history)

    def _retuned(self, rows: TrainingRows) -> np.ndarray:
        """The training rows' features as they are after training."""
        return scale_rows(self.scaling_, self.inputs_.transform(rows.paths)) if self.finetune else rows.x
