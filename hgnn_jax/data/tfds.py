"""Image classification sets that TFDS has prepared, read from their files alone."""

import dataclasses
import hashlib
import importlib.util
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.io.files import cache_folder, write_atomically
from hgnn_jax.core.io.progress import progress
from hgnn_jax.data.dataset import Dataset, combine, repeated

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetInfo


def _prepared_folder(name: str) -> Path:
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    base, _, version = name.partition(":")
    found = [file.parent for file in (root / base).glob("**/dataset_info.json")]
    found = [f for f in found if f.name.replace(".", "").isdigit() and version in ("", f.name)]
    if not found:
        raise InputError(f"tfds:{name} is not prepared in {root}; prepare it with TFDS, or set TFDS_DATA_DIR")
    if len(configs := {folder.parent.name for folder in found}) > 1:
        raise InputError(
            f"tfds:{name} has configurations {listing(sorted(configs))}; write tfds:{base}/CONFIG"
        )
    return max(found, key=lambda folder: [int(part) for part in folder.name.split(".")])


def _records(file: Path) -> Iterator[bytes]:
    """The serialised examples of one shard. TFDS's own TFRecord reader needs TensorFlow."""
    if ".parquet" in file.name:
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(64):
            yield from batch.column(0).to_pylist()
    elif ".array_record" in file.name:
        from array_record.python.array_record_module import ArrayRecordReader

        reader = ArrayRecordReader(str(file))
        yield from (reader.read() for _ in range(reader.num_records()))
    else:
        with file.open("rb") as stream:
            while header := stream.read(12):  # a length and its checksum, the record, and its checksum
                yield stream.read(struct.unpack("<Q", header[:8])[0] + 4)[:-4]


def _keys(info: "DatasetInfo", name: str) -> tuple[str, str]:
    from tensorflow_datasets import features

    keys = []
    for kind in (features.Image, features.ClassLabel):
        fitting = [key for key, feature in info.features.items() if isinstance(feature, kind)]
        fitting = [key for key in fitting if key in (info.supervised_keys or ())] or fitting
        if len(fitting) != 1:
            raise InputError(
                f"tfds:{name} is not an image classification set: it has {listing(info.features)}"
            )
        keys.append(fitting[0])
    return keys[0], keys[1]


def _read_split(info: "DatasetInfo", folder: Path, split: str, name: str) -> Dataset:
    """Unpacks a split's images into the cache, so that they stream like any others."""
    from tensorflow_datasets.proto import tf_example_pb2

    image_key, label_key = _keys(info, name)
    classes, files, labels = info.features[label_key].names, [], []
    with progress(info.splits[split].num_examples, f"reading {split}", "image") as bar:
        for shard in info.splits[split].filenames:
            try:
                for record in _records(folder / shard):
                    example = tf_example_pb2.Example.FromString(record).features.feature
                    content, label = (
                        example[image_key].bytes_list.value[0],
                        example[label_key].int64_list.value[0],
                    )
                    file = cache_folder() / "tfds" / hashlib.sha256(content).hexdigest()[:32]
                    if not file.exists() or file.read_bytes() != content:
                        write_atomically(file, content)
                    files.append(file)
                    labels.append(classes[label] if label >= 0 else None)
                    bar.update()
            except OSError:
                raise
            except Exception as error:  # protobuf, Arrow and struct each have their own
                raise InputError(f"{folder / shard} is truncated or damaged") from error
    if len(files) != (expected := info.splits[split].num_examples):
        raise InputError(
            f"{folder} holds {len(files):,} of the {expected:,} records of {split}; prepare it again. TFDS "
            "4.9.10 loses records when it writes Parquet: use file_format='array_record'"
        )
    paths = np.array([f"{split}/{i:07d}" for i in range(len(files))], object)
    x, y = np.array(list(map(str, files)), object), np.array(labels, object)
    data = Dataset(x, y if any(labels) else None, repeated(split, len(x)), name, paths, "classification")
    return data.take(np.argsort(x, kind="stable"))


def read_tfds(spec: str) -> Dataset:
    """The images of `NAME[/CONFIG][:VERSION][@SPLIT]`: by default `train`, or else each split as a domain."""
    if importlib.util.find_spec("tensorflow_datasets") is None:
        raise InputError(
            f"tfds:{spec} needs TensorFlow Datasets: pip install tensorflow-datasets; "
            "if that fails, use Python 3.14 or older"
        )
    import tensorflow_datasets as tfds

    name, _, split = spec.partition("@")
    folder = _prepared_folder(name)
    info = tfds.builder_from_directory(folder).info
    if split and split not in info.splits:
        raise InputError(f"tfds:{name} has no split {split!r}; it has {listing(info.splits)}")
    splits = [split] if split else ["train"] if "train" in info.splits else sorted(info.splits)
    data = combine([_read_split(info, folder, part, name) for part in splits], f"tfds:{spec}")
    return dataclasses.replace(data, domain=repeated(name, len(data))) if splits == ["train"] else data
