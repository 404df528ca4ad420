"""Two runs in one folder, damaged files of our own, writes that fail, too many programs, and SIGTERM."""

import gc
import json
import signal
import sys
import time

import jax
import numpy as np
import pytest

from hgnn_jax import InputError
from hgnn_jax.cli.exits import TERMINATED, exit_status_of
from hgnn_jax.core.io import folders
from hgnn_jax.core.io.files import output_path
from hgnn_jax.pretrained import feature_cache
from hgnn_jax.runs.study import Fit, open_study
from tests.helpers import assert_trees_close, interrupted, python, steps_trained, table
from tests.training.test_resuming import X, Y, adapter

COMMAND = ["multitask", "data.csv", "--label", "outcome", "--task", "site", "--augment", "none", "--quiet"]
COMMAND += ["--steps", 100, "--hidden", 16, "--learning-rate", 0.02, "--seeds", 1, "--out", "run"]
DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "other": lambda data: b'{"format_version": 1}',
}


def test_a_folder_takes_one_run_at_a_time_and_keeps_no_lock(tmp_path):
    with open_study(tmp_path, {"steps": 5}):
        with pytest.raises(InputError, match="another run is using"), open_study(tmp_path, {"steps": 5}):
            pass
        assert (tmp_path / folders.LOCK).exists()
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]
    (tmp_path / folders.LOCK).touch()  # as a kill leaves it
    with open_study(tmp_path, {"steps": 5}):
        pass
    with (
        folders.locked(output_path(tmp_path / "fit")),
        pytest.raises(InputError, match="another run is using"),
    ):
        adapter(tmp_path / "fit").fit(X, Y, X + 1)


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda data: data.replace(b"0.75", b"0.76")])
def test_a_damaged_result_is_made_again(tmp_path, damage, caplog):
    runs = []

    def scores():
        with open_study(tmp_path, {"steps": 5}) as study:
            return study.run([Fit(("a",), lambda folder: runs.append(1) or {"scores": [0.75, np.nan]})])

    scores()
    assert scores()[0]["scores"][0] == 0.75 and len(runs) == 1
    (file,) = tmp_path.glob("work/*.json")
    file.write_bytes(damage(file.read_bytes()))
    assert scores()[0]["scores"][0] == 0.75 and len(runs) == 2 and f"{file} is damaged" in caplog.text


@pytest.mark.parametrize(
    ("files", "damage"), [("latest.json", "cut"), ("latest.json", "other"), ("step-*/**/d/*", "zeros")]
)
def test_a_fit_with_a_damaged_checkpoint_starts_again_and_saves_anew(tmp_path, files, damage, caplog):
    with interrupted(100):
        adapter(tmp_path).fit(X, Y, X + 1)
    for file in (tmp_path / "rada").glob(files):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with interrupted(100):
        adapter(tmp_path).fit(X, Y, X + 1)
    with steps_trained() as steps:
        model = adapter(tmp_path).fit(X, Y, X + 1)
    assert steps[0] == 100 and caplog.text.count("this fit starts again") == 1
    assert_trees_close(model.params_, adapter().fit(X, Y, X + 1).params_, 0)


def test_what_is_not_ours_to_replace_is_named_for_deletion(cli, tmp_path):
    table().to_csv("data.csv", index=False)
    cli(*COMMAND)
    (tmp_path / "run/model/model.json").write_text("{")
    cli(*COMMAND, fails=f"delete {tmp_path}/run/model and")
    (tmp_path / "run/settings.json").write_text("{")
    cli(*COMMAND, fails=f"delete {tmp_path}/run if")


@pytest.mark.parametrize("damage", DAMAGE.values())
def test_damaged_features_are_computed_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("HGNN_JAX_CACHE", str(tmp_path))
    feature_cache.cached("net", ["a"], lambda keys: [np.zeros((1, 2))], 8)
    (file,) = tmp_path.glob("features/net/*")
    file.write_bytes(damage(file.read_bytes()))
    assert feature_cache.cached("net", ["a"], lambda keys: [np.ones((1, 2))], 8)[0].tolist() == [1, 1]
    assert feature_cache.cached("net", ["a"], None, 8)[0].tolist() == [1, 1]


def test_a_cache_that_cannot_be_written_costs_a_note(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HGNN_JAX_CACHE", str(tmp_path / "file"))
    assert feature_cache.cached("net", ["a"], lambda keys: [np.ones((1, 2))], 8)[0].tolist() == [1, 1]
    assert "features cannot be kept" in caplog.text


def test_a_damaged_compiled_program_is_compiled_again_without_a_word(tmp_path):
    script = """import argparse, jax
from hgnn_jax.cli.running import run
from hgnn_jax.core.io.files import cache_folder
def double(x): return 2 * x
def command(args):
    jax.jit(double)(1.0)
    next((cache_folder() / "compiled").glob("jit_double-*-cache")).write_bytes(b"cut off")
    jax.clear_caches()
    print(jax.jit(double)(1.0))
run(command, argparse.Namespace())"""
    assert python("-c", script, HGNN_JAX_CACHE=tmp_path, JAX_COMPILATION_CACHE_DIR="") == "2.0\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_programs_are_dropped_only_when_memory_mappings_run_short(tmp_path):
    script = """import sys, pathlib, jax, numpy as np, hgnn_jax
from experiments.speed.measure import compilations as count
from hgnn_jax.training import compilations
from tests.helpers import blobs
x, y, task = blobs()
limit = compilations._MAPPING_LIMIT = pathlib.Path(sys.argv[1])
def mapped(): return len(pathlib.Path("/proc/self/maps").read_text().splitlines())
def fit(): return hgnn_jax.MultiTaskClassifier("dmtl", "none", steps=5, hidden=8).fit(x, y, task)
limit.write_text("65530")
first = fit()
expected = first.predict_proba(x, task)
assert count(fit) == 0
for action in (fit, lambda: hgnn_jax.load("tests/fixtures/v1/rada")):
    add = jax.jit(lambda v: v + 1)
    for size in range(200):
        add(np.ones(size + 1))
    before = mapped()
    limit.write_text(str(before))
    action()
    assert mapped() < before and count(lambda: add(np.ones(1))) == 1, (before, mapped())
assert (first.predict_proba(x, task) == expected).all()"""
    python("-c", script, tmp_path / "limit")


@pytest.mark.slow
def test_a_write_that_fails_gives_one_line_with_its_cause(tmp_path):
    table().to_csv(tmp_path / "data.csv", index=False)
    limited = (
        "import resource as r, runpy; r.setrlimit(r.RLIMIT_FSIZE, (8000, 8000)); runpy.run_module('hgnn_jax')"
    )
    arguments = *COMMAND, "--hidden", 2000, "--checkpoint-seconds", 0
    said = python(
        "-Bc", limited, *arguments, cwd=tmp_path, status=1, JAX_COMPILATION_CACHE_DIR=tmp_path / "c"
    )
    (line,) = [line for line in said.splitlines() if not line.startswith("note: ")]
    assert line.startswith("error: ") and "File too large" in line and str(tmp_path / "run") in line
    assert len(said.splitlines()) <= 2 and json.loads((tmp_path / "run/settings.json").read_text())


def test_sigterm_ends_alike_wherever_it_lands():
    def converted():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException as error:
            raise ImportError("initialisation failed") from error

    def dropped():
        gc.callbacks.append(lambda phase, info: phase == "stop" and signal.raise_signal(signal.SIGTERM))
        gc.collect()
        gc.callbacks.pop()
        for _ in range(3000):
            time.sleep(0.01)

    before = signal.getsignal(signal.SIGTERM)
    for work in (lambda: signal.raise_signal(signal.SIGTERM), converted, dropped):
        assert exit_status_of(work) == TERMINATED
    assert signal.getsignal(signal.SIGTERM) == before


def test_running_out_of_device_memory_gives_one_line_and_a_bug_its_traceback():
    status, line = exit_status_of(lambda: jax.numpy.ones((2**20, 2**20, 2**10)).block_until_ready())
    assert status == 1 and "out of memory; lower --batch-size" in line and "\n" not in line
    with pytest.raises(ZeroDivisionError):
        exit_status_of(lambda: 1 / 0)
