"""An output folder, and the many independent fits that fill it. A rerun continues where it stopped."""

import contextlib
import importlib.metadata
import platform
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from etils import epath

import hgnn_jax
from hgnn_jax.data.errors import InputError
from hgnn_jax.data.files import (
    PARTIAL,
    PathLike,
    claim_folder,
    digest,
    output_path,
    read_versioned,
    to_json,
    write_atomically,
)
from hgnn_jax.data.progress import progress
from hgnn_jax.evaluation.report import Report
from hgnn_jax.evaluation.tables import to_csv
from hgnn_jax.training import placement
from hgnn_jax.training.loop import NonFiniteLoss

_RESULT_FORMAT = 1
Result = dict[str, Any]  # `scores`: rows for results.csv; anything else feeds the report


class Fit(NamedTuple):
    key: tuple[Any, ...]  # names it within the study
    run: Callable[[epath.Path], Result]  # takes a folder for checkpoints


def versions() -> dict[str, str]:
    found = {"hgnn-jax": hgnn_jax.__version__, "python": platform.python_version()}
    found |= {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "scikit-learn")}
    return found | {"devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}"}


def scores(results: Sequence[Result]) -> pd.DataFrame:
    return pd.DataFrame([row for result in results for row in result["scores"]])


class Study:
    def __init__(self, folder: epath.Path, settings: Mapping[str, Any]):
        self.folder, self.settings = folder, settings
        self.work = folder / "work"

    def write(self, name: str, content: bytes | str) -> None:
        if placement.is_first_host():
            write_atomically(self.folder / name, content)

    def discard(self, path: epath.Path) -> None:
        if placement.is_first_host() and path.exists():
            path.rmtree()

    def _result(self, fit: Fit) -> Result:
        name = digest(np.array(list(map(str, fit.key))))
        file = self.work / f"{name}.json"
        if file.exists():
            result = read_versioned(file, _RESULT_FORMAT)
        else:
            with placement.runtime(checkpoint_at_end=False):  # the result stands in for it
                result = {"format_version": _RESULT_FORMAT, "fit": fit.key, **fit.run(self.work / name)}
            self.write(f"work/{name}.json", to_json(result))
        self.discard(self.work / name)
        return result

    def run(self, fits: Sequence[Fit], spread: bool = True) -> list[Result]:
        """Each fit's result. With `spread`, on one host, every device takes whole fits of its own."""
        devices, results = placement.training_devices(), []
        spread = spread and len(devices) > 1 and jax.process_count() == 1
        with progress(len(fits), "fits", "fit") as bar, placement.deferring_termination(active=spread):
            for result in over_devices(self._result, fits, devices) if spread else map(self._result, fits):
                results.append(result)
                bar.update()
        return results

    def finish(self, table: pd.DataFrame, report: Report) -> None:
        self.write("results.csv", to_csv(table))
        self.write("versions.json", to_json(versions()))
        self.write("report.html", report.html({**self.settings, **versions()}))


def over_devices(
    function: Callable[[Any], Any], items: Sequence[Any], devices: Sequence[Any]
) -> Iterator[Any]:
    """Maps `function` over `items` in threads, each call with one device to itself."""
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in devices:
        idle.put(device)
    failed, settings = threading.Event(), vars(placement.current())

    def call(item: Any) -> Any:
        device = idle.get()
        try:
            if failed.is_set() or placement.termination.is_set():
                raise placement.Terminated
            with placement.runtime(**settings | {"devices": (device,)}), jax.default_device(device):
                return function(item)
        finally:
            idle.put(device)

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            yield from pool.map(call, items)
        finally:
            failed.set()


@contextlib.contextmanager
def open_study(out: PathLike, settings: Mapping[str, Any]) -> Iterator[Study]:
    """Claims the folder `out`. If bad input then stops a new run, the folder is left as it was found."""
    study = Study(output_path(out), settings)
    existed = study.folder.exists()
    resumed = existed and study.folder.is_dir() and (study.folder / "settings.json").exists()
    claim_folder(study.folder, settings, write=placement.is_first_host())
    if placement.is_first_host():
        for path in study.folder.glob(f"{PARTIAL}*"):
            path.rmtree() if path.is_dir() else path.unlink()
    try:
        yield study
    except (InputError, NonFiniteLoss):
        finished = any(study.work.glob("*.json")) or (study.folder / "model").exists()
        if not resumed and not finished and placement.is_first_host():
            study.discard(study.work)
            (study.folder / "settings.json").unlink()
            if not existed and not any(study.folder.iterdir()):
                study.folder.rmdir()
        raise
