"""Saved files: those of every format version open, and damaged ones say so."""

import json
import re
import shutil

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, load
from hgnn_jax.core.io.files import to_json
from hgnn_jax.core.io.serialization import pack, unpack
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.base import Layout
from hgnn_jax.estimators import storage
from hgnn_jax.estimators.base import raw_answers
from hgnn_jax.training.arrays import load_arrays
from tests.fixtures import make
from tests.helpers import ROOT, assert_trees_close, blobs, steps_trained
from tests.texts import write_bert

FIXTURES = ROOT / "tests" / "fixtures"
VERSIONS = [FIXTURES / f"v{n}" for n in range(1, storage.FORMAT_VERSION + 1)]


def everything(model):
    names = [
        "params_",
        "history_",
        "task_attention_",
        "task_embeddings_",
        "class_attention_",
        "class_embeddings_",
    ]
    return {name: getattr(model, name, None) for name in names}


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_models_of_every_format_version_open_and_save_again(folder, tmp_path):
    for name, values in json.loads((folder / "expected.json").read_text()).items():
        model = load(folder / name)
        np.testing.assert_allclose(make.outputs(model), values, atol=1e-4)
        model.save(tmp_path / name)
        again = load(tmp_path / name)
        np.testing.assert_array_equal(make.outputs(again), make.outputs(model))
        assert_trees_close(everything(again), everything(model), 0)
        assert (again.recipe_, again.get_params()) == (model.recipe_, model.get_params())


def test_a_version_3_model_keeps_its_labels_its_rule_and_its_unknown_task():
    expected = json.loads((FIXTURES / "v3" / "decisions.json").read_text())
    for name, decisions in expected.items():
        assert load(FIXTURES / "v3" / name).predict(make.WILD, "new").tolist() == decisions


def test_a_version_3_adapter_keeps_its_novelty_and_its_estimates():
    for name, values in json.loads((FIXTURES / "v3" / "targets.json").read_text()).items():
        np.testing.assert_allclose(make.on_target(load(FIXTURES / "v3" / name)), values, atol=1e-3)
    with pytest.raises(InputError, match="fit it again"):
        load(FIXTURES / "v1" / "rada").novelty(make.X)


@pytest.mark.parametrize("version", ["v4", "v6", "v7", "v8", "v9", "v10"])
def test_models_read_every_kind_of_column_as_they_did(tmp_path, version):
    write_bert(tmp_path)
    inputs = make.inputs_of_every_kind()
    for name, values in json.loads((FIXTURES / version / "kinds.json").read_text()).items():
        model = load(FIXTURES / version / name, weights=tmp_path)
        np.testing.assert_allclose(raw_answers(model, inputs[name][:20]), values, rtol=1e-5, atol=1e-4)


def test_a_version_10_model_keeps_its_intervals_its_background_and_its_summaries():
    inputs = make.inputs_of_every_kind()
    for name, values in json.loads((FIXTURES / "v10" / "acting.json").read_text()).items():
        found = make.to_act_on(load(FIXTURES / "v10" / name), inputs[name])
        np.testing.assert_allclose(found, values, rtol=1e-4, atol=1e-3)


def test_version_11_models_keep_their_names_temperatures_novelty_and_labelled_rows():
    for name, values in json.loads((FIXTURES / "v11" / "features.json").read_text()).items():
        np.testing.assert_allclose(make.on_features(load(FIXTURES / "v11" / name)), values, atol=1e-4)


@pytest.mark.parametrize("version", ["v1", "v5"])
@pytest.mark.parametrize("method", ["predict_set", "explain", "drift"])
def test_a_released_model_says_what_it_cannot_do(version, method):
    with pytest.raises(InputError, match=r"saved by an earlier release.*fit it again"):
        getattr(load(FIXTURES / version / "rada"), method)(make.X)


def test_a_version_1_model_opens_whole():
    folder = FIXTURES / "v1" / "hgnn"
    index, model = json.loads((folder / "model.json").read_text()), load(folder)
    stored = load_arrays(folder / "arrays", index["arrays"])
    kept = [leaf.tobytes() for leaf in jax.tree.leaves(model.learnt_)]
    assert len(stored) == 25 and all(array.tobytes() in kept for array in stored.values())
    since = {"encoder": None, "class_weight": None, "metric": "accuracy", "unknown_task": "error"}
    since |= {"text_encoder": None, "task": None, "finetune_steps": None, "preprocessing": "standard"}
    since |= {"column_types": None, "missing": None, "sentinels": "auto", "label_scale": "auto"}
    since |= {"time": "auto", "subject": "auto", "calibration": "auto", "class_names": "auto"}
    assert model.recipe_ == index["recipe"] and model.get_params() == index["settings"] | since
    for name in ("task_attention", "task_embeddings", "class_attention", "class_embeddings"):
        np.testing.assert_array_equal(getattr(model, f"{name}_"), stored[f"predictor/{name}"])


def test_a_version_1_centred_model_still_tells_its_sides_apart(tmp_path):
    expected = json.loads((FIXTURES / "v1-centred" / "expected.json").read_text())
    load(FIXTURES / "v1-centred" / "model").save(tmp_path)
    for model in (load(FIXTURES / "v1-centred" / "model"), load(tmp_path)):
        found = {
            "sources": model.predict_proba(make.X, make.FRAME.site),
            "target": model.predict_proba(make.X),
            "source features": model.transform(make.X, make.FRAME.site),
            "target features": model.transform(make.X),
        }
        assert_trees_close(found, {name: np.array(values) for name, values in expected.items()}, 1e-5)


def test_a_table_models_checkpoint_from_before_the_schema_resumes(tmp_path):
    folder, x = FIXTURES / "v5-table-checkpoint", np.sin(np.arange(120.0)).reshape(40, 3)
    checkpoint = shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint")
    with steps_trained() as steps:
        model = MultiTaskClassifier(augment="table", steps=50, hidden=2, checkpoint_dir=checkpoint)
        model.fit(x, x[:, 0] > 0, np.arange(40) % 2)
    assert steps == list(range(25, 50))
    np.testing.assert_allclose(
        model.history_["loss"], json.loads((folder / "expected.json").read_text()), atol=1e-4
    )


def test_version_1_checkpoints_resume_and_feature_files_open(tmp_path):
    folder = FIXTURES / "v1"
    with steps_trained() as steps:
        resumed = make.resumable(shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint"))
    expected = json.loads((folder / "expected.json").read_text())["rada"]
    np.testing.assert_allclose(make.outputs(resumed), expected, atol=1e-3)
    assert steps == list(range(100, 200)) and list(read(folder / "features.npz").y) == ["a", "b"]


def test_a_part_comes_back_as_it_was_or_is_refused():
    value = {
        "$part": "a column's name",
        "a/b": np.ones(2),
        "a": {"b": np.zeros(2, np.float32), 7: (None, 1.5, [np.array(["x", 3], object)])},
        "empty": np.ones((0, 3)),
        "scalar": np.array(2, np.int8),
    }
    arrays = {}
    packed = json.loads(to_json(pack(value, arrays)))
    assert repr(unpack(packed, arrays)) == repr(value) and len(arrays) == 2
    for odd in (len, {1}, Layout(3)):
        with pytest.raises(InputError, match="cannot save odd"):
            pack({"odd": odd}, {})


@pytest.mark.parametrize("augment", ["hgnn", "auto"])
def test_a_round_trip_keeps_everything_but_the_training_rows(augment, tmp_path):
    x, y, task = blobs(122)
    model = MultiTaskClassifier(augment=augment, steps=100, hidden=16, learning_rate=0.02).fit(
        x, y - 1, task / 2
    )
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params() and loaded.classes_.dtype == model.classes_.dtype
    np.testing.assert_array_equal(loaded.predict_proba(x, task / 2), model.predict_proba(x, task / 2))
    by_row = [leaf for leaf in jax.tree.leaves(loaded.learnt_) if {61, 122} & set(np.shape(leaf))]
    of_errors = jax.tree.leaves([own.scores for own in loaded.learnt_.calibration.labels[0].values()])
    assert all(leaf.ndim == 1 and any(leaf is own for own in of_errors) for leaf in by_row)
    np.testing.assert_array_equal(loaded.predict_set(x, task=task / 2), model.predict_set(x, task=task / 2))
    pd.testing.assert_frame_equal(loaded.explain(x[:5], task[:5] / 2), model.explain(x[:5], task[:5] / 2))
    pd.testing.assert_frame_equal(loaded.drift(x + 1, task / 2), model.drift(x + 1, task / 2))
    with pytest.raises(InputError, match="already holds"):
        model.save(tmp_path / "model")


@pytest.mark.slow
def test_a_model_of_format_5_keeps_its_preprocessing(tmp_path):
    paths, weights = make.for_pictures(tmp_path)
    found = load(FIXTURES / "v5" / "pictures", weights=weights).predict_proba(paths)
    np.testing.assert_allclose(found, json.loads((FIXTURES / "v5" / "pictures.json").read_text()), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda data: data[:100], "damaged"),
        (
            "model.json",
            lambda data: re.sub(rb'"format_version": \d+', b'"format_version": 99', data),
            "version 99, newer",
        ),
        ("model.json", lambda data: data.replace(b'"fill"', b'"full"'), "missing or wrong entry"),
        ("arrays/**/d/*", lambda data: data[: len(data) // 2], "damaged"),
    ],
)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_damaged_and_newer_models(tmp_path, version, file, change, message):
    folder = shutil.copytree(version / "rada", tmp_path / "model")
    for path in folder.glob(file):
        path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(folder)


def test_an_older_model_gets_a_schema_and_finds_its_columns_by_name():
    model, x = load(FIXTURES / "v4" / "columns"), make.inputs_of_every_kind()["columns"][:20]
    assert model.schema_.type.to_dict() == {
        "id": "id",
        "when": "date",
        "weight": "number",
        "lead": "mixed",
        "shop": "category",
        "review": "text",
    }
    np.testing.assert_array_equal(model.predict(pa.table(x.iloc[:, ::-1])), model.predict(x))


@pytest.mark.slow
def test_a_command_that_began_before_the_schema_finishes(cli):
    shutil.copytree(FIXTURES / "v5-run", "run")
    flags = "--augment", "none", "--steps", 10, "--hidden", 3, "--seeds", 1, "--out", "run"
    make.dated_table().assign(a=0).to_csv("t.csv", index=False)
    cli("multitask", "t.csv", *flags, fails="holds a different run")
    make.dated_table().to_csv("t.csv", index=False)
    assert "Did it help" in cli("multitask", "t.csv", *flags)
    assert list(load("run").tasks_) == sorted(map(str, range(12)))  # the order that its checkpoints have
