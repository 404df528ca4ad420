"""Downloads that leave either a whole, checked copy or nothing."""

import http.client
import shutil
import urllib.request
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import partial_name
from hgnn_jax.core.io.progress import progress

_TIMEOUT = 10


def _fetch(url: str, target: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, target.open("wb") as file:
            size = int(response.headers.get("Content-Length") or 0)
            with progress(size or None, "downloading", "B") as bar:
                while block := response.read(1 << 18):
                    bar.update(file.write(block))
            if file.tell() < size:
                raise http.client.IncompleteRead(b"")
    except http.client.IncompleteRead as error:
        raise InputError(f"the download of {url} was cut off") from error
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"could not download {url} ({getattr(error, 'reason', error)})") from error


def _unpack(archive: Path, inner: str, folder: Path, url: str) -> Path:
    """Unpacks `inner` from under the archive's one top folder."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            wanted = [name for name in zipped.namelist() if name.partition("/")[2].startswith(inner)]
            zipped.extractall(folder, wanted)
        return next(folder.iterdir()) / inner
    except (zipfile.BadZipFile, zlib.error, EOFError, FileNotFoundError) as error:
        raise InputError(f"the download of {url} is corrupt") from error


def download(url: str, target: Path, inner: str | None, verify: Callable[[Path], object]) -> None:
    """Makes the folder `target`: the file itself in it, or the folder `inner` of a zip archive."""
    work = target.with_name(partial_name(target.name))
    (work / "file").mkdir(parents=True)
    try:
        file = work / "file" / url.rpartition("/")[2]
        _fetch(url, file)
        folder = file.parent if inner is None else _unpack(file, inner, work / "unpacked", url)
        try:
            verify(folder)
        except InputError as error:
            raise InputError(
                f"the download of {url} is corrupt: its contents are not the expected ones"
            ) from error
        if not target.exists():  # another process may have been quicker
            folder.rename(target)
    finally:
        shutil.rmtree(work, ignore_errors=True)
