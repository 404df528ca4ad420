"""Small data sets and processes for the tests."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hgnn_jax.training import Sampler, checkpoints, runtime

ROOT = Path(__file__).parent.parent
SMALL = {"steps": 100, "hidden": 16, "learning_rate": 0.02}  # the same everywhere, to share compilations


def blobs(rows=120, columns=6, classes=3, groups=2, seed=0, shift=0.5):
    """Well separated classes, each group a little shifted."""
    rng, index = np.random.default_rng(seed), np.arange(rows)
    y, group = index // groups % classes, index % groups
    centres = 3 * np.random.default_rng(99).standard_normal((classes, columns))
    return (
        (centres[y] + shift * group[:, None] + rng.standard_normal((rows, columns))).astype(np.float32),
        y,
        group,
    )


def table(rows=120, seed=0):
    x, y, group = blobs(rows, 3, seed=seed)
    frame = pd.DataFrame(x.astype(float).round(2) * [1, 1000, 1], columns=["a", "größe", "c"]).round(2)
    frame["colour"] = np.array(["red", "blue, dark"])[np.arange(rows) // 7 % 2]
    return frame.assign(site=np.array(["north", "south"])[group], outcome=np.array(["007", "+1", "-1"])[y])


def shops_by_week(weeks=60, shops=4, seed=0):
    """Each shop has a level and a trend of its own, and an offer adds 10."""
    rng, (week, shop) = np.random.default_rng(seed), np.divmod(np.arange(weeks * shops), shops)
    frame = pd.DataFrame({"shop": shop, "week": pd.Timestamp("2022-01-03") + pd.to_timedelta(week, "W")})
    frame["offer"] = rng.integers(0, 2, len(week))
    return frame.assign(
        sales=100 + 20 * shop + (1 + shop / 4) * week + 10 * frame.offer + rng.normal(size=len(week))
    )


def coin_flips(name="patient", patients=60, visits=5, seed=0):
    """Labels that are chance for each patient, whom the columns and the id give away."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(patients), visits)
    traits = rng.normal(size=(patients, 3))[patient] + 0.05 * rng.normal(size=(len(patient), 3))
    frame = pd.DataFrame(traits, columns=["a", "b", "c"]).assign(**{name: patient + 1000})
    return frame.assign(outcome=rng.integers(0, 2, patients)[patient])


def slow(*values):
    """One case of a parametrised test that the quick run leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)


def on_devices(count):
    if jax.device_count() < count:
        pytest.skip(f"needs {count} devices")
    return runtime(devices=tuple(jax.devices()[:count]))


@contextlib.contextmanager
def interrupted(after_step):
    """Stops the fit inside with Ctrl-C, as soon as it has saved that step."""
    save = checkpoints.Checkpoints.save

    def then_stop(self, step, *rest):
        save(self, step, *rest)
        if step == after_step:
            raise KeyboardInterrupt

    patch = mock.patch.object(checkpoints.Checkpoints, "save", then_stop)
    with patch, runtime(checkpoint_seconds=0), pytest.raises(KeyboardInterrupt):
        yield


@contextlib.contextmanager
def steps_trained():
    """A list of the number of every step that is trained inside."""
    steps, deal = [], Sampler.deal
    with mock.patch.object(
        Sampler, "deal", lambda self, call, *rest: steps.extend(call) or deal(self, call, *rest)
    ):
        yield steps


def assert_trees_close(a, b, atol):
    jax.tree.map(lambda p, q: np.testing.assert_allclose(p, q, rtol=0, atol=atol), a, b)


def write_images(root, folders, each=4, seed=0):
    """Noisy pictures whose colour follows the last folder's name."""
    rng, paths = np.random.default_rng(seed), []
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        colour = np.random.default_rng(sum(Path(folder).name.encode())).integers(0, 200, 3)
        for i in range(each):
            paths.append(root / folder / f"{i}.png")
            Image.fromarray((colour + rng.integers(0, 55, (40, 48, 3))).astype(np.uint8)).save(paths[-1])
    return paths


def office_home_tree(root, classes=2, each=4):
    domains = ("Art", "Clipart", "Product", "Real World")
    write_images(root, [f"{domain}/Thing_{k}" for domain in domains for k in range(classes)], each)
    return root


def start(*arguments, devices=1, cwd=ROOT, within=(), **environment):
    settings = {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen(
        [*within, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | settings | {k: str(v) for k, v in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def python(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def small_adapter(method):
    """Settings for a quick fit, with only those that the method uses."""
    if method in ("unadapted", "standardised", "weighted"):
        return {"steps": 200}
    has_discriminator = method not in ("source_only", "centred")
    return {"steps": 200, "bottleneck": 16, "discriminator_width": 16 if has_discriminator else None}
