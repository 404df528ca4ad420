"""Every format, as people save it, and what bad files say."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from hgnn_jax.core import limits
from hgnn_jax.core.errors import InputError
from hgnn_jax.data import images
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from tests.helpers import blobs, table, write_images

FRAME = table(30)
FRAME.loc[4, "a"] = np.nan
CSV, ROLES = FRAME.to_csv(index=False), Options(label="outcome", task="site")
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
X, Y, GROUP = blobs(12, 5)


def saved(tmp_path, content, name="table.dat"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(content, id=name)
        for name, content in {
            "clean": CSV,
            "semicolons and decimal commas": GERMAN,
            "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
            "tabs": FRAME.to_csv(index=False, sep="\t"),
            "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="?"),
            "byte-order mark": CSV.encode("utf-8-sig"),
            "UTF-16": CSV.encode("utf-16"),
            "UTF-16 without a mark": CSV.encode("utf-16-be"),
            "Windows-1252": GERMAN.encode("cp1252"),
            "CRLF": CSV.replace("\n", "\r\n"),
            "blank rows": "\n" + CSV.replace("\n", "\n\n,,,,,\n", 3),
            "title": "Field survey, spring 2024\n\n" + CSV,
            "padded title": "Survey;;;;;\nExported;May;;;;\n" + GERMAN,
            "trailing delimiters": CSV.replace("\n", ",\n"),
            "index column": FRAME.to_csv(),
            "NA": FRAME.to_csv(index=False, na_rep="NA"),
            "parquet": FRAME.to_parquet(),
        }.items()
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    data = read(saved(tmp_path, content), ROLES)
    assert list(data.x) == ["a", "größe", "c", "colour"]
    np.testing.assert_array_equal(data.x.iloc[:, :3], FRAME.iloc[:, :3])
    assert [list(data.x.colour), list(data.y), list(data.domain)] == [
        list(FRAME[c]) for c in ("colour", "outcome", "site")
    ]


def test_without_a_header_columns_go_by_position_even_when_the_label_is_gone(tmp_path):
    frame = FRAME[["outcome", "a", "c"]]
    source = read(saved(tmp_path, frame.to_csv(index=False, header=False)), Options(label="0"))
    bare = saved(tmp_path, frame[["a", "c"]].to_csv(index=False, header=False), "bare.txt")
    target = read(bare, Options().following(source.schema, labelled=False))
    assert list(source.y) == list(FRAME.outcome) and target.y is None
    pd.testing.assert_frame_equal(source.x, target.x)


def test_an_ambiguous_comma_is_asked_about(tmp_path):
    path = saved(tmp_path, "a;label\n1,234;x\n2,500;y\n")
    with pytest.raises(InputError, match="line 2, column 'a'.*--decimal"):
        read(path)
    assert [read(path, Options(decimal=mark)).x.a[0] for mark in ",."] == [1.234, 1234]


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def mat(**arrays):
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, arrays)
    return buffer.getvalue()


def cells(*items):
    array = np.empty((1, len(items)), object)
    for i, item in enumerate(items):
        array[0, i] = item
    return array


ROWS = [",".join(map(str, row)) for row in X]
SVMLIGHT = "\n".join(
    f"{y} " + " ".join(f"{i}:{v}" for i, v in enumerate(x)) for x, y in zip(X, Y, strict=True)
)
AUTHORS = "\n".join(["2", "3", "0,7,12", *ROWS, ",".join(map(str, Y))])


@pytest.mark.parametrize(
    ("content", "sizes"),
    [
        pytest.param(npz(x=X, y=Y), [12], id="npz"),
        pytest.param(npz(p=X, q=Y, task=np.arange(12) // 7), [7, 5], id="npz with tasks"),
        pytest.param(mat(any=X, name=Y[:, None]), [12], id="mat"),
        pytest.param(mat(any=scipy.sparse.csc_array(X.astype(float)), name=Y), [12], id="sparse mat"),
        pytest.param(mat(u=X[:8].T, v=X[8:].T, p=Y[8:], q=Y[:8]), [8, 4], id="mat with samples in columns"),
        pytest.param(mat(X_a=X[:6], X_b=X[6:], Y_b=Y[6:], Y_a=Y[:6]), [6, 6], id="mat with equal sizes"),
        pytest.param(mat(b=cells(Y[:7], Y[7:]), a=cells(X[:7], X[7:])), [7, 5], id="mat cells"),
        pytest.param("# made by hand\n" + SVMLIGHT, [12], id="svmlight"),
        pytest.param(AUTHORS, [7, 5], id="authors"),
        pytest.param(AUTHORS.replace("2\n3\n", "2\n", 1), [7, 5], id="authors, regression"),
    ],
)
def test_formats_are_recognised_by_content(tmp_path, content, sizes):
    data = read(saved(tmp_path, content))
    np.testing.assert_array_equal(data.x, X)
    assert list(data.y.astype(int)) == list(Y)
    assert [(data.domain == name).sum() for name in data.names] == sizes


def test_a_folder_with_a_file_for_each_domain(tmp_path):
    saved(tmp_path, "+1 1:2\n-1 2:3\n", "one.txt")
    saved(tmp_path, "-1 4:5\n", "two.txt")
    saved(tmp_path, "About this data", "README.txt")
    data = read(tmp_path)
    assert (data.x.shape, list(data.y), data.names) == ((3, 5), ["+1", "-1", "-1"], ["one", "two"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(content, message, id=message)
        for content, message in [
            (b"", "is empty"),
            ("a,label\n", "no rows of data"),
            (CSV[: CSV.rindex(",red")], "line 31: 3 cells"),
            ("a,label\n1,x\ninf,y\n", "line 3, column 'a': the value is infinite"),
            ("a,label\n" + "1,x\n" * 9 + "1O,y\n", "line 11, column 'a': '1O' is not a number"),
            ("a,label\n1,x\n2,\n", "line 3, column 'label': the cell is empty"),
            ("a,a,label\n1,2,x\n", "more than one column named 'a'"),
            ("a,b\n1,2\n", "--label"),
            ("1,2,kind\n" + "3,4,x\n" * 20, "--header"),
            (FRAME.to_parquet()[:-20], "damaged Parquet"),
            (npz(x=X, y=Y)[:-30], "damaged NumPy"),
            (npz(x=X, y=np.array([{}] * 12)), "pickled"),
            (npz(x=X, y=Y, format_version=99), "newer"),
            (npz(x=X, p=Y, q=Y), "could each label"),
            (npz(x=X * np.inf, y=Y), "infinite value in row 0"),
            (mat(x=X, y=Y)[:300], "damaged MATLAB"),
            (AUTHORS[:-60], "cut off"),
            ("1 1:2\n1 2:\n", "line 2"),
            ("1 1:2\n1 99999999999:1\n", "exceed the limit"),
        ]
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.dat.*{message}"):
        read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.save(path, np.array([{}] * 3)), "pickled"),
        (lambda path: path.write_bytes(pickle.dumps(X)), "pickled"),
        (lambda path: path.write_bytes(b"neither an array nor a pickle"), "damaged"),
    ],
)
def test_pickles_are_told_from_damage_by_their_headers(tmp_path, write, message):
    write(tmp_path / "x.npy")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.npy")


@pytest.mark.parametrize("level", ["", "images/"])
def test_image_trees_among_stray_files(tmp_path, level):
    write_images(tmp_path, [f"{d}/{level}{c}" for d in ("lab", "wild") for c in ("cat", "dog")])
    for stray in (".DS_Store", "lab/notes.txt", f"lab/{level}cat/._0.png", f"lab/{level}cat/Thumbs.db"):
        (tmp_path / stray).write_bytes(b"\0")
    data, one = read(tmp_path), read(tmp_path / "lab")
    assert (len(data), data.names, one.names, sorted(set(one.y))) == (
        16,
        ["lab", "wild"],
        ["lab"],
        ["cat", "dog"],
    )
    assert all(path.split("/")[-2] == label for path, label in zip(data.path, data.y, strict=True))
    assert list(one.row_keys()) == sorted(one.row_keys())  # by content, so the order carries no label
    assert read(tmp_path / "lab" / level / "cat", Options(labelled=False)).y is None


def test_lists_find_their_images_despite_the_authors_paths(tmp_path):
    write_images(tmp_path, ["Real World/Drill"], each=2)
    path = saved(
        tmp_path, "/data/images/Real World/Drill/0.png 7\r\nReal World\\Drill\\1.png 007\r\n", "real_list.txt"
    )
    assert (sorted(read(path).y), read(path).names) == (["007", "7"], ["real"])
    with pytest.raises(InputError, match="line 1: cannot find gone.png"):
        read(saved(tmp_path, "gone.png 1\n"))


def test_unusual_images_decode_like_plain_ones(tmp_path):
    grey = np.add.outer(np.arange(60) * 2, np.arange(80)).astype(np.uint8)
    plain, turned = Image.fromarray(grey).convert("RGB"), Image.Exif()
    turned[0x0112] = 6
    kinds = {
        "plain.png": (plain, {}),
        "grey.png": (Image.fromarray(grey), {}),
        "rgba.png": (plain.convert("RGBA"), {}),
        "cmyk.tif": (plain.convert("CMYK"), {}),
        "deep.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}),
        "turned.png": (plain.rotate(90, expand=True), {"exif": turned}),
    }
    for name, (image, options) in kinds.items():
        image.save(tmp_path / name, **options)
        np.testing.assert_array_equal(
            images.decode(tmp_path / name), images.decode(tmp_path / "plain.png"), name
        )


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_and_huge_images(tmp_path):
    (path,) = write_images(tmp_path, ["a"], each=1)
    with pytest.raises(InputError, match="cut.png is not a readable image"):
        images.decode(saved(tmp_path, path.read_bytes()[:200], "cut.png"))
    Image.new("1", (12_000, limits.MAX_PIXELS // 12_000 + 1)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="huge.png exceeds the limit"):
        images.decode(tmp_path / "huge.png")
