"""TensorFlow Datasets builders for the five benchmarks. They need no TensorFlow.

Importing this module registers them. Each domain is a split.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.types import PathLike
from hgnn_jax.data import benchmarks
from hgnn_jax.data.dataset import Dataset

Examples = Iterator[tuple[int, dict[str, object]]]  # a key and its features


class _ListWriter(tfds.core.ExampleWriter):
    """Hands each shard over as a list, because TFDS 4.9.10's Parquet writer skips rows of an iterator."""

    def write(self, path: PathLike, examples: Iterable[object]) -> object:
        return super().write(path, list(examples))


class _Benchmark(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    CLASSES = 0

    def __init__(self, **kwargs: object):
        # TFDS's default format needs TensorFlow, and ArrayRecord is for Linux only.
        super().__init__(**kwargs | {"file_format": kwargs.get("file_format") or "parquet"})

    def download_and_prepare(
        self, *, download_config: tfds.download.DownloadConfig | None = None, **kwargs: object
    ) -> None:
        config = (download_config or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
        super().download_and_prepare(download_config=config, **kwargs)

    def _example_writer(self) -> tfds.core.ExampleWriter:
        return _ListWriter(self.info.file_format)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(),
            "label": tfds.features.ClassLabel(num_classes=self.CLASSES),
            "path": tfds.features.Text(),
        }
        return self._described(features, ("image", "label"))

    def _described(
        self, features: Mapping[str, object], supervised: tuple[str, str]
    ) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=supervised,
        )

    def _load(self, manager: tfds.download.DownloadManager) -> Dataset:
        manual = None
        if self.MANUAL_DOWNLOAD_INSTRUCTIONS:
            with contextlib.suppress(AssertionError):  # how TFDS says that the folder is absent or empty
                manual = Path(manager.manual_dir, self.name)
        try:
            return benchmarks.load(self.name, manual if manual and manual.is_dir() else None)
        except InputError as error:
            raise InputError(f"{error}. {self.MANUAL_DOWNLOAD_INSTRUCTIONS or ''}") from error

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        data = self._load(dl_manager)
        if data.is_images:
            names = sorted(set(data.labels()), key=lambda name: (len(name) if name.isdigit() else 0, name))
            self.info.features["label"].names = names
        return {name: self._generate_examples(data.only(name)) for name in data.names}

    def _generate_examples(self, data: Dataset) -> Examples:
        for i, (file, label, path) in enumerate(
            zip(data.x, data.labels(), np.asarray(data.path), strict=True)
        ):
            yield i, {"image": file, "label": label, "path": path}


class OfficeCaltech(_Benchmark):
    """Office-Caltech-10 (Gong et al., 2012): 2,533 images of 10 classes in 4 domains."""

    CLASSES = 10


class Office31(_Benchmark):
    """Office-31 (Saenko et al., 2010): 4,110 images of 31 classes in 3 domains."""

    CLASSES = 31


class OfficeHome(_Benchmark):
    """Office-Home: 15,588 images of 65 classes in 4 domains."""

    CLASSES = 65
    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
    Get Office-Home from its authors (non-commercial research terms), and put its folders
    Art, Clipart, Product and Real World in `manual_dir/office_home`."""


class Imageclef(_Benchmark):
    """ImageCLEF-DA: 2,400 images of 12 classes in 4 domains."""

    CLASSES = 12
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put the folders b, c, i, p and list in `manual_dir/imageclef`."


class Sarcos(_Benchmark):
    """SARCOS (Vijayakumar and Schaal): 2,000 rows for each of a robot arm's 7 torques."""

    def _info(self) -> tfds.core.DatasetInfo:
        features = {"inputs": tfds.features.Tensor(shape=(21,), dtype=np.float32), "torque": np.float32}
        return self._described(features, ("inputs", "torque"))

    def _generate_examples(self, data: Dataset) -> Examples:
        for i, (inputs, torque) in enumerate(zip(data.x, data.labels(), strict=True)):
            yield i, {"inputs": inputs.astype(np.float32), "torque": np.float32(torque)}
