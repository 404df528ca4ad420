"""`MultiTaskClassifier` and `MultiTaskRegressor`."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from hgnn_jax.data.errors import InputError, listing
from hgnn_jax.data.files import PathLike
from hgnn_jax.estimators import labels
from hgnn_jax.estimators.base import Estimator, TrainingRows, in_batches
from hgnn_jax.estimators.multitask_recipes import Recipe, plan, resolve
from hgnn_jax.estimators.scaling import target_scales
from hgnn_jax.multitask import predictor, ridge
from hgnn_jax.multitask.attention import cosine_attention
from hgnn_jax.multitask.prototypes import fit_prototypes


class _MultiTask(Estimator):
    """One model for several labelled tasks with the same columns.

    Args:
        sharing: how the tasks' heads share: `dmtl`, `dmtrl`, `tnrmtl`, our `offset`, or `auto`.
        augment: `hgnn`; `task` for HGNN(T); `class` for HGNN(C); `none`; our `prototype`
            (classification) or `ridge` (regression); or `auto`.
            `auto` is our best recipe and may improve between releases; the other names are fixed.
        form: `tucker`, `tt` (tensor train) or `laf`, for DMTRL and TNRMTL.
        recipe: `default`, or `paper` for the published batch, schedule, epochs and penalty.
        steps, batch_size, learning_rate, l2, dropout, graph_layers: None takes the recipe's value.
            `batch_size` counts rows per task, and under `recipe="paper"` per class and task.
        optimizer: `adam` or `sgd`.
        hidden: the width of the shared layer.
        pooling: `max` or `mean`.
        task_size, class_size: the sizes of HGNN's embeddings.
        borrowed_rows: with `prototype`, the weight in rows of what a class draws from other tasks.
        scaling: `auto`, `rows` (deep features, counts), `columns` (mixed units) or `none`.
        backbone: a backbone's name, if `X` is a list of image paths.
        weights: a folder with the backbone's `model.safetensors`; by default the model hub's.
        finetune: train the backbone too.
        batch_norm: whose statistics fine-tuning uses: the `frozen` pretrained ones, or each `batch`'s.
        image_size: the side of the crop that the backbone sees.
        checkpoint_dir: makes `fit` resumable.
        seed: decides the initial weights, the batches and the dropout.
    """

    tasks_: np.ndarray

    def __init__(
        self,
        sharing: str = "auto",
        augment: str = "auto",
        *,
        form: str = "tucker",
        recipe: str = "default",
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        l2: float | None = None,
        dropout: float | None = None,
        graph_layers: int | None = None,
        optimizer: str = "adam",
        hidden: int = 600,
        pooling: str = "max",
        task_size: int = 8,
        class_size: int = 8,
        borrowed_rows: float = 1.0,
        scaling: str = "auto",
        backbone: str | None = None,
        weights: PathLike | None = None,
        finetune: bool = False,
        batch_norm: str = "frozen",
        image_size: int = 224,
        checkpoint_dir: PathLike | None = None,
        seed: int = 0,
    ):
        self.sharing = sharing
        self.augment = augment
        self.form = form
        self.recipe = recipe
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.l2 = l2
        self.dropout = dropout
        self.graph_layers = graph_layers
        self.optimizer = optimizer
        self.hidden = hidden
        self.pooling = pooling
        self.task_size = task_size
        self.class_size = class_size
        self.borrowed_rows = borrowed_rows
        self.scaling = scaling
        self.backbone = backbone
        self.weights = weights
        self.finetune = finetune
        self.batch_norm = batch_norm
        self.image_size = image_size
        self.checkpoint_dir = checkpoint_dir
        self.seed = seed

    def _code_tasks(self, task: Any, rows: int) -> np.ndarray:
        self.tasks_, codes = labels.encode_groups(task, rows, "task")
        return codes

    def _fit(self, recipe: Recipe, rows: TrainingRows, classes: int | None, name: str = "training") -> Any:
        """Trains, and returns the predictor."""
        network, job = plan(recipe, rows, classes, self.seed)
        self.params_, _, self.history_ = self._train(job._replace(name=name), rows)
        self.recipe_ = dataclasses.asdict(recipe)
        x = self._retuned(rows)
        fitted = predictor.build_predictor(network, self.params_, x, rows.y, rows.group)
        return fitted | (
            fit_prototypes(x, rows.y, rows.group, self.borrowed_rows) if recipe.augment == "prototype" else {}
        )

    def _task_codes(self, task: Any, rows: int) -> np.ndarray:
        if task is None and len(self.tasks_) > 1:
            raise InputError(f"say which task each row belongs to; the model knows {listing(self.tasks_)}")
        return np.zeros(rows, np.int32) if task is None else labels.lookup(task, self.tasks_, rows, "task")

    @staticmethod
    def _outputs(fitted: Any, x: Array, task: Array) -> Array:
        raise NotImplementedError

    def _predict(self, X: Any, task: Any) -> np.ndarray:
        x = self._scaled(X)
        return in_batches(self._outputs, self.predictor_, x, self._task_codes(task, len(x)))

    def hidden_features(self, X: Any) -> np.ndarray:
        """The shared layer's output (Eq. 1) for each row."""
        x = self._scaled(X)
        return in_batches(predictor.hidden_features, self.predictor_["shared"], x)

    @property
    def task_attention_(self) -> np.ndarray | None:
        """How much each task (row) draws on each task (column), in the order of `tasks_`."""
        return self.predictor_.get("task_attention")

    @property
    def task_embeddings_(self) -> np.ndarray | None:
        return self.predictor_.get("task_embeddings")


class MultiTaskClassifier(ClassifierMixin, _MultiTask):
    __doc__ = _MultiTask.__doc__
    _NAMES = ("classes_", "tasks_")

    def fit(self, X: Any, y: Any, task: Any = None) -> Self:
        """`task` names each row's task; without it all rows form one."""
        x = self._begin_fit(X)
        self.classes_, codes = labels.encode_classes(y, len(x))
        group = self._code_tasks(task, len(x))
        rows = TrainingRows(self._fit_scaling(x, codes), codes, group, self._paths(X))
        self.predictor_ = self._fit(
            resolve(self.get_params(), rows, len(self.classes_)), rows, len(self.classes_)
        )
        return self

    @staticmethod
    def _outputs(fitted: Any, x: Array, task: Array) -> Array:
        return predictor.predict_probabilities(fitted, x, task)

    def predict_proba(self, X: Any, task: Any = None) -> np.ndarray:
        """Probabilities in the order of `classes_`. With HGNN, Eq. 3's scores rescaled to sum to 1."""
        return self._predict(X, task)

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        best = self.predict_proba(X, task).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, task: Any = None, sample_weight: Any = None) -> float:
        """The share of rows predicted correctly."""
        return labels.accuracy(self.predict_proba(X, task), y, self.classes_, sample_weight)

    @property
    def class_embeddings_(self) -> np.ndarray | None:
        """`[tasks, classes, size]`."""
        return self.predictor_.get("class_embeddings")

    @property
    def class_attention_(self) -> np.ndarray | None:
        """Attention among all pairs of a task and a class, task by task."""
        return self.predictor_.get("class_attention")


class MultiTaskRegressor(RegressorMixin, _MultiTask):
    __doc__ = _MultiTask.__doc__
    _NAMES = ("tasks_",)

    def fit(self, X: Any, y: Any, task: Any = None) -> Self:
        """`task` names each row's task; without it all rows form one."""
        x = self._begin_fit(X)
        targets, group = labels.as_targets(y, len(x)), self._code_tasks(task, len(x))
        centre, spread = target_scales(targets, group)
        standard = ((targets - centre[group]) / spread[group]).astype(np.float32)
        rows = TrainingRows(self._fit_scaling(x, None), standard, group, self._paths(X))
        recipe = resolve(self.get_params(), rows, None)
        blends = recipe.augment == "ridge" and not self.finetune
        fitted = self._fit_blend(recipe, rows) if blends else self._fit(recipe, rows, None)
        self.predictor_ = fitted | {"centre": centre, "spread": spread}
        return self

    def _network_share(self, recipe: Recipe, rows: TrainingRows) -> float:
        """Trains both models on four fifths of each task, and weighs them on the rest."""
        rng, held = np.random.default_rng(self.seed), np.zeros(len(rows.x), bool)
        for members in predictor.task_members(rows.group):
            held[rng.permutation(members)[: len(members) // 5]] = True
        if held.sum() < 10:
            return 0.0
        kept, new = rows.take(~held), rows.take(held)
        network = in_batches(
            predictor.predict_values, self._fit(recipe, kept, None, "trial"), new.x, new.group
        )
        linear = ridge.fit_linear(kept.x, kept.y, predictor.task_members(kept.group))
        return ridge.blend_weight(network[:, 0], linear.predict(new.x, new.group), new.y)

    def _fit_blend(self, recipe: Recipe, rows: TrainingRows) -> dict[str, Any]:
        share = self._network_share(recipe, rows)
        fitted, linear = (
            self._fit(recipe, rows, None),
            ridge.fit_linear(rows.x, rows.y, predictor.task_members(rows.group)),
        )
        self.recipe_["network_share"] = share
        return fitted | {
            "kernel": share * fitted["kernel"],
            "bias": share * fitted["bias"] + (1 - share) * linear.bias[:, None],
            "linear": (1 - share) * linear.kernel,
            "task_attention": np.asarray(cosine_attention(jnp.asarray(linear.kernel), temperature=0.2)),
        }

    @staticmethod
    def _outputs(fitted: Any, x: Array, task: Array) -> Array:
        return predictor.predict_targets(fitted, x, task)

    def predict(self, X: Any, task: Any = None) -> np.ndarray:
        x = self._scaled(X)
        codes = self._task_codes(task, len(x))
        standard = in_batches(predictor.predict_values, self.predictor_, x, codes)[:, 0]
        # Undone in float64: the targets may sit far from zero.
        return standard * self.predictor_["spread"][codes] + self.predictor_["centre"][codes]

    def score(self, X: Any, y: Any, task: Any = None, sample_weight: Any = None) -> float:
        """R² over all rows."""
        predicted = self.predict(X, task)
        return float(r2_score(labels.as_targets(y, len(predicted)), predicted, sample_weight=sample_weight))
