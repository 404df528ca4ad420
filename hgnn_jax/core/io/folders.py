"""Output folders: marking one with a run's settings, and removing only what this library wrote there.

Nothing here matches by glob or lists through etils: its `glob` reads the folder's own name as a pattern,
and its `iterdir` and `rmdir` overlook names that end in `~`.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping

import filelock
from etils import epath

from hgnn_jax.core.errors import Damaged, InputError, listing
from hgnn_jax.core.io.buckets import is_remote
from hgnn_jax.core.io.files import PARTIAL_NAME, read_versioned, to_json, write_atomically
from hgnn_jax.core.types import JsonObject

SETTINGS_FILE = "settings.json"
_SETTINGS_FORMAT = 1
LOCK = ".hgnn-jax.lock"  # there only while a run is, or after a kill, when it holds nothing up
FINDER_FILE = ".DS_Store"  # macOS leaves one in any folder that it has shown; it stays where it is


def names_in(folder: epath.Path) -> list[str]:
    """The name of everything in the folder; none if there is no such folder."""
    if not folder.is_dir():
        return []
    return sorted([path.name for path in folder.iterdir()] if is_remote(folder) else os.listdir(folder))


def remove_named(folder: epath.Path, pattern: re.Pattern[str], keep: str | None = None) -> None:
    """Removes the entries whose whole name fits `pattern`, but for `keep`. We write no links: they stay."""
    for name in names_in(folder):
        path = folder / name
        if not pattern.fullmatch(name) or name == keep or os.path.islink(path):
            continue
        if path.is_dir():
            path.rmtree()
        else:
            path.unlink()


def remove_if_empty(folder: epath.Path) -> None:
    if not is_remote(folder):  # in an object store, an empty folder is gone already
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def check_vacant(folder: epath.Path) -> None:
    """Refuses a path that holds anything but the leavings of an interrupted write."""
    if not folder.is_dir() and (folder.exists() or os.path.islink(folder)):
        raise InputError(f"{folder} is a file; name a new or empty folder")
    held = [n for n in names_in(folder) if n not in (FINDER_FILE, LOCK) and not PARTIAL_NAME.fullmatch(n)]
    if held:
        raise InputError(f"{folder} already holds something else ({listing(held, 3)}); name a new folder")


@contextlib.contextmanager
def locked(folder: epath.Path, active: bool = True) -> Iterator[None]:
    """Keeps other runs out of the folder, which it makes. Object stores have no locks."""
    if not active or is_remote(folder):
        yield
        return
    if not has_settings(folder):
        check_vacant(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}; wait for it to end, or name a new folder") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # before the release, or it could be the next run's lock
            (folder / LOCK).unlink()
        lock.release()


def has_settings(folder: epath.Path) -> bool:
    return folder.is_dir() and (folder / SETTINGS_FILE).exists()


def recorded_settings(folder: epath.Path) -> JsonObject:
    """The settings of the run that a folder holds; empty if it holds none."""
    if not has_settings(folder):
        return {}
    try:
        found = read_versioned(folder / SETTINGS_FILE, _SETTINGS_FORMAT).get("settings")
    except Damaged as error:  # so there is no telling whose the rest is
        raise Damaged(f"{error}; name a new folder, or delete {folder} if it is this run's") from error
    if not (found and isinstance(found, dict)):
        raise InputError(f"{folder} already holds something else ({SETTINGS_FILE!r}); name a new folder")
    return found


def record_settings(
    folder: epath.Path, settings: Mapping[str, object], write: bool = True, flags: bool = False
) -> None:
    """Marks a new folder with a run's settings, or checks that a used one has the same.

    With `flags`, the settings are a command's, and one that an older run did not know counts as not given.
    """
    wanted = json.loads(to_json(settings))
    if not has_settings(folder):
        if write:
            check_vacant(folder)
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(
                folder / SETTINGS_FILE, to_json({"format_version": _SETTINGS_FORMAT, "settings": wanted})
            )
        return
    found = recorded_settings(folder)
    if flags and found.keys() <= wanted.keys():
        found = {name: None for name, value in wanted.items() if value} | found
    # A release may add a setting and still resume older runs, so a name that only `wanted` has is no
    # change. None is ever taken away, so a name that only `found` has marks something else's folder.
    changes = [f"{k} was {found[k]!r}, now {v!r}" for k, v in wanted.items() if found.get(k, v) != v]
    changes += [f"{k} was {v!r}, now absent" for k, v in found.items() if k not in wanted]
    if changes:
        raise InputError(
            f"{folder} holds a different run: {'; '.join(changes)[:600]}. "
            "Repeat that run exactly to continue it, or name a new folder"
        )


def remove_settings(folder: epath.Path) -> None:
    """Removes the settings and any unfinished writes from the folder, once all else of ours is gone."""
    remove_named(folder, PARTIAL_NAME)
    (folder / SETTINGS_FILE).unlink(missing_ok=True)
