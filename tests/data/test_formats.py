"""Spreadsheets, JSON, ARFF, compression, encodings, and kinds of picture."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from hgnn_jax.core.errors import InputError
from hgnn_jax.data import images
from hgnn_jax.data.formats.text import read_text
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.schema.column import Column
from hgnn_jax.schema.roles import with_role
from hgnn_jax.schema.schema import Schema
from tests.data.test_readers import CSV, FRAME, ROLES, saved
from tests.helpers import write_images


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
            writer.sheets[name]["B1"] = "Field survey"
    return buffer.getvalue()


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


ARFF = "% a survey\n@RELATION survey\n" + "".join(
    f"@attribute '{name}' {kind}\n"
    for name, kind in zip(
        FRAME, ["numeric", "REAL", "real", "string", "{north,south}", "{007,+1,-1}"], strict=True
    )
)
ARFF += "@data\n" + FRAME.to_csv(index=False, header=False, na_rep="?")
JSON_LINES = FRAME.to_json(orient="records", lines=True)
FILES = {
    "t.xlsx": workbook(data=FRAME),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.csv.bz2": bz2.compress(CSV.encode("utf-16")),
    "t.csv.xz": lzma.compress(CSV.encode()),
    "t.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "t.zip": zipped(table=CSV),
    "t.jsonl": JSON_LINES,
    "commented.jsonl": "# a\n" + JSON_LINES.replace("\n", "\n// b\n", 1),
    "t.json": FRAME.to_json(orient="records", indent=2),
    "wrapped.json": FRAME.to_json(orient="table", index=False),
    "t.arff": ARFF,
    "t.parquet": FRAME.set_index("site").to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table_and_says_when_it_is_cut_off(tmp_path, name):
    data = read(saved(tmp_path, FILES[name], name), ROLES)
    np.testing.assert_array_equal(data.x[["a", "größe", "c"]], FRAME.iloc[:, :3])
    found = [data.x.colour, data.y, data.domain]
    assert list(map(list, found)) == [list(FRAME[c]) for c in ("colour", "outcome", "site")]
    with pytest.raises(InputError, match=name):
        read(saved(tmp_path, FILES[name][:-25], name), ROLES)


def test_a_sheet_is_chosen_by_name_position_or_path(tmp_path, caplog):
    path = saved(tmp_path, workbook(first=FRAME[:10], second=FRAME[10:]), "book.xlsx")
    assert len(read(path, ROLES)) == 10 and "reading sheet 'first' of 'first', 'second'" in caplog.text
    for sheet in ("second", "1"):
        assert len(read(path, Options(label="outcome", sheet=sheet))) == 20
    assert read(path / "second", Options(label="outcome")).names == ["second"]
    with pytest.raises(InputError, match="no sheet 'third'; it has 'first', 'second'"):
        read(path / "third", ROLES)


def test_nested_json_sparse_arff_and_an_archive_of_several(tmp_path):
    records = "\n".join(json.dumps({"at": {"x": i}, "label": "ab"[i], "tags": [i]}) for i in range(2))
    with pytest.raises(InputError, match="column 'tags' holds lists"):
        read(saved(tmp_path, records))
    assert read(saved(tmp_path, records), Options(ignore=("tags",))).x.to_dict("list") == {"at.x": [0, 1]}
    arff = "@relation r\n@attribute a real\n@attribute class {no,yes}\n@data\n{0 2.5}\n{1 yes}\n"
    data = read(saved(tmp_path, arff))
    assert (list(data.x.a), list(data.y)) == ([2.5, 0], ["no", "yes"])
    with pytest.raises(InputError, match="it holds 'a', 'b', not one table"):
        read(saved(tmp_path, zipped(a=CSV, b=CSV)))


def test_a_folder_may_mix_formats_and_counts_what_it_passes_over(tmp_path, caplog):
    frame = pd.DataFrame({"a": [0.5, 1.5], "label": [0, 1]})
    frame.to_csv(tmp_path / "north.csv.gz", index=False)
    frame.astype(float).to_parquet(tmp_path / "south.parquet")
    frame.to_excel(tmp_path / "west.xlsx", index=False)
    saved(tmp_path, '{"title": "survey"}', "metadata.json")
    saved(tmp_path, workbook(codes=FRAME), "codebook.xlsx")
    frame.to_excel(tmp_path / "south.xlsx", index=False)
    data = read(tmp_path)
    assert data.names == ["north", "south", "west"] and list(data.y) == ["0", "1"] * 3
    assert "passing over these files: 1 .json, 2 .xlsx" in caplog.text
    assert "codebook.xlsx does not go with the other files" in caplog.text


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "кот"), ("shift_jis", "猫"), ("cp1250", "żółć")])
def test_another_encoding_gets_a_note_or_an_error_and_the_option_works(tmp_path, caplog, encoding, word):
    path = saved(tmp_path, f"a,label\n1,{word}\n2,x\n".encode(encoding))
    try:
        read(path)
        said = caplog.text
    except InputError as error:
        said = str(error)
    assert "--encoding" in said and list(read(path, Options(encoding=encoding)).y) == [word, "x"]


def test_utf_8_is_never_taken_for_another_encoding_nor_a_late_accent_missed(tmp_path, caplog):
    rng = np.random.default_rng(0)
    for _ in range(100):
        labels = list(rng.choice(["猫", "+1", "<b>", "€", "½", "°C", "αβ", "a~b"], rng.choice([2, 5, 50])))
        text = "a,label\n" + "".join(f"{rng.normal():.2f},{label}\n" for label in labels)
        assert read_text(saved(tmp_path, text)).decode() == text
    assert read_text(saved(tmp_path, FILES["t.jsonl"])).isascii() and not caplog.text
    text = "1,plain\n" * 1_500_000 + "2,café\n"
    assert read_text(saved(tmp_path, text)) == text.encode() and not caplog.text
    assert read_text(saved(tmp_path, text.encode("cp1252"))) == text.encode() and "1252" in caplog.text


@pytest.mark.parametrize(
    ("name", "word", "end"), [("a", "x", "\x1a"), ("a", "\x1b[1mx", ""), ("GIF89a", "x", ""), ("MZ", "é", "")]
)
def test_text_that_looks_like_a_binary_file_is_read(tmp_path, name, word, end):
    data = read(saved(tmp_path, f"{name},label\r\n1,{word}\r\n2,y\r\n{end}".encode()))
    assert list(data.x[name]) == [1, 2] and list(data.y) == [word, "y"]


@pytest.mark.parametrize("row", ['3, "c"', '3,"c" ', "3 , c", ",\n\n3,c", "a,label\n3,c"])
def test_an_untidy_row_far_down_is_read_like_any_other(tmp_path, row):
    data = read(saved(tmp_path, "a,label\n" + "1,b\n" * 300 + f"{row}\n4,d\n"))
    assert list(data.x["a"][-3:]) == [1, 3, 4] and list(data.y[-3:]) == ["b", "c", "d"]


@pytest.mark.parametrize("cell", ["red|round", "a;b;c;d", "two\twords", 'a "quoted", word', "two\nlines"])
def test_cells_may_hold_other_delimiters(tmp_path, cell):
    data = read(saved(tmp_path, FRAME.assign(colour=cell).to_csv(index=False)), ROLES)
    assert set(data.x.colour) == {cell} and len(data) == len(FRAME)


def test_a_delimiter_can_be_named_and_loose_quotes_between_tabs_are_text(tmp_path):
    assert list(read(saved(tmp_path, "a:label\n1:x,y\n2:z\n"), Options(delimiter=":")).y) == ["x,y", "z"]
    data = read(saved(tmp_path, 'text\tlabel\n"Awful\t0\nfine\t1\nit ends here"\t0\n"So" good\t1\n'))
    assert list(data.x.text) == ['"Awful', "fine", 'it ends here"', '"So" good']


def test_a_late_word_or_gap_in_a_long_column_is_not_missed(tmp_path):
    rows = [f"{i}.5,x" for i in range(3000)]
    assert np.isnan(read(saved(tmp_path, "\n".join(["a,label", *rows, "NULL,y"]))).x.a.iloc[-1])
    with pytest.raises(InputError, match="line 3002, column 'a': 'oops' is not a number"):
        read(saved(tmp_path, "\n".join(["a,label", *rows, "oops,y"])))


def test_a_row_of_gaps_is_a_row_and_a_blank_one_is_not(tmp_path):
    data = read(saved(tmp_path, "a,b\n1,2\nNA,NA\n,\n\na,b\n3,4\n\n"), Options(labelled=False))
    assert data.x.a.fillna(0).tolist() == [1, 0, 3]
    assert len(read(saved(tmp_path, "a,b\n1,2\nNA,NA\n"), Options(labelled=False))) == 2


def test_a_model_of_one_text_column_takes_a_sentence_a_line(tmp_path):
    options = Options().following(
        Schema((Column("review", type="text"), with_role("label", "label"))), labelled=False
    )
    sentences = ["Good, really good", '"Bad" 1:2']
    assert list(read(saved(tmp_path, "\n".join(sentences), "new.txt"), options).x.review) == sentences
    with_header = pd.DataFrame({"review": sentences}).to_csv(index=False)
    assert list(read(saved(tmp_path, with_header, "new.csv"), options).x.review) == sentences


@pytest.mark.parametrize("roles", [{"task": "site"}, {"label": "outcome"}])
def test_a_column_with_a_role_cannot_be_ignored_too(tmp_path, roles):
    with pytest.raises(InputError, match="only one role"):
        read(saved(tmp_path, CSV), Options(**{"label": "outcome", **roles}, ignore=tuple(roles.values())))


def test_avif_and_heic_are_read_and_other_pictures_counted(tmp_path, caplog):
    pytest.importorskip("pillow_heif").register_heif_opener()
    write_images(tmp_path, ["cat", "dog"], each=1)
    for name in ("a.avif", "b.HEIC"):
        Image.new("RGB", (64, 64), (200, 30, 30)).save(tmp_path / "cat" / name)
        np.testing.assert_allclose(images.decode(tmp_path / "cat" / name, 32)[0, 0], (200, 30, 30), atol=4)
    for name in ("c.CR2", "d.cr2", "e.svg", "Thumbs.db"):
        saved(tmp_path / "dog", "?", name)
    assert len(read(tmp_path)) == 4 and "passing over these files: 2 .cr2, 1 .svg\n" in caplog.text


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (np.uint16, 0, 255),
        (np.uint16, 0, 4095),
        (np.uint16, 0, 65535),
        (np.int32, -1024, 3071),
        (np.int32, 0, 10**6),
    ],
)
def test_integer_images_fill_the_range(tmp_path, dtype, low, high):
    path = tmp_path / "scan.tif"
    Image.fromarray(np.linspace(low, high, 256).round().astype(dtype).reshape(16, 16)).save(path)
    np.testing.assert_allclose(np.asarray(images.open_image(path))[..., 0].ravel(), np.arange(256), atol=1)


def test_cells_of_several_lines_keep_their_spaces_and_later_lines_their_numbers(tmp_path):
    text = 'a,note,label\n1, "say ""hi"" \n  there" ,x\n2,b,y\n'
    assert list(read(saved(tmp_path, text)).x.note) == ['say "hi" \n  there', "b"]
    with pytest.raises(InputError, match="line 5, column 'label': the cell is empty"):
        read(saved(tmp_path, text + "3,c,\n"))
    with pytest.raises(InputError, match="line 5: broken quoting"):
        read(saved(tmp_path, text + '3,c,"x\n4,d,y\n5,e,y\n'))


def test_a_cell_may_be_a_whole_document_and_csv_keeps_its_own_limit(tmp_path):
    limit, document = csv.field_size_limit(), "word, " * 400_000 + "end"
    frame = pd.DataFrame({"text": [document, "short"], "label": ["a", "b"]})
    assert list(read(saved(tmp_path, frame.to_csv(index=False)), Options(label="label")).x.text) == [
        document,
        "short",
    ]
    assert csv.field_size_limit() == limit


def test_svmlight_keeps_its_labels_and_tasks_as_written_with_indices_in_any_order(tmp_path):
    data = read(saved(tmp_path, "cat qid:north 10:1 2:3 # note\n+1 qid:7 1:0.5\ndog qid:7\n"))
    assert (list(data.y), list(data.domain)) == (["cat", "+1", "dog"], ["north", "7", "7"])
    assert data.x[:, [1, 2, 10]].tolist() == [[0, 3, 1], [0.5, 0, 0], [0, 0, 0]]
