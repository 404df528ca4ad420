"""What differs on an accelerator, as far as a CPU can show it; and the check that users run on a real one."""

import argparse

import jax
import numpy as np
import pytest

from experiments.selfcheck import __main__ as selfcheck
from experiments.selfcheck import checks
from hgnn_jax import InputError
from hgnn_jax.training import accelerators, blocks
from tests.helpers import on_devices, python


@pytest.mark.parametrize(
    ("device", "chips", "noted"), [("nvidia0", 0, "an NVIDIA GPU"), ("null", 4, "a TPU"), ("null", 0, None)]
)
def test_an_idle_accelerator_gets_a_note(tmp_path, monkeypatch, caplog, device, chips, noted):
    (tmp_path / device).touch()
    monkeypatch.setattr(accelerators, "_DEVICES", tmp_path)
    monkeypatch.setattr(
        "jax._src.hardware_utils.num_available_tpu_chips_and_device_id", lambda: (chips, None)
    )
    monkeypatch.setattr(accelerators, "start_devices", lambda: "tpu")
    accelerators.check_devices.__wrapped__()
    assert not caplog.text
    monkeypatch.setattr(accelerators, "start_devices", lambda: "cpu")
    accelerators.check_devices.__wrapped__()
    assert f"has {noted}, but the work runs on the CPU" in caplog.text if noted else not caplog.text


def product(weights, x, offset):
    return x @ weights + offset[:, None]


@pytest.mark.parametrize(("devices", "rows", "calls"), [(1, 5, 1), (1, 2000, 1), (4, 300, 1), (2, 40_000, 2)])
def test_rows_go_to_all_devices_in_few_calls(monkeypatch, devices, rows, calls):
    rng, seen, program = np.random.default_rng(0), [], blocks._program
    arguments = [rng.standard_normal(shape, np.float32) for shape in ((3, 2), (rows, 3), rows)]

    def counting(*key):
        return lambda constants, shares: seen.append(shares[0].devices()) or program(*key)(constants, shares)

    monkeypatch.setitem(blocks._BLOCKS_PER_CALL, "cpu", blocks._BLOCKS_PER_CALL["accelerator"])
    monkeypatch.setattr(blocks, "_program", counting)
    with on_devices(devices):
        np.testing.assert_allclose(blocks.over_rows(product, *arguments), product(*arguments), atol=1e-5)
    assert seen == [set(jax.devices()[:devices])] * calls


@pytest.mark.slow
def test_the_selfcheck_passes():
    said = python("-m", "experiments.selfcheck", "--only", "rada", "resuming", "export", devices=2)
    assert said.count("\npass ") == 3 and "All 3 passed" in said


def test_the_selfcheck_fails_on_a_wrong_answer_or_an_error_and_goes_on(monkeypatch, capsys):
    answers = iter([np.ones(2), np.array([1, 1.01])])
    made_up = {
        "differs": lambda folder: checks._agrees_with_cpu(lambda: next(answers)),
        "raises": lambda folder: 1 / 0,
        "nan": lambda folder: [checks.Measure("error", np.nan, 1)],
        "fine": lambda folder: checks._agrees_with_cpu(lambda: np.ones(2)),
    }
    monkeypatch.setattr(selfcheck, "CHECKS", made_up)
    with pytest.raises(InputError, match="3 of 4 checks failed: differs, raises, nan"):
        selfcheck.command(argparse.Namespace(only=list(made_up)))
    assert "(over 0.001)" in capsys.readouterr().out
