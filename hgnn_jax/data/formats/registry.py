"""Every file format, in the order in which they are tried."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from hgnn_jax.core.errors import InputError
from hgnn_jax.data import image_folders
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.data.formats import arff, arrays, delimited, hgnn_text, parquet, records, svmlight, workbook
from hgnn_jax.data.formats.file import File
from hgnn_jax.schema.table import Table


class Format(NamedTuple):
    recognises: Callable[[File], bool]
    read: Callable[[File], Table | Dataset]
    suffixes: str = ""  # by which its files count as data in a folder
    is_doubtful: bool = False  # beside other data, such a file is as often a codebook or a description
    blocks: Callable[[File], Iterator[Table]] | None = None  # reads a file of any size, a part at a time


FORMATS = (
    Format(parquet.is_parquet, parquet.read_parquet, ".parquet .pq", blocks=parquet.parquet_blocks),
    Format(workbook.is_workbook, workbook.read_workbook, ".xlsx .xlsm .xlsb .xls .ods", is_doubtful=True),
    Format(arrays.is_numpy, arrays.read_numpy, ".npz .npy"),
    Format(arrays.is_matlab, arrays.read_matlab, ".mat"),
    Format(image_folders.is_image, image_folders.read_one_image),
    # From here on, text.
    Format(delimited.are_sentences, delimited.read_sentences, blocks=delimited.sentence_blocks),
    Format(
        records.is_json,
        records.read_json,
        ".json .jsonl .ndjson",
        is_doubtful=True,
        blocks=records.json_blocks,
    ),
    Format(arff.is_arff, arff.read_arff, ".arff", is_doubtful=True),
    Format(
        lambda file: bool(file.options.delimiter), delimited.read_delimited, blocks=delimited.delimited_blocks
    ),
    Format(hgnn_text.is_authors_format, hgnn_text.read_authors_format),
    Format(image_folders.is_image_list, image_folders.read_image_list),
    Format(svmlight.is_svmlight, svmlight.read_svmlight, ".svm .svmlight .libsvm"),
    Format(
        lambda file: True,
        delimited.read_delimited,
        ".csv .tsv .tab .dat .data",
        blocks=delimited.delimited_blocks,
    ),
)
PLAIN_SUFFIXES = [suffix for each in FORMATS if not each.is_doubtful for suffix in each.suffixes.split()]
DOUBTFUL_SUFFIXES = [suffix for each in FORMATS if each.is_doubtful for suffix in each.suffixes.split()]


def format_of(file: File) -> Format:
    if not file.magic:
        raise InputError(f"{file.path} is empty")
    return next(each for each in FORMATS if each.recognises(file))


def read_file(file: File) -> Table | Dataset:
    return format_of(file).read(file)


def read_as_table(file: File) -> Table | Dataset:
    """`read_file`, for a table that may have a column of paths, and so look like a list of images."""
    read = format_of(file).read
    return delimited.read_delimited(file) if read is image_folders.read_image_list else read(file)
