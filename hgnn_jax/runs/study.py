"""An output folder, and the many independent fits that fill it. A rerun continues where it stopped."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypedDict, TypeVar, cast

import jax
import numpy as np
import pandas as pd
from etils import epath

from hgnn_jax.core.errors import Damaged, InputError, NonFiniteLoss
from hgnn_jax.core.io import folders
from hgnn_jax.core.io.files import (
    PARTIAL_NAME,
    digest,
    output_path,
    read_versioned,
    to_json,
    write_atomically,
)
from hgnn_jax.core.io.progress import progress
from hgnn_jax.core.notes import log
from hgnn_jax.core.termination import deferring_termination
from hgnn_jax.core.types import JsonObject, PathLike
from hgnn_jax.core.version import __version__
from hgnn_jax.evaluation.metrics import Score
from hgnn_jax.runs.csv_output import to_csv
from hgnn_jax.runs.scheduling import over_devices
from hgnn_jax.training import placement, tensorboard
from hgnn_jax.training.checkpoints import discard_checkpoints
from hgnn_jax.training.sharing import check_same_run, check_shared

_RESULT_FORMAT = 1
_LONGEST_BOARD_NAME = 80


class Result(TypedDict):
    """What is kept of a finished fit, as JSON. Each comparison adds what its report shows."""

    scores: list[Score]


R = TypeVar("R", bound=Result)


class Fit(NamedTuple, Generic[R]):
    key: tuple[object, ...]  # names it within the study
    run: Callable[[epath.Path], R]  # takes a folder for checkpoints
    turn: int | None = None  # with one, it may share a CPU. Fits of one turn compile different programs


def versions() -> dict[str, str]:
    found = {"hgnn-jax": __version__, "python": platform.python_version()}
    found |= {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "scikit-learn")}
    return found | {"devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}"}


def scores(results: Sequence[Result]) -> pd.DataFrame:
    return pd.DataFrame([row for result in results for row in result["scores"]])


def _keep_aside(path: epath.Path) -> None:
    names = (path.parent / f"{path.stem}.kept-{number}{path.suffix}" for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    log.warning("%s was there already, with other contents; it is now %s", path, kept.name)


def _board_name(key: tuple[object, ...]) -> str:
    return re.sub(r"[^\w+-]+", "_", "-".join(map(str, key)))[-_LONGEST_BOARD_NAME:]


def _digest_of(result: JsonObject) -> str:
    return digest(np.frombuffer(json.dumps(result).encode(), np.uint8))


def _kept_result(file: epath.Path) -> JsonObject | None:
    """A finished fit's result, or None if it is still to be done. The first release wrote no digest."""
    if not file.exists():
        return None
    with contextlib.suppress(Damaged):
        result = read_versioned(file, _RESULT_FORMAT)
        if result.pop("digest", None) in (None, _digest_of(result)) and "scores" in result:
            return result
    log.warning("%s is damaged, so that fit is done again", file)
    return None


def _side_by_side(fits: Sequence[Fit[R]]) -> tuple[list[int], placement.Devices]:
    """The indices of the fits that can run at the same time, in order, and a device for each thread.

    A single CPU takes two, so that it trains one while the other compiles or prepares its rows on one core.
    """
    devices = placement.training_devices()
    if len(devices) > 1:
        return list(range(len(fits))), devices
    turns = [(fit.turn, index) for index, fit in enumerate(fits) if fit.turn is not None]
    return [index for _, index in sorted(turns) if devices[0].platform == "cpu"], 2 * devices


class Study:
    def __init__(self, folder: epath.Path, settings: Mapping[str, object]):
        self.folder, self.settings = folder, settings
        self.work = folder / "work"

    def write(self, name: str, content: bytes | str) -> None:
        """Writes one of the outputs. A rerun gives the same bytes, so any others may be the user's edits."""
        path, data = self.folder / name, content.encode() if isinstance(content, str) else content
        if placement.is_first_host():
            if path.exists() and (path.is_dir() or path.read_bytes() != data):
                _keep_aside(path)
            write_atomically(path, data)

    def discard_checkpoints(self, name: str) -> None:
        """Removes the checkpoints in `work / name`, once what they led to is saved."""
        if placement.is_first_host():
            discard_checkpoints(self.work / name)

    def _result(self, fit: Fit[R]) -> R:
        name = digest(np.array(list(map(str, fit.key))))
        file = self.work / f"{name}.json"
        if (result := _kept_result(file)) is None:
            # The result stands in for a last checkpoint.
            with placement.runtime(checkpoint_at_end=False), tensorboard.under(_board_name(fit.key)):
                found = {"format_version": _RESULT_FORMAT, "fit": fit.key, **fit.run(self.work / name)}
            result = json.loads(to_json(found))  # exactly as a rerun will find it
            if placement.is_first_host():
                write_atomically(file, to_json(result | {"digest": _digest_of(result)}))
        self.discard_checkpoints(name)
        return cast(R, result)

    def run(self, fits: Sequence[Fit[R]], spread: bool = True) -> list[R]:
        """Each fit's result. With `spread`, on one host, every device takes whole fits of its own."""
        together, devices = _side_by_side(fits) if spread and jax.process_count() == 1 else ([], ())
        results: dict[int, R] = {}
        with progress(len(fits), "fits", "fit") as bar:
            for index in sorted(set(range(len(fits))) - set(together)):
                results[index] = self._result(fits[index])
                bar.update()
            if together:
                with deferring_termination():
                    outcomes = over_devices(self._result, [fits[index] for index in together], devices)
                    for index, result in zip(together, outcomes, strict=True):
                        results[index] = result
                        bar.update()
        return [results[index] for index in range(len(fits))]

    def finish(
        self,
        table: pd.DataFrame,
        page: Callable[[Mapping[str, object]], str],
        more: Mapping[str, object] | None = None,
    ) -> None:
        """Writes the scores, the versions, and the HTML that `page` makes, given the settings and `more`."""
        self.write("results.csv", to_csv(table))
        self.write("versions.json", to_json(versions()))
        self.write("report.html", page({**self.settings, **(more or {}), **versions()}))

    def abandon(self) -> None:
        """Removes the settings and any checkpoints, unless something is finished and worth resuming."""
        incidental = {folders.SETTINGS_FILE, folders.LOCK, self.work.name, folders.FINDER_FILE}
        outputs = set(folders.names_in(self.folder)) - incidental
        if outputs or any(name.endswith(".json") for name in folders.names_in(self.work)):
            return
        for name in folders.names_in(self.work):
            self.discard_checkpoints(name)
        folders.remove_if_empty(self.work)
        folders.remove_settings(self.folder)


@contextlib.contextmanager
def open_study(out: PathLike, settings: Mapping[str, object], is_temporary: bool = False) -> Iterator[Study]:
    """A study in the folder `out`. If bad input then stops a new run, the folder is left as it was found.

    Several hosts must share the folder, unless it `is_temporary` and so never resumed.
    """
    study = Study(output_path(out), settings)
    check_same_run(digest([to_json(settings)]))
    if not is_temporary:
        check_shared(study.folder, "--out")
    existed, is_first = study.folder.exists(), placement.is_first_host()
    board = placement.current().tensorboard
    try:
        with folders.locked(study.folder, active=is_first):
            resumed = folders.has_settings(study.folder)
            folders.record_settings(study.folder, settings, write=is_first, flags=True)
            if is_first:
                folders.remove_named(study.folder, PARTIAL_NAME)
            try:
                board = study.folder / "tensorboard" if board == "" else board
                with placement.runtime(tensorboard=board, checks_folders=False):
                    yield study
            except (InputError, NonFiniteLoss):
                if not resumed and is_first:
                    study.abandon()
                raise
    finally:
        if not existed and is_first:
            folders.remove_if_empty(study.folder)
