"""A file or a folder into a `Dataset`, by what it holds."""

import dataclasses
import itertools
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.data import image_folders
from hgnn_jax.data.dataset import Dataset, Options, combine
from hgnn_jax.data.formats import arff, compressed, matrices, plain_formats, table_formats
from hgnn_jax.data.formats.delimited import read_delimited
from hgnn_jax.data.formats.text import lines, read_text
from hgnn_jax.data.images import HEIC_ADVICE, HEIC_SUFFIXES, SUFFIXES

_LOOSE_SUFFIXES = (".txt", "")  # notes have these as often as data do
_PLAIN_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".dat", ".data", ".parquet", ".pq", ".npz", ".npy", ".mat"),
    *(".svm", ".svmlight", ".libsvm"),
)
# Beside the others, these are as often a codebook or a description.
_DOUBTFUL_SUFFIXES = (".arff", ".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DATA_SUFFIXES = (*_PLAIN_SUFFIXES, *_DOUBTFUL_SUFFIXES, *_LOOSE_SUFFIXES)
_NOTES = ("readme", "license", "licence", "notes", "citation", "changelog")
_Name = TypeVar("_Name", str, Path)


def read_path(path: Path, options: Options) -> Dataset:
    try:
        data = _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if options.labelled and not options.labels and (missing := pd.isna(data.labels())).any():
        raise InputError(f"{path}: row {np.argmax(missing)} (counting from 0) has no label")
    return data


def like(earlier: Dataset, given: Options, labelled: bool) -> Options:
    """Options for reading data that must have the same columns as `earlier`."""
    return dataclasses.replace(
        earlier.options,
        header=given.header,
        decimal=given.decimal,
        encoding=given.encoding,
        delimiter=given.delimiter,
        sheet=given.sheet,
        date_order=given.date_order,
        labelled=labelled,
        width=None if earlier.is_images else earlier.x.shape[1],
    )


def _head(text: bytes) -> list[str]:
    return [line for _, line in itertools.islice(lines(text), 10)]


def _holds_arrays(archive: Path) -> bool:
    if not zipfile.is_zipfile(archive):  # it is cut off
        return archive.suffix.lower() != ".zip"
    with zipfile.ZipFile(archive) as opened:
        return any(name.endswith(".npy") for name in opened.namelist())


def _read_file(path: Path, options: Options) -> Dataset:
    with path.open("rb") as file:
        magic = file.read(6)
    if not magic:
        raise InputError(f"{path} is empty")
    suffix = path.suffix.lower()
    if magic.startswith(b"PAR1") or suffix == ".parquet":
        return table_formats.read_parquet(path, options)
    if table_formats.is_workbook(path):
        return table_formats.read_workbook(path, options)
    if (
        magic == b"\x93NUMPY"
        or suffix in (".npz", ".npy")
        or (magic.startswith(b"PK\x03\x04") and _holds_arrays(path))
    ):
        return matrices.read_numpy(path, options)
    if magic == b"MATLAB" or suffix == ".mat":
        return matrices.read_matlab(path, options)
    if suffix in SUFFIXES:
        return image_folders.read_one_image(path)
    if suffix in HEIC_SUFFIXES:
        raise InputError(f"{path}: {HEIC_ADVICE}")
    text = read_text(path, options.encoding)
    head = _head(text)
    if plain_formats.are_sentences(head, path, options):
        return plain_formats.read_sentences(text, path, options)
    if table_formats.is_json(text):
        return table_formats.read_json(text.decode(), path, options)
    if arff.is_arff(text):
        return arff.read_arff(text, path, options)
    if options.delimiter:
        return read_delimited(text, path, options)
    if plain_formats.is_authors_format(head):
        return plain_formats.read_authors_format(text, path)
    if image_folders.is_image_list(head):
        return image_folders.read_image_list(text, path, options.labelled)
    if plain_formats.is_svmlight(head):
        return plain_formats.read_svmlight(text, path, options)
    return read_delimited(text, path, options)


def _suffix(file: Path) -> str | None:
    """Under any compression. An archive such as `photos.zip` has none that tells."""
    plain = compressed.plain_name(file)
    return plain.suffix.lower() if plain.suffix or plain == file else None


def _data_files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if path.is_file() and not image_folders.is_hidden(path.name)]
    files = [f for f in files if _suffix(f) in _DATA_SUFFIXES and not f.name.lower().startswith(_NOTES)]
    files = [f for f in files if (plain := compressed.plain_name(f)) == f or plain not in files]
    return sorted(files, key=lambda file: file.name.lower())


def _domain_lists(root: Path) -> list[Path]:
    """Lists named after the folders beside them, as ImageCLEF-DA has; its folders are not classes."""
    for folder in (root / "list", root):
        files = _data_files(folder) if folder.is_dir() else []
        named = [f for f in files if f.suffix == ".txt" and (root / image_folders.list_domain(f)).is_dir()]
        if named and all(image_folders.is_image_list(_head(read_text(file))) for file in named):
            return named
    return []


def _without_strays(files: list[Path], options: Options) -> list[Path]:
    """Beside plain files, a doubtful one counts if it has their columns and is no copy of one."""
    plain = {compressed.plain_name(file).stem: file for file in files if _suffix(file) in _PLAIN_SUFFIXES}
    strays = [file for file in files if _suffix(file) in _DOUBTFUL_SUFFIXES] if plain else []
    for file in [file for file in strays if compressed.plain_name(file).stem not in plain]:
        try:
            read_each(read_path, [min(plain.values()), file], options, "")
            strays.remove(file)
        except InputError as error:
            log.warning("%s does not go with the other files: %s", file.name, error)
    return [file for file in files if file not in strays]


def _read_folder(root: Path, options: Options) -> Dataset:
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
        image_folders.note_passed_over(
            root, [file for file in (*images, *others) if root / file not in files]
        )
    return read_each(read_path, files, options, str(root))


def read_each(
    read: Callable[[_Name, Options], Dataset], names: Sequence[_Name], options: Options, origin: str
) -> Dataset:
    """Reads several inputs with the same columns into one data set, keeping their domains apart."""
    parts: list[Dataset] = []
    for name in names:
        follows = (
            dataclasses.replace(like(parts[0], options, options.labelled), width=options.width)
            if parts
            else None
        )
        parts.append(read(name, follows or options))
    own = [part.names for part in parts]
    if not parts[0].options.task and len({n for names in own for n in names}) < sum(map(len, own)):
        parts = [
            dataclasses.replace(part, domain=np.array([f"{name}:{d}" for d in part.domain], object))
            for name, part in zip(names, parts, strict=True)
        ]
    return parts[0] if len(parts) == 1 else combine(parts, origin)
