"""Output folders: claiming one for a run, and removing what this library wrote there and nothing else.

Nothing here matches by glob or lists through etils: its `glob` reads the folder's own name as a pattern,
and its `iterdir` and `rmdir` overlook names that end in `~`.
"""

import contextlib
import json
import os
import re
from collections.abc import Mapping

from etils import epath

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.data.files import PARTIAL_NAME, is_remote, read_versioned, to_json, write_atomically

CLAIM = "settings.json"
_CLAIM_FORMAT = 1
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
    held = [name for name in names_in(folder) if name != FINDER_FILE and not PARTIAL_NAME.fullmatch(name)]
    if held:
        raise InputError(f"{folder} already holds something else ({listing(held, 3)}); name a new folder")


def is_claimed(folder: epath.Path) -> bool:
    return folder.is_dir() and (folder / CLAIM).exists()


def claim_folder(
    folder: epath.Path, settings: Mapping[str, object], write: bool = True, flags: bool = False
) -> None:
    """Marks a new folder with a run's settings, or checks that a used one has the same.

    With `flags`, the settings are a command's, and one that an older run did not know counts as not given.
    """
    wanted = json.loads(to_json(settings))
    if not is_claimed(folder):
        if write:
            check_vacant(folder)
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / CLAIM, to_json({"format_version": _CLAIM_FORMAT, "settings": wanted}))
        return
    found = read_versioned(folder / CLAIM, _CLAIM_FORMAT).get("settings")
    if not (found and isinstance(found, dict)):
        raise InputError(f"{folder} already holds something else ({CLAIM!r}); name a new folder")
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


def release_folder(folder: epath.Path) -> None:
    """Takes the claim and any unfinished writes out of the folder, once all else of ours is gone."""
    remove_named(folder, PARTIAL_NAME)
    (folder / CLAIM).unlink(missing_ok=True)
