"""Collections of images: folder trees, and `path label` lists. Rows are ordered by content."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.text import lines
from hgnn_jax.data.images import HEIC_ADVICE, HEIC_SUFFIXES, SUFFIXES, content_digests

_ENTRY = re.compile(
    rf'"?(.+?(?:{"|".join(map(re.escape, SUFFIXES))}))"?(?:[\s,;]+([^\s,;]+))?', re.IGNORECASE
)
_LITTER = ("thumbs.db", "desktop.ini")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir", "__pycache__")


def find_images(root: Path) -> tuple[list[Path], list[Path]]:
    """The visible images and other files, relative to `root`. Links are followed, but not in circles."""
    found = []
    for folder, subfolders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}
        subfolders[:] = [n for n in subfolders if not is_hidden(n) and (here / n).resolve() not in above]
        found += [here.relative_to(root) / name for name in files if not is_hidden(name)]
    images = sorted(file for file in found if file.suffix.lower() in SUFFIXES)
    return images, [file for file in found if file.suffix.lower() not in SUFFIXES]


def note_passed_over(root: Path, files: Sequence[Path]) -> None:
    counts = Counter(file.suffix.lower() for file in files if file.name.lower() not in _LITTER)
    if counts:
        kinds = ", ".join(
            f"{count:,} {suffix or 'without a suffix'}" for suffix, count in sorted(counts.items())
        )
        advice = f"; {HEIC_ADVICE}" if counts.keys() & HEIC_SUFFIXES else ""
        level = logging.INFO if counts.keys() <= {".txt", ".md"} else logging.WARNING
        log.log(level, "%s: passing over these files: %s%s", root, kinds, advice)


def _levels(images: Sequence[Path]) -> list[tuple[str, ...]]:
    """Each image's folders, less any `images` folder that is its parent's only one."""
    children = defaultdict(set)
    for folders in {image.parts[:-1] for image in images}:
        for depth, name in enumerate(folders):
            children[folders[:depth]].add(name)
    return [
        tuple(
            unicodedata.normalize("NFC", name)
            for depth, name in enumerate(image.parts[:-1])
            if not (name.lower() == "images" and len(children[image.parts[:depth]]) == 1)
        )
        for image in images
    ]


def _by_content(
    files: Sequence[Path], labels: list, domains: list[str], names: list[str], origin: Path
) -> Dataset:
    data = Dataset(
        x=np.array([str(file) for file in files], object),
        y=np.array(labels, object) if any(label is not None for label in labels) else None,
        domain=np.array(domains, object),
        origin=str(origin),
        path=np.array(names, object),
        kind="classification",
    )
    return data.take(np.lexsort((np.array(content_digests(files)), np.char.lower(domains))))


def read_image_folder(root: Path, images: Sequence[Path], labelled: bool = True) -> Dataset:
    """The images of a folder laid out as `domain/class/image` or `class/image`, or flat without labels.

    Unless all must be `labelled`, some may lie loose beside the classes' folders.
    """
    levels = _levels(images)
    depths = Counter(map(len, levels))
    depth = max(depths, key=lambda d: (depths[d], d))
    if labelled:
        odd = [image for image, folders in zip(images, levels, strict=True) if len(folders) != depth]
        if depth > 2 or max(depths) > depth or len(odd) > max(2, len(images) / 20):
            raise InputError(
                f"{root}: expected every image at class/image or domain/class/image, "
                f"but found {(odd or images)[0]}"
            )
        for image in odd:
            log.warning("%s: skipping %s, which is in no class folder", root, Cell(image))
        images = [image for image, folders in zip(images, levels, strict=True) if len(folders) == depth]
        levels = [folders for folders in levels if len(folders) == depth]
    name = root.resolve().parent.name if root.resolve().name.lower() == "images" else root.resolve().name
    labels = [folders[-1] if len(folders) == max(depth, 1) else None for folders in levels]
    domains = [folders[0] if depth > 1 and folders else name for folders in levels]
    return _by_content([root / i for i in images], labels, domains, [i.as_posix() for i in images], root)


def is_image(file: File) -> bool:
    return file.suffix in (*SUFFIXES, *HEIC_SUFFIXES)


def read_one_image(file: File) -> Dataset:
    path = file.path
    if file.suffix not in SUFFIXES:
        raise InputError(f"{path}: {HEIC_ADVICE}")
    return _by_content([path], [None], [path.resolve().parent.name], [path.name], path)


def is_image_list(file: File) -> bool:
    entries = [line for line in file.head if not line.startswith("#")]
    return bool(entries) and all(_ENTRY.fullmatch(line) for line in entries[len(entries) > 1 :])


def list_domain(path: Path) -> str:
    return re.sub(r"[_-]?list$", "", path.stem, flags=re.IGNORECASE) or path.stem


def _locate(entry: str, folder: Path) -> Path | None:
    """The image that an entry names, or None. Lists carry their author's paths, so tails are tried too."""
    parts = Path(entry.replace("\\", "/")).parts
    tails = [parts[i:] for i in range(len(parts))] + [(parts[0], parts[-1])]
    candidates = (base.joinpath(*tail) for tail in tails for base in (folder, folder.parent))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def read_image_list(listed: File) -> Dataset:
    path, labelled = listed.path, listed.options.labelled
    files, labels, names = [], [], []
    entries = [(number, line) for number, line in lines(listed.text) if not line.startswith("#")]
    for number, line in entries[not _ENTRY.fullmatch(entries[0][1]) :]:  # the first may be a header
        entry = _ENTRY.fullmatch(line)
        if not entry or (labelled and entry[2] is None):
            raise InputError(f"{path}, line {number}: expected an image path and a label")
        if (file := _locate(entry[1], path.absolute().parent)) is None:
            raise InputError(f"{path}, line {number}: cannot find {entry[1]}")
        files.append(file)
        names.append(entry[1])
        labels.append(entry[2])
    return _by_content(files, labels, [list_domain(path)] * len(files), names, path)
