"""The papers' benchmarks: where to find them, and how to tell that a copy is the real thing."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.buckets import local_path
from hgnn_jax.core.io.files import cache_folder, digest
from hgnn_jax.core.notes import log
from hgnn_jax.data.benchmarks.download import download
from hgnn_jax.data.dataset import Dataset, combine, repeated
from hgnn_jax.data.digits import load_digits
from hgnn_jax.data.options import Options
from hgnn_jax.data.paths import read_path

_SARCOS_FILES = {
    "sarcos_inv.mat": "b8a249733253ba6097372fedee7696833fcf30de42037d5b4a7227f21a6d1d97",
    "sarcos_inv_test.mat": "161a59b5c3b4f4b404584323f181607b2acbe620eb134dc720760dc3f38f5cec",
}


@dataclasses.dataclass(frozen=True)
class Benchmark:
    name: str
    layout: str  # what to tell someone who must supply it
    sizes: dict[str, int]
    digest: str | None = None  # of the images and their grouping into classes and domains
    url: str | None = None
    inner: str | None = None  # the data's folder inside the archive


BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark(
            "office_caltech",
            "folders amazon, caltech, dslr and webcam, each with a folder per class",
            {"amazon": 958, "caltech": 1123, "dslr": 157, "webcam": 295},
            "d31c20bf22d0eccc",
            "https://codeload.github.com/ChristophRaab/Office_Caltech_DA_Dataset/zip/"
            "91ad5c3f5b7b205083692e2aa62630692596cb1a",
            "",
        ),
        Benchmark(
            "office31",
            "folders amazon, dslr and webcam, each with a folder per class",
            {"amazon": 2817, "dslr": 498, "webcam": 795},
            "bc6e888c742a7ab3",
            "https://codeload.github.com/syorami/DDC-transfer-learning/zip/"
            "9090f7fdd7c149c6158c5145b516abee97bb0944",
            "data/Office31",
        ),
        Benchmark(
            "office_home",
            "folders Art, Clipart, Product and Real World, from its authors",
            {"art": 2427, "clipart": 4365, "product": 4439, "real_world": 4357},
        ),
        Benchmark("imageclef", "folders b, c, i, p and list/{b,c,i,p}List.txt", dict.fromkeys("bcip", 600)),
        Benchmark(
            "sarcos",
            "sarcos_inv.mat or sarcos_inv_test.mat",
            {},
            url="http://www.gaussianprocess.org/gpml/data/sarcos_inv.mat",
        ),
    )
}
NAMES = ("digits", *BENCHMARKS)


def content_digest(data: Dataset) -> str:
    """A digest of the images and their grouping. It ignores names, which differ between copies."""
    keys, labels = data.row_keys(), data.labels()
    cells = {(domain, label) for domain, label in zip(data.domain, labels, strict=True)}
    return digest(sorted(digest(np.sort(keys[(data.domain == d) & (labels == k)])) for d, k in cells))


def _read_images(benchmark: Benchmark, path: Path, verify: bool) -> Dataset:
    """Reads images, or features computed from them, under the benchmark's own domain names."""
    data = read_path(path, Options())
    plain = {name: name.lower().replace(" ", "_").replace("realworld", "real_world") for name in data.names}
    known = {
        name: next((d for d in benchmark.sizes if text.startswith(d)), text) for name, text in plain.items()
    }
    if len(set(known.values())) == len(known):
        data = dataclasses.replace(data, domain=np.array([known[name] for name in data.domain], object))
    sizes = {name: int((data.domain == name).sum()) for name in data.names}
    checkable = benchmark.digest is not None and data.is_images
    problem = None
    if sizes != benchmark.sizes:
        problem = f"it has {sizes} rows, not {benchmark.sizes}"
    elif checkable and content_digest(data) != benchmark.digest:
        problem = "some images are altered or in other folders"
    if problem and verify and checkable:
        raise InputError(f"{path} is not {benchmark.name}: {problem}. Replace it, or add --unverified")
    if problem:
        log.warning("%s is not the published %s: %s", path, benchmark.name, problem)
    return dataclasses.replace(data, kind="classification")


def sarcos_table(path: Path, verify: bool = True) -> np.ndarray:
    """The rows of 21 inputs and 7 torques. The test file repeats the larger one's, so only one is read."""
    files = [path] if path.is_file() else [path / name for name in _SARCOS_FILES if (path / name).exists()]
    if not files:
        raise InputError(f"{path} holds neither {' nor '.join(_SARCOS_FILES)}")
    if verify and hashlib.sha256(files[0].read_bytes()).hexdigest() not in _SARCOS_FILES.values():
        raise InputError(f"{files[0]} is not the published SARCOS file. Replace it, or add --unverified")
    table = read_path(files[0], Options(labelled=False)).x
    if table.shape[1] != 28:
        raise InputError(f"{files[0]} has {table.shape[1]} columns; SARCOS has 28")
    return np.asarray(table)


def _read_sarcos(path: Path, verify: bool) -> Dataset:
    table, rng, tasks = sarcos_table(path, verify), np.random.default_rng(0), []
    for joint in range(7):
        rows = table[rng.permutation(len(table))[:2000]]
        name = repeated(f"torque_{joint + 1}", len(rows))
        tasks.append(Dataset(rows[:, :21], rows[:, 21 + joint], name, str(path), kind="regression"))
    return combine(tasks, str(path))


def _read(benchmark: Benchmark, path: Path, verify: bool = True) -> Dataset:
    return _read_sarcos(path, verify) if benchmark.name == "sarcos" else _read_images(benchmark, path, verify)


def locate(name: str) -> Path:
    """The benchmark's folder: under HGNN_JAX_DATA, else in the cache, downloaded there if need be."""
    benchmark, cached = BENCHMARKS[name], cache_folder() / "data" / name
    root = os.environ.get("HGNN_JAX_DATA")
    for folder in ([Path(root).expanduser() / name] if root else []) + [cached]:
        if folder.is_dir():
            return folder
    advice = f"Put a copy ({benchmark.layout}) in $HGNN_JAX_DATA/{name}, or give its path with --data"
    if benchmark.url is None:
        raise InputError(f"{name} has no stable download link. {advice}")
    try:
        download(benchmark.url, cached, benchmark.inner, functools.partial(_read, benchmark))
    except InputError as error:
        raise InputError(f"{error}. {advice}") from error
    return cached


def load(name: str, path: str | Path | None = None, verify: bool = True) -> Dataset:
    """A benchmark by name, from `path` if given. `path` may also hold a feature file for each domain."""
    if path is not None and not (path := local_path(path)).exists():
        raise InputError(f"{path}: no such file or folder")
    if name == "digits":
        return load_digits() if path is None else read_path(Path(path), Options())
    folder = Path(path or locate(name))
    try:
        return dataclasses.replace(_read(BENCHMARKS[name], folder, verify), origin=name)
    except InputError as error:
        if folder != cache_folder() / "data" / name:
            raise
        raise InputError(f"{error}. To download it again, delete {folder}") from error
