"""Saved files: those of every format version open, and damaged ones say so."""

import json
import shutil

import jax
import numpy as np
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, load
from hgnn_jax.data.reading import read
from hgnn_jax.estimators import storage
from tests.fixtures import make
from tests.helpers import ROOT, blobs

VERSIONS = [ROOT / "tests" / "fixtures" / f"v{n}" for n in range(1, storage.FORMAT_VERSION + 1)]


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_files_of_every_format_version_open(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    for name, values in expected.items():
        np.testing.assert_allclose(make.outputs(load(folder / name)), values, atol=1e-4)
    assert list(read(folder / "features.npz").y) == ["a", "b"]
    resumed = make.resumable(shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint"))
    np.testing.assert_allclose(make.outputs(resumed), expected["rada"], atol=1e-3)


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
    assert not any(
        {61, 122} & set(a.shape) for a in jax.tree.leaves(storage.read_model(tmp_path / "model")[1])
    )
    with pytest.raises(InputError, match="already holds"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda data: data[:100], "damaged"),
        (
            "model.json",
            lambda data: data.replace(b'"format_version": 1', b'"format_version": 99'),
            "version 99, newer",
        ),
        ("model.json", lambda data: data.replace(b'"classes"', b'"klasses"'), "missing or wrong entry"),
        ("arrays/**/d/*", lambda data: data[: len(data) // 2], "damaged"),
    ],
)
def test_damaged_and_newer_models(tmp_path, file, change, message):
    folder = shutil.copytree(VERSIONS[0] / "rada", tmp_path / "model")
    for path in folder.glob(file):
        path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(folder)
