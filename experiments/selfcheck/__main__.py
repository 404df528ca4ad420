"""Fits each kind of model on the devices present, and compares it with one CPU. It downloads nothing."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax

from experiments.selfcheck.checks import CHECKS, Check
from hgnn_jax.cli import running
from hgnn_jax.core.errors import InputError
from hgnn_jax.runs.study import versions

_SIMULATED_DEVICES = 2  # on a machine with nothing else, so that there is something to compare


def _outcome(check: Check) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, HGNN_JAX_CACHE=folder):
        (own := Path(folder, "check")).mkdir()
        try:
            measures = check(own)
        except Exception as error:  # whatever it is, the other checks are still worth having
            return False, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    shown = [f"{m.what} {m.value:.1g}" + ("" if m.passes else f" (over {m.most:g})") for m in measures]
    return all(measure.passes for measure in measures), "; ".join(shown)


def command(args: argparse.Namespace) -> None:
    running.say(", ".join(f"{name} {value}" for name, value in versions().items()))
    if jax.default_backend() == "cpu":
        running.say("No accelerator is in use, so simulated devices are compared with one.")
    running.say("After `error`, each figure is the difference from the answers that it names.\n")
    failed, first = [], time.perf_counter()
    for name in args.only:
        start = time.perf_counter()
        passes, details = _outcome(CHECKS[name])
        running.say(
            f"{'pass' if passes else 'FAIL'}  {name:19}{time.perf_counter() - start:6.1f} s  {details}"
        )
        failed += [] if passes else [name]
    if failed:
        raise InputError(f"{len(failed)} of {len(args.only)} checks failed: {', '.join(failed)}")
    running.say(f"\nAll {len(args.only)} passed in {time.perf_counter() - first:.0f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m experiments.selfcheck", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS), help="default: all")
    if jax.config.values["jax_num_cpu_devices"] < 1:
        jax.config.update("jax_num_cpu_devices", _SIMULATED_DEVICES)
    if platforms := jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", platforms if "cpu" in platforms else f"{platforms},cpu")
    raise SystemExit(running.run(command, parser.parse_args()))
