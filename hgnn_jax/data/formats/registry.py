"""Every file format, in the order in which they are tried."""

from collections.abc import Callable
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


FORMATS = (
    Format(parquet.is_parquet, parquet.read_parquet, ".parquet .pq"),
    Format(workbook.is_workbook, workbook.read_workbook, ".xlsx .xlsm .xlsb .xls .ods", is_doubtful=True),
    Format(arrays.is_numpy, arrays.read_numpy, ".npz .npy"),
    Format(arrays.is_matlab, arrays.read_matlab, ".mat"),
    Format(image_folders.is_image, image_folders.read_one_image),
    # From here on, text.
    Format(delimited.are_sentences, delimited.read_sentences),
    Format(records.is_json, records.read_json, ".json .jsonl .ndjson", is_doubtful=True),
    Format(arff.is_arff, arff.read_arff, ".arff", is_doubtful=True),
    Format(lambda file: bool(file.options.delimiter), delimited.read_delimited),
    Format(hgnn_text.is_authors_format, hgnn_text.read_authors_format),
    Format(image_folders.is_image_list, image_folders.read_image_list),
    Format(svmlight.is_svmlight, svmlight.read_svmlight, ".svm .svmlight .libsvm"),
    Format(lambda file: True, delimited.read_delimited, ".csv .tsv .tab .dat .data"),
)
PLAIN_SUFFIXES = [suffix for each in FORMATS if not each.is_doubtful for suffix in each.suffixes.split()]
DOUBTFUL_SUFFIXES = [suffix for each in FORMATS if each.is_doubtful for suffix in each.suffixes.split()]


def read_file(file: File) -> Table | Dataset:
    if not file.magic:
        raise InputError(f"{file.path} is empty")
    return next(each for each in FORMATS if each.recognises(file)).read(file)
