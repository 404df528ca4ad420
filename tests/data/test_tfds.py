"""The TensorFlow Datasets builders and reader."""

import os
import struct
import sys
from pathlib import Path

import pytest
from pyarrow import parquet

from hgnn_jax.data.reading import read
from tests.helpers import office_home_tree
from tests.needs import require_module

pytestmark = pytest.mark.slow


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    require_module("tensorflow_datasets", "TensorFlow Datasets is not installed")
    import tensorflow_datasets

    import hgnn_jax.data.tfds_builders  # noqa: F401

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    return tensorflow_datasets


def test_tfds_serves_the_real_office_caltech_and_sarcos(tfds, real_data, monkeypatch):
    monkeypatch.setenv("HGNN_JAX_DATA", str(real_data))
    splits = tfds.data_source("office_caltech", try_gcs=False, data_dir=os.environ["TFDS_DATA_DIR"])
    assert {name: len(split) for name, split in splits.items()} == {
        "amazon": 958,
        "caltech": 1123,
        "dslr": 157,
        "webcam": 295,
    }
    assert splits["dslr"][0]["image"].shape[2] == 3
    assert tfds.data_source("sarcos", split="torque_7", try_gcs=False, data_dir=os.environ["TFDS_DATA_DIR"])[
        1999
    ]["inputs"].shape == (21,)
    assert "tensorflow" not in sys.modules


def test_the_command_trains_from_a_manually_downloaded_tfds_set(tfds, cli, random_weights, tmp_path):
    tree = office_home_tree(tmp_path / "tfds/downloads/manual/office_home", classes=65, each=1)
    tfds.builder("office_home", try_gcs=False, data_dir=os.environ["TFDS_DATA_DIR"]).download_and_prepare()
    art, original = read("tfds:office_home@art"), read(tree / "Art")
    assert (list(art.row_keys()), list(art.y)) == (list(original.row_keys()), list(original.y))
    images = [
        "--backbone",
        "resnet18",
        "--weights",
        random_weights,
        "--image-size",
        32,
        "--method",
        "source_only",
    ]
    assert "65 classes" in cli(
        "adapt", "tfds:office_home@art", "tfds:office_home@product", *images, "--steps", 5, "--out", "run"
    )
    cli("multitask", "tfds:absent", "--out", "never", fails="not prepared")
    (shard,) = tmp_path.glob("tfds/office_home/*/*-art.parquet*")
    parquet.write_table(parquet.read_table(shard).slice(5), shard)
    cli("multitask", "tfds:office_home@art", "--out", "never", fails="60 of the 65 records")


def test_without_tfds_its_sets_are_refused_in_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    cli("multitask", "tfds:office31", "--out", "never", fails="tfds:office31 needs TensorFlow Datasets")
    assert not Path("never").exists()


def test_tfrecord_shards_need_no_tensorflow(tmp_path):
    from hgnn_jax.data.tfds import _records

    shard = Path(tmp_path, "set-train.tfrecord-00000-of-00001")
    shard.write_bytes(
        b"".join(struct.pack("<Q", len(r)) + b"crc1" + r + b"crc2" for r in (b"one", b"second"))
    )
    assert list(_records(shard)) == [b"one", b"second"]
