"""Interrupted runs, full disks, and several hosts."""

import errno
import glob
import json
import os
import shutil
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, load
from hgnn_jax.runs.study import open_study
from hgnn_jax.training import arrays, checkpoints, runtime
from tests.helpers import (
    assert_trees_close,
    blobs,
    finish,
    on_devices,
    start,
    steps_trained,
    table,
)

X, Y, TASK = blobs()
KILLS = int(os.environ.get("HGNN_JAX_KILLS", 2))


def adapter(folder=None, **settings):
    small = {"steps": 300, "batch_size": 13, "bottleneck": 8, "discriminator_width": 8}
    return DomainAdapter("rada", **small | settings, checkpoint_dir=folder)


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_which_resumes_on_any_device_count(tmp_path, monkeypatch):
    save = checkpoints.save_arrays

    def fills_up(path, named):
        manifest = save(path, named)
        if path.name == "step-200":
            raise OSError(errno.ENOSPC, "No space left on device")
        return manifest

    whole = adapter().fit(X, Y, X + 1)
    for devices, tolerance in ((1, 0), (4, 1e-4)):
        folder = tmp_path / str(devices)
        with (
            monkeypatch.context() as patch,
            runtime(checkpoint_seconds=0),
            pytest.raises(OSError, match="No space"),
        ):
            patch.setattr(checkpoints, "save_arrays", fills_up)
            adapter(folder).fit(X, Y, X + 1)
        assert [path.name for path in folder.glob("rada/step-*")] == ["step-100"]
        with on_devices(devices):
            resumed = adapter(folder).fit(X, Y, X + 1)
        assert_trees_close(resumed.params_, whole.params_, tolerance)
        np.testing.assert_array_equal(resumed.history_["loss"][:100], whole.history_["loss"][:100])


def test_other_settings_or_data_are_refused_by_name(tmp_path):
    adapter(tmp_path).fit(X, Y, X + 1)
    with pytest.raises(InputError, match="reversal was 0.37, now 0.5"):
        adapter(tmp_path, reversal=0.5).fit(X, Y, X + 1)
    with pytest.raises(InputError, match="data was"):
        adapter(tmp_path).fit(X, Y, X + 2)
    with pytest.raises(InputError, match="estimator was 'DomainAdapter'"):
        MultiTaskClassifier(checkpoint_dir=tmp_path).fit(X, Y)


def wait_for(pattern, process, count=1):
    """Until `count` different paths have matched. Going by progress suits a machine of any speed."""
    seen, deadline = set(), time.monotonic() + 200
    while len(seen) < count and process.poll() is None and time.monotonic() < deadline:
        seen.update(glob.glob(str(pattern)))
        time.sleep(0.002)


def stop_inside_a_save(process, out):
    """Freezes the process at a moment when a checkpoint is half written and an earlier one is whole."""
    while process.poll() is None:
        wait_for(out / "work/*/*/step-*tmp*", process)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if half_written(out):
            return
        process.send_signal(signal.SIGCONT)


def half_written(out):
    return [path for path in out.glob("work/*/*/step-*tmp*") if (path.parent / "latest.json").exists()]


@pytest.mark.slow
def test_killed_or_terminated_a_command_continues_to_identical_results(tmp_path, cli):
    table().to_csv(tmp_path / "data.csv", index=False)
    command = ["multitask", tmp_path / "data.csv", "--label", "outcome", "--task", "site"]
    command += ["--augment", "hgnn", "--steps", 600, "--batch-size", 8, "--seeds", 1, "--out"]
    with steps_trained() as every_step:
        cli(*command, tmp_path / "whole")
    whole, rng = load(tmp_path / "whole"), np.random.default_rng(0)
    for trial in range(-1, KILLS):
        out = tmp_path / f"run{trial}"
        process = start("-m", "hgnn_jax", *command, out, "--checkpoint-seconds", 0)
        wait_for(out / "work/*/*/latest.json", process)
        if trial < 0:
            process.send_signal(signal.SIGTERM)
            assert "stopped after saving" in finish(process, 143)
        else:
            wait_for(out / "work/*/*/step-*00", process, rng.integers(1, 7 if trial % 2 else 5))
            if trial % 2:
                time.sleep(rng.uniform(0, 0.1))
            else:
                stop_inside_a_save(process, out)
            process.kill()
            finish(process, -signal.SIGKILL)
            assert trial % 2 or half_written(out), "the kill did not land in a save"
        with steps_trained() as steps:
            cli(*command, out)
        assert len(steps) < len(every_step), "the rerun started afresh"
        assert (out / "results.csv").read_bytes() == (tmp_path / "whole" / "results.csv").read_bytes()
        assert_trees_close((load(out).params_, load(out).history_), (whole.params_, whole.history_), 0)
        assert all(path.suffix == ".json" for path in (out / "work").iterdir())


def test_a_full_disk_is_named_whatever_the_writer_says(tmp_path, monkeypatch):
    def fails(path, tree):
        raise ValueError("RESOURCE_EXHAUSTED")

    monkeypatch.setattr(arrays, "_save", fails)
    with pytest.raises(OSError, match="could not write .*: RESOURCE_EXHAUSTED"):
        arrays.save_arrays(tmp_path / "step", {"w": np.ones(2)})
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="could not write .*: No space left on device"):
        arrays.save_arrays(tmp_path / "step", {"w": np.ones(2)})


def test_sigterm_saves_first(tmp_path, monkeypatch):
    monkeypatch.setattr(
        checkpoints.Checkpoints, "due", lambda self, last: bool(signal.raise_signal(signal.SIGTERM))
    )
    with pytest.raises(SystemExit) as stopped:
        adapter(tmp_path).fit(X, Y, X + 1)
    assert stopped.value.code == 143
    assert json.loads((tmp_path / "rada" / "latest.json").read_text())["step"] == 200


def test_an_older_run_continues_only_without_the_flags_that_it_did_not_know(tmp_path):
    with open_study(tmp_path, {"steps": 5}):
        pass
    with open_study(tmp_path, {"steps": 5, "unknown": None, "use_target_labels": False}):
        pass
    refused = pytest.raises(InputError, match="use_target_labels was None, now True")
    with refused, open_study(tmp_path, {"steps": 5, "use_target_labels": True}):
        pass
