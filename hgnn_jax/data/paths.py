"""A file or a folder into a `Dataset`, by what it holds."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import Cell, log
from hgnn_jax.data import image_folders
from hgnn_jax.data.dataset import Dataset, combine
from hgnn_jax.data.formats import parquet
from hgnn_jax.data.formats.file import File
from hgnn_jax.data.formats.registry import DOUBTFUL_SUFFIXES, PLAIN_SUFFIXES, read_file
from hgnn_jax.data.formats.text import plain_name
from hgnn_jax.data.images import HEIC_ADVICE, HEIC_SUFFIXES
from hgnn_jax.data.layout.shards import find_shards, read_shards
from hgnn_jax.data.options import Options
from hgnn_jax.data.tables import from_table, with_types
from hgnn_jax.schema.table import Table

_LOOSE_SUFFIXES = (".txt", "")  # notes have these as often as data do
_DATA_SUFFIXES = (*PLAIN_SUFFIXES, *DOUBTFUL_SUFFIXES, *_LOOSE_SUFFIXES)
_NOTES = ("readme", "license", "licence", "notes", "citation", "changelog")
_Name = TypeVar("_Name", str, Path)


def read_path(path: Path, options: Options) -> Dataset:
    return with_types(read_untyped(path, options), options)


def read_untyped(path: Path, options: Options) -> Dataset:
    """What the path holds, with a table's features still unread, so that it can be joined to others."""
    try:
        found = _read_folder(path, options) if path.is_dir() else read_file(File(path, options))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    data = from_table(found, options) if isinstance(found, Table) else found
    if path.is_file() or isinstance(found, Table):
        data = dataclasses.replace(data, inputs=tuple(shards_of(path)) if path.is_dir() else (path,))
    is_required = options.labelled and not options.labels and data.table is None
    if is_required and (missing := pd.isna(data.labels())).any():
        raise InputError(f"{path}: row {np.argmax(missing)} (counting from 0) has no label")
    return data


def _suffix(file: Path) -> str | None:
    """The suffix under any compression. None for an archive such as `photos.zip`, which does not tell."""
    plain = plain_name(file)
    return plain.suffix.lower() if plain.suffix or plain == file else None


def _is_shard(file: Path) -> bool:
    is_parquet = not file.suffix and parquet.is_parquet(File(file, Options()))  # Hive gives no suffix
    return is_parquet or _suffix(file) in (".parquet", ".pq", ".csv", ".tsv", ".json", ".jsonl")


def shards_of(folder: Path) -> list[Path]:
    return find_shards(folder, _is_shard)


def _is_sharded(path: Path) -> bool:
    return path.is_dir() and not image_folders.is_hidden(path.name) and bool(shards_of(path))


def _read_shard(file: Path, options: Options) -> Table:
    if not isinstance(table := read_file(File(file, options)), Table):
        raise InputError(f"{file} is no table, unlike the other files of its folder")
    return table


def _data_files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if path.is_file() and not image_folders.is_hidden(path.name)]
    files = [f for f in files if _suffix(f) in _DATA_SUFFIXES and not f.name.lower().startswith(_NOTES)]
    files = [f for f in files if (plain := plain_name(f)) == f or plain not in files]
    files += [path for path in folder.iterdir() if _is_sharded(path)]
    return sorted(files, key=lambda file: file.name.lower())


def _domain_lists(root: Path) -> list[Path]:
    """The lists that are named after the folders beside them, as ImageCLEF-DA has."""
    for folder in (root / "list", root):
        files = _data_files(folder) if folder.is_dir() else []
        named = [f for f in files if f.suffix == ".txt" and (root / image_folders.list_domain(f)).is_dir()]
        if named and all(image_folders.is_image_list(File(file, Options())) for file in named):
            return named
    return []


def _without_strays(files: list[Path], options: Options) -> list[Path]:
    """The files, less the doubtful ones that lack the plain ones' columns or are copies of them."""
    plain = {plain_name(file).stem: file for file in files if _suffix(file) in PLAIN_SUFFIXES}
    strays = [file for file in files if _suffix(file) in DOUBTFUL_SUFFIXES] if plain else []
    for file in [file for file in strays if plain_name(file).stem not in plain]:
        try:
            read_each(read_untyped, [min(plain.values()), file], options, "")
            strays.remove(file)
        except InputError as error:
            log.warning("%s does not go with the other files: %s", file.name, Cell(error))
    return [file for file in files if file not in strays]


def _read_folder(root: Path, options: Options) -> Dataset | Table:
    if shards := shards_of(root):
        return read_shards(root, shards, lambda file: _read_shard(file, options))
    (images, others), files = image_folders.find_images(root), _data_files(root)
    lists = _domain_lists(root)
    if lists and (lists[0].parent != root or all(len(image.parts) < 3 for image in images)):
        files = lists
    elif len(images) > sum(_suffix(file) not in (*_LOOSE_SUFFIXES, ".json") for file in files):
        image_folders.note_passed_over(root, others)
        return image_folders.read_image_folder(root, images, options.labelled)
    if not files:
        advice = f"; {HEIC_ADVICE}" if any(file.suffix.lower() in HEIC_SUFFIXES for file in others) else ""
        raise InputError(f"{root} holds no images and no data files{advice}")
    if not lists:
        files = _without_strays(files, options)
        taken = {file.name for file in files}
        image_folders.note_passed_over(root, [f for f in (*images, *others) if f.parts[0] not in taken])
    return read_each(read_untyped, files, options, str(root))


def read_each(
    read: Callable[[_Name, Options], Dataset], names: Sequence[_Name], options: Options, origin: str
) -> Dataset:
    """Several inputs with the same columns as one data set, with their domains kept apart."""
    parts: list[Dataset] = []
    for name in names:
        follows = parts and not options.earlier.columns
        parts.append(read(name, options.following(parts[0].schema, options.labelled) if follows else options))
    own = [part.names for part in parts]
    if not parts[0].schema.task and len({n for names in own for n in names}) < sum(map(len, own)):
        parts = [
            dataclasses.replace(part, domain=np.array([f"{name}:{d}" for d in part.domain], object))
            for name, part in zip(names, parts, strict=True)
        ]
    return parts[0] if len(parts) == 1 else combine(parts, origin)
