"""Models and checkpoints in earlier formats, read into today's parts.

Format 1 has a `predictor` of nested arrays, whose keys say what kind of model it is. Up to format 5 there
was no schema: the encoder had each column's `kind`, and a `file_layout` had the roles. Formats 7 to 11
added parts, and fields whose defaults give what earlier models did; 10 dropped those of `_RETIRED`.

A fit that began before the schema must see its rows as it saw them, to resume. Where `predates_schema` finds
one, `Options.resumes_older_run` and `TableEncoder.sorts_columns` see to that.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from hgnn_jax.core.defaults import HIDDEN
from hgnn_jax.core.io.files import output_path
from hgnn_jax.core.io.folders import recorded_settings
from hgnn_jax.core.parts import Part, static, static_dict
from hgnn_jax.core.types import JsonObject, Params, PathLike, PyTree
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.choice import choose_encoder
from hgnn_jax.encoders.images import Images
from hgnn_jax.encoders.labels.targets import Classes, Target, Values
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.sparse import SparseEncoder
from hgnn_jax.encoders.table.columns import ColumnEncoder
from hgnn_jax.encoders.table.encoder import TableEncoder, TrainingStatistics
from hgnn_jax.estimators.preprocessing import Preprocessed
from hgnn_jax.estimators.state import EstimatorState
from hgnn_jax.estimators.task_columns import with_types
from hgnn_jax.methods.adaptation.adversarial import Bottleneck
from hgnn_jax.methods.adaptation.novelty.base import Novelty
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.methods.models import Blend, Model
from hgnn_jax.methods.multitask.prototypes import Prototypes
from hgnn_jax.methods.multitask.ridge import TaskLinear
from hgnn_jax.methods.multitask.table.blending import LabelBlend
from hgnn_jax.methods.multitask.task_heads import TaskHeads
from hgnn_jax.methods.whitening import Whitening
from hgnn_jax.schema.cells import MISSING, letters_in
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from hgnn_jax.training.loop import History

FORMER_BACKBONE = "resnet50"  # the commands' default up to format 10
# By part: the fields that served only a rule of thumb for drift.
_RETIRED = {"habits": "ranges", "table_encoder": "rare", "columns": "rare", "n_grams": "singles"}


def without_retired_fields(packed: object) -> object:
    """The JSON of a model, less the fields that today's parts lack."""
    if isinstance(packed, list):
        return list(map(without_retired_fields, packed))
    if not isinstance(packed, dict):
        return packed
    retired = _RETIRED.get(packed.get("$part", ""))
    return {name: without_retired_fields(item) for name, item in packed.items() if name != retired}


class TwoSided(Model, saved_as="two_sided"):
    """Format 1's `centred`, whose gain and offset went into a copy of the layers and cannot be got back."""

    for_sources: Model
    for_target: Model
    target_group: int = static()

    def features(self, x: Array, group: Array) -> Array:
        in_target = (group == self.target_group)[:, None]
        return jnp.where(in_target, self.for_target.features(x, group), self.for_sources.features(x, group))

    def outputs(self, x: Array, group: Array) -> Array:
        in_target = (group == self.target_group)[:, None]
        return jnp.where(in_target, self.for_target.outputs(x, group), self.for_sources.outputs(x, group))


class TwoBlends(Model, saved_as="new_task"):
    """Format 8's answer for a new task: the mean of two sets of members, both under the second's weights."""

    known: LabelBlend
    new: LabelBlend

    takes_unknown_task: ClassVar[bool] = True

    def outputs(self, x: Array, group: Array) -> Array:
        reweighed = dataclasses.replace(self.known, weights=self.new.weights)
        for_new = (reweighed.outputs(x, group) + self.new.outputs(x, group)) / 2
        return jnp.where(group[:, None] < len(self.known.shift) - 1, self.known.outputs(x, group), for_new)

    def features(self, x: Array, group: Array) -> Array:
        return self.known.features(x, group)


class _FileLayout(Part, saved_as="file_layout"):
    label: str | None = static()
    task: str | None = static()
    ignore: tuple[str, ...] = static()
    columns: tuple[str, ...] = static()
    labels: tuple[str, ...] = static(default=())

    def roles(self) -> Schema:
        labels = [self.label] if self.label else self.labels
        named = [with_role(name, "label", label_index=i) for i, name in enumerate(labels)]
        named += [with_role(self.task, "task")] if self.task else []
        named += [with_role(name, "ignored") for name in self.ignore]
        return Schema.of_features(self.columns).updated(named) if self.columns else Schema(tuple(named))


class _Columns(Encoder, saved_as="columns"):
    """The `TableEncoder` up to format 5. Before format 4, columns were only numbers or categories."""

    names: list[str] | None = static(default=None)
    fill: Sequence[float] = static(default=())
    flagged: Sequence[int] = static(default=())
    categories: dict[str, list[str]] = static_dict()  # with an entry for every column that is no number
    empty: Sequence[str] = static(default=())
    settled: dict[str, JsonObject] = static_dict()
    text_encoder: str | None = static(default=None)
    coders: Sequence[ColumnEncoder] = ()
    habits: TrainingStatistics | None = None

    def _column(self, name: str, is_from_file: bool) -> Column:
        plain = "empty" if name in self.empty else "category" if name in self.categories else "number"
        saved: JsonObject = {"kind": plain} | self.settled.get(name, {})
        coders = [coder for coder in self.coders if coder.name == name]
        kind = "id" if self.categories.get(name) == [] and not coders else saved["kind"]
        known = {*self.categories.get(name, ()), *(word for c in coders for word in getattr(c, "known", ()))}
        words = MISSING if kind == "text" and not is_from_file else sorted(known & set(MISSING))
        return Column(
            name,
            type=kind,
            read_as="as in training",
            why="an earlier release decided it",
            decimal=saved.get("decimal"),
            largest=saved.get("largest"),
            order=saved.get("order"),
            units=tuple(saved.get("units", ())),
            order_is_guess=saved.get("is_guess", False),
            words=tuple(words),
            letters=letters_in([*known, *map(str.upper, known)]),
        )

    def upgraded(self, is_from_file: bool) -> TableEncoder:
        names = self.names or ()
        return TableEncoder(
            Schema(tuple(self._column(name, is_from_file) for name in names)),
            numeric=[name for name in names if name not in self.categories],
            fill=self.fill,
            flagged=self.flagged,
            categories={name: known for name, known in self.categories.items() if known},
            derived=self.coders,
            statistics=self.habits,
        )


class _State(Part, saved_as="learnt"):
    """The `EstimatorState` up to format 5."""

    encoder: Encoder
    scaling: Scaling
    groups: np.ndarray = static()
    model: Model
    target: Target
    diagnostics: Diagnostics
    params: PyTree
    history: History
    recipe: JsonObject = static()
    file_layout: _FileLayout | None = None
    novelty: Novelty | None = None


def from_version_5(state: _State) -> EstimatorState:
    fields = dict(vars(state))
    layout, features = fields.pop("file_layout"), Schema()
    if isinstance(state.encoder, _Columns):
        fields["encoder"] = state.encoder.upgraded(
            is_from_file=bool(layout and (layout.label or layout.labels))
        )
        features = fields["encoder"].schema
    return EstimatorState(**fields, schema=with_types(layout.roles(), features) if layout else features)


def settings_from_version_5(settings: JsonObject) -> JsonObject:
    """The settings, with None for a `hidden` that was left at its default of the time."""
    return settings | {"hidden": None} if settings.get("hidden") == HIDDEN else settings


def predates_schema(folder: PathLike) -> bool:
    """Whether a release without the schema began this checkpoint folder, or this command's output folder."""
    found = recorded_settings(output_path(folder))
    return bool(found) and "column_types" not in found


def predates_siglip(folder: PathLike) -> bool:
    """Whether a run on images began in this output folder with `FORMER_BACKBONE`, which it did not record."""
    return recorded_settings(output_path(folder)).get("backbone", "") is None


def in_given_order(settings: EncoderSettings, X: object) -> EncoderSettings:
    """The settings for an older checkpoint, whose weights expect all of a table's columns, unsorted."""
    settings = dataclasses.replace(settings, time=None, subject=None)
    if not isinstance(encoder := choose_encoder(settings, X), TableEncoder):
        return settings
    return dataclasses.replace(settings, encoder=dataclasses.replace(encoder, sorts_columns=False))


def checkpoint_identity(settings: JsonObject, preprocessed: Preprocessed) -> tuple[JsonObject, str]:
    """The settings as an older checkpoint has them, and the prefix of its jobs' names.

    The first release had neither derived features nor bounds. Under these names its jobs start again.
    """
    if "hidden" in settings:
        settings = settings | {"hidden": settings["hidden"] or HIDDEN}
    encoder = preprocessed.encoder
    is_derived = isinstance(encoder, SparseEncoder)
    if isinstance(encoder, TableEncoder):
        is_derived = bool(encoder.derived) or any(column.type == "id" for column in encoder.schema.columns)
    return settings, "derived-" * is_derived + "bounded-" * preprocessed.was_bounded


def _names(stored: JsonObject) -> np.ndarray:
    return np.array(stored["values"], stored["dtype"])


def _encoder(index: JsonObject, stored: Params) -> Encoder:
    if "columns" in index:
        return _Columns(**index["columns"])
    return Images(**index["backbone"], tuned=stored.get("backbone"))


def _target(index: JsonObject, predictor: Params) -> Target:
    if index["estimator"] == "MultiTaskRegressor":
        return Values(predictor["centre"], predictor["spread"])
    return Classes(_names(index["classes"]))


def _adapter_model(index: JsonObject, stored: Params) -> Model:
    model = Bottleneck.of(stored["predictor"])
    if index["recipe"]["method"] != "centred":
        return model
    return TwoSided(Bottleneck.of(stored["params"]), model, target_group=len(index["domains"]["values"]))


def _multitask_model(predictor: Params) -> Model:
    shared = predictor["shared"]
    heads = TaskHeads(
        shared["kernel"], shared["bias"], predictor["kernel"], predictor["bias"], predictor.get("table")
    )
    if "prototypes" in predictor:
        stored = predictor["prototypes"]
        prototypes = Prototypes(Whitening(stored["axes"], stored["damping"]), stored["embeddings"])
        return Blend((heads, prototypes), np.array([1, stored["weight"][0]], np.float32))
    if "linear" in predictor:  # the shares are in the kernels already, and both biases in the heads'
        linear = TaskLinear(predictor["linear"], np.zeros(len(predictor["linear"]), np.float32))
        return Blend((heads, linear), np.ones(2, np.float32))
    return heads


def _file_layout(stored: JsonObject | None) -> _FileLayout | None:
    if stored is None:
        return None
    return _FileLayout(stored["label"], stored["task"], tuple(stored["ignore"]), tuple(stored["layout"]))


def from_version_1(index: JsonObject, arrays: Mapping[str, np.ndarray]) -> "_State":
    """The state as format 5 has it, from the contents of `model.json` and the arrays by name."""
    stored = traverse_util.unflatten_dict(dict(arrays), sep="/")
    predictor, scaling = stored["predictor"], stored["scaling"]
    adapts = index["estimator"] == "DomainAdapter"
    return _State(
        _encoder(index, stored),
        Scaling(scaling["mean"], scaling["scale"], by_row="by_row" in scaling, root="root" in scaling),
        _names(index["domains" if adapts else "tasks"]),
        _adapter_model(index, stored) if adapts else _multitask_model(predictor),
        _target(index, predictor),
        Diagnostics(
            task_attention=predictor.get("task_attention"),
            task_embeddings=predictor.get("task_embeddings"),
            class_attention=predictor.get("class_attention"),
            class_embeddings=predictor.get("class_embeddings"),
            off_diagonal=predictor.get("off_diagonal"),
        ),
        stored["params"],
        stored["history"],
        index["recipe"],
        _file_layout(index["file_layout"]),
    )
