"""Downloads that leave either a whole, checked copy or nothing."""

import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.io.files import partial_name

_TIMEOUT = 10


def _fetch(url: str, target: Path) -> None:
    import pooch

    try:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT)(url, str(target), None)
    except OSError as error:  # which includes those of the HTTP library
        if target.exists() and target.stat().st_size:
            raise InputError(f"the download of {url} was cut off") from error
        raise InputError(f"could not download {url} ({type(error).__name__})") from error


def _unpack(archive: Path, inner: str, folder: Path, url: str) -> Path:
    """The folder `inner` under the archive's one top folder, unpacked."""
    try:
        shutil.unpack_archive(archive, folder, "zip")
        return next(folder.iterdir()) / inner
    except (shutil.ReadError, zipfile.BadZipFile, zlib.error, EOFError) as error:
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
