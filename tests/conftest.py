import os
from pathlib import Path

import jax
import pytest

from hgnn_jax.core.errors import InputError
from hgnn_jax.report.sections import shift
from hgnn_jax.training import compilations, placement
from tests.needs import unavailable

os.environ["NO_GCE_CHECK"] = "true"  # or google.auth, which TFDS imports, asks a cloud address
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
if jax.config.jax_platforms != "cpu":  # the tests ask for a CPU's exactness, and their workers share the GPU
    jax.config.update("jax_default_matmul_precision", "highest")
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_deterministic_ops=true"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_numpy_rank_promotion", "raise")
_DATA = os.environ.get("HGNN_JAX_DATA")

# Each worker keeps to its share of the cores, or their thread pools wait on each other.
if (_worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    _cores, _workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, _cores[int(_worker.removeprefix("gw")) % _workers :: _workers] or _cores)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ.pop("HGNN_JAX_DATA", None)  # only `real_data` hands it out
    os.environ["HGNN_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.setdefault(
        "JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp().parent / "compiled")
    )
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    compilations.use_compilation_cache()
    with placement.runtime(devices=tuple(jax.devices()[:1])):  # tests of several devices ask for them
        yield


@pytest.fixture(scope="session")
def real_data():
    if not _DATA or not (Path(_DATA) / "features").is_dir():
        unavailable("HGNN_JAX_DATA does not name a folder with the benchmarks and their reference features")
    return Path(_DATA)


@pytest.fixture(scope="session")
def pretrained(real_data):
    """Loads a backbone from the model hub."""
    from hgnn_jax.pretrained.backbones import load_backbone

    def load(name):
        try:
            return load_backbone(name)
        except InputError as error:
            unavailable(str(error))

    return load


@pytest.fixture(scope="session")
def torch():
    try:
        import torch
    except ImportError:
        unavailable("PyTorch, from the bench extra, is not installed")
    return torch


@pytest.fixture(scope="session")
def random_weights(tmp_path_factory):
    """A folder with random ResNet-18 weights under timm's names, so that image tests need no download."""
    from experiments.selfcheck.samples import write_random_weights

    return write_random_weights("resnet18", tmp_path_factory.mktemp("weights"))


@pytest.fixture
def brief_table_model(monkeypatch):
    """On rows with little noise its networks and boosting never stop early, and are most of a test."""
    monkeypatch.setattr("hgnn_jax.methods.multitask.table.bagging._STEPS", 100)
    monkeypatch.setattr("hgnn_jax.methods.multitask.table.bagging._WIDTH", 32)
    monkeypatch.setattr("hgnn_jax.methods.multitask.table.trees._BOOSTED_TREES", 15)
    monkeypatch.setattr("hgnn_jax.methods.multitask.table.trees._RANDOMISED_TREES", 4)
    monkeypatch.setattr("hgnn_jax.evaluation.baselines._BOOSTED_TREES", 60)
    monkeypatch.setattr("hgnn_jax.runs.multitask._MOST_FITS_APART", 2)
    monkeypatch.setattr(shift, "_POINTS", 30)  # of a report's t-SNE


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder. Returns what it printed."""
    from hgnn_jax.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=None):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert status == (1 if fails else 0), err
        if fails:
            (message,) = [line for line in err.splitlines() if not line.startswith("note: ")]
            assert fails in message
        return out + err

    return run
