"""Files that are easily misread, each beside the look-alikes that must be left alone."""

import csv
import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from hgnn_jax.core.errors import InputError
from hgnn_jax.data import images
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.images import Images
from tests.data.test_readers import saved

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "task": np.repeat(["north", "south"], 12),
        "a": RNG.uniform(1, 9, 24).round(2),
        "b": RNG.integers(1, 50, 24),
    }
).assign(label=["x", "y"] * 12)
UNLABELLED = Options(labelled=False)


def assert_is_the_frame(data):
    np.testing.assert_array_equal(data.x[["a", "b"]], FRAME[["a", "b"]])
    assert (list(data.y), list(data.domain)) == (list(FRAME.label), list(FRAME.task))


def book(tmp_path, rows, merged=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    for cells in merged:
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize(
    "names",
    [
        ("part-00000-c000.snappy.parquet", "part-00001-c000.snappy.parquet"),
        ("part.2.parquet", "part.10.parquet"),
        ("train-00000-of-00002.parquet", "train-00001-of-00002.parquet"),
        ("000000_0", "000001_0"),
        ("part-00000-c000.csv", "part-00001-c000.csv"),
    ],
)
def test_shards_are_one_table(tmp_path, names):
    for name, part in zip(names, (FRAME[:7], FRAME[7:]), strict=True):
        (part.to_csv if name.endswith("csv") else part.to_parquet)(tmp_path / name, index=False)
    saved(tmp_path, "crc", ".part-00000.crc")
    assert_is_the_frame(read(tmp_path))
    assert read(tmp_path, Options(ignore=("task",))).names == [tmp_path.name]


def test_partitions_give_their_cells_and_named_files_stay_tasks(tmp_path):
    frame = FRAME.assign(year=2023 + np.arange(24) // 18, code=["007", "a b/c"] * 12)
    frame.to_parquet(tmp_path / "one", partition_cols=["task", "year", "code"])
    saved(tmp_path / "one", "{}", "about.json")
    data = read(tmp_path / "one")
    found = data.x.assign(task=data.domain).sort_values(["a", "b"])
    assert (
        found[["task", "year", "code"]].values.tolist()
        == frame.sort_values(["a", "b"])[["task", "year", "code"]].values.tolist()
    )
    for task, part in FRAME.groupby("task"):
        (tmp_path / "sites" / f"{task}.parquet").mkdir(parents=True)
        part.drop(columns="task").to_parquet(tmp_path / "sites" / f"{task}.parquet" / "part-0.parquet")
        part.drop(columns="task").to_parquet(tmp_path / f"{task}.parquet")
    assert_is_the_frame(read(tmp_path / "sites"))
    for path in ("one", "sites"):
        (tmp_path / path).rename(tmp_path / f".{path}")
    assert_is_the_frame(read(tmp_path))
    (tmp_path / ".sites" / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read(tmp_path / ".sites")


def test_a_hidden_sheet_is_read_only_by_name(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        for name, frame in (("old", FRAME[:5]), ("older", FRAME[:6]), ("final", FRAME)):
            frame.to_excel(writer, sheet_name=name, index=False)
        writer.sheets["old"].sheet_state, writer.sheets["older"].sheet_state = "hidden", "veryHidden"
    assert_is_the_frame(read(tmp_path / "t.xlsx"))
    assert not caplog.text and len(read(tmp_path / "t.xlsx", Options(sheet="old"))) == 5


@pytest.mark.parametrize(
    ("top", "merged"),
    [
        ([["Survey"], FRAME.columns], ["A1:D1", "A3:A14", "A15:A26"]),
        ([["task", "Measures", None, "label"], [None, "a", "b", None]], ["A1:A2", "B1:C1", "D1:D2"]),
        ([["task", "Measures", None, "label"], [None, "a", "b", None]], []),
        ([[None, "Measures", None, None], FRAME.columns], ["B1:C1"]),
        ([["Where", "Measures", None, "Outcome"], FRAME.columns], ["B1:C1"]),
        ([FRAME.columns, [None, "kg", "(cm)", None]], []),
        ([FRAME.columns, [None, "kg", "-", None]], []),
    ],
)
def test_merged_cells_and_headers_of_two_rows(tmp_path, top, merged):
    rows = [*top, *FRAME.values]
    assert_is_the_frame(read(book(tmp_path, rows, merged)))
    if not merged:
        assert_is_the_frame(
            read(saved(tmp_path, pd.DataFrame(map(list, rows)).to_csv(index=False, header=False)))
        )


def test_names_that_repeat_in_two_groups_keep_their_groups(tmp_path):
    top = [["Left", None, "Right", None, "Sales", None], ["x", "y", "x", "y", 2023, 2024]]
    path = book(tmp_path, [*top, *RNG.random((9, 6))], ["A1:B1", "C1:D1", "E1:F1"])
    assert list(read(path, UNLABELLED).x) == [
        "Left x",
        "Left y",
        "Right x",
        "Right y",
        "Sales 2023",
        "Sales 2024",
    ]


@pytest.mark.parametrize("first", ["<5,<5", "missing,missing", "ND,ND", ",", "NA,NA"])
def test_an_odd_first_row_is_no_second_header(tmp_path, first):
    text = f"a,b,label\n{first},x\n" + FRAME[["a", "b", "label"]].to_csv(index=False, header=False)
    assert len(read(saved(tmp_path, text), Options(column_types={"a": "mixed", "b": "mixed"}))) == 25


def test_a_first_row_above_gaps_is_no_second_header(tmp_path):
    assert (
        len(read(saved(tmp_path, "a,b\nlate,wet\n" + "NA,NA\n" * 9), Options(labelled=False, header=True)))
        == 10
    )


def test_merged_cells_in_an_open_document(tmp_path):
    def cell(text, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'
        )

    north = cell("north", 'table:number-rows-spanned="2"')
    rows = [cell("task") + cell("a"), north + cell(1), "<table:covered-table-cell/>" + cell(2)]
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<office:spreadsheet><table:table table:name="s">{body}</table:table></office:spreadsheet>'
        archive.writestr(
            "content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>"
        )
    assert list(read(tmp_path / "t.ods", UNLABELLED).domain) == ["north", "north"]


def test_a_workbooks_durations_are_seconds_and_as_labels_durations(tmp_path):
    waits = [datetime.timedelta(minutes=minutes) for minutes in range(30, 3000, 100)]
    data = read(book(tmp_path, [["wait", "label"], *zip(waits, waits, strict=True)]))
    assert list(data.x.wait) == [wait.total_seconds() for wait in waits] and list(data.y) == waits


def test_numbers_that_a_workbook_holds_as_text_have_their_own_marks(tmp_path):
    for last in ("2,5", 2.5):
        data = read(book(tmp_path, [["a", "b"], ["1.250", 1.125], [900, last]]), UNLABELLED)
        assert data.x.values.tolist() == [[1250, 1.125], [900, 2.5]]


def test_many_dates_as_labels_are_dates_and_a_few_are_classes(tmp_path):
    days = pd.date_range("2024-01-01", periods=24)
    assert list(read(saved(tmp_path, FRAME.assign(label=days.strftime("%d.%m.%Y")).to_csv())).y) == list(days)
    path = saved(tmp_path, FRAME.assign(label=["2024-01-01", "2024-02-01"] * 12).to_csv())
    assert (read(path).y[0], read(path, Options(kind="regression")).y[0]) == ("2024-01-01", days[0])


def summed(part, name, how="sum"):
    return pd.DataFrame([{**part[["a", "b"]].agg(how).round(2), "task": name}])


@pytest.mark.parametrize(
    "parts",
    [
        [FRAME, summed(FRAME, "Total")],
        [FRAME, summed(FRAME, None)],
        [FRAME, summed(FRAME, "All")],
        [FRAME, pd.DataFrame([{"task": "Total"}])],
        [summed(FRAME, "GESAMT"), FRAME],
        [FRAME, summed(FRAME, "Total").assign(b=None)],
        [FRAME, pd.DataFrame([{}]), summed(FRAME, "Sum:"), summed(FRAME, "Average", "mean")],
        [
            FRAME[:12],
            summed(FRAME[:12], "north Total"),
            FRAME[12:],
            summed(FRAME[12:], "south Total"),
            summed(FRAME, "Grand Total"),
        ],
    ],
)
def test_totals_are_no_rows(tmp_path, parts, caplog):
    frame = pd.concat(parts)[FRAME.columns]
    for path in (saved(tmp_path, frame.to_csv(index=False)), book(tmp_path, [frame.columns, *frame.values])):
        data = read(path)
        assert_is_the_frame(data)
        assert len(data.skipped) == len(frame) - 24 and "row of totals" in caplog.text


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(task=["Shell", "Esso", "BP", "Total"] * 6),
        FRAME.assign(task=["Shell"] * 23 + ["Total"]),
        FRAME.assign(a=[*FRAME.a[:-1], 5000], b=[*FRAME.b[:-1], 9000]),
        FRAME.assign(a=2.0 ** np.arange(24), b=2 ** np.arange(24)),
        FRAME.assign(task=["low", "average", "high"] * 8, a=1, b=[1, 2, 3] * 8),
        FRAME.assign(task=["good"] * 23 + ["average"], b=1),
        FRAME[:4].assign(a=[1, 1, 1, 3], b=[2, 2, 2, 6]),
    ],
)
def test_rows_that_only_look_like_totals_stay(tmp_path, frame):
    assert len(read(saved(tmp_path, frame.to_csv(index=False)))) == len(frame)


def test_a_label_that_could_not_be_computed_or_has_the_users_mark_is_a_gap(tmp_path):
    path = saved(tmp_path, FRAME.assign(label=["#DIV/0!", "***", "n.d.", *FRAME.a[3:]]).to_csv(index=False))
    assert list(read(path, Options(missing=("n.d.",))).y) == [None] * 3 + list(map(str, FRAME.a[3:]))


def test_aligned_numbers_before_a_tab_and_a_quoted_name(tmp_path):
    text = '18.0   8   307.0      130.0\t"ford  pinto"\n25.0   4   98.00      ?    \t"vw\trabbit"\n' * 5
    data = read(saved(tmp_path, text), Options(label="0"))
    np.testing.assert_array_equal(data.x.iloc[:2, :3], [[8, 307, 130], [4, 98, np.nan]])
    assert list(data.x["4"][:2]) == ["ford  pinto", "vw\trabbit"]
    assert list(read(saved(tmp_path, "1 234\tx\n2 345\ty\n"), Options(label="1")).x["0"]) == [1234, 2345]


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_any_quoted_cell_is_read_as_it_was_written(tmp_path, delimiter):
    rng, pieces = np.random.default_rng(0), ["a", " ", "  ", '"', "\n", ",", ";", "\t", ' "', '" ']
    for _ in range(25):
        cells = ["w" + "".join(rng.choice(pieces, 8)) + "w" for _ in range(4)]
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [["n", "text", "label"], *([i, cell, "x"] for i, cell in enumerate(cells))]
        )
        assert (
            list(read(saved(tmp_path, text.getvalue()), Options(column_types={"text": "text"})).x.text)
            == cells
        )


def test_arff_weights_and_date_formats(tmp_path):
    header = "@relation r\n@attribute at date \"dd/MM/yy 'at' HH.mm\"\n"
    header += "@attribute a real\n@attribute class {x,y}\n@data\n"
    rows = '"01/02/24 at 13.05",1,x,{2.5}\n"03/04/24 at 00.00",2,y\n{0 "05/06/24 at 01.00", 2 y}, {3}\n'
    data = read(saved(tmp_path, header + rows))
    assert (
        list(data.weight) == [2.5, 1, 3] and list(data.x.a) == [1, 2, 0] and list(data.y) == ["x", "y", "y"]
    )
    assert list(data.x["at"]) == list(
        pd.to_datetime(["2024-02-01 13:05", "2024-04-03 00:00", "2024-06-05 01:00"])
    )
    for text, message in (
        (header + rows.replace("03/04", "03/14"), "line 7, column 'at': '03/14/24 at 00.00' is no date"),
        (header.replace("HH.mm", "ww") + rows, "'ww' in the date format"),
        (header + rows.replace("2.5", "-1"), "line 6: a row's weight"),
        (header.replace("a real", "a relational") + rows, "'a' is relational"),
    ):
        with pytest.raises(InputError, match=message):
            read(saved(tmp_path, text))


@pytest.mark.parametrize(
    "text", ["1 1:2\n2 2:1\n1,3 1:0.5 2:1\n", "0,1 1:2\n2,4 2:1\n1,3 1:0.5\n", "1, 3 1:2 2:1\n"]
)
def test_svmlight_with_several_labels_is_refused_by_name(tmp_path, text):
    with pytest.raises(InputError, match="multi-label svmlight"):
        read(saved(tmp_path, text))
    assert read(saved(tmp_path, text), UNLABELLED).x.shape == (text.count("\n"), 3)


@pytest.mark.parametrize(
    ("words", "pages"),
    [
        (["север", "юг", "Москва"], ["cp1251", "koi8-r", "cp866", "utf-16"]),
        (["Zürich", "Málaga", "Genève"], ["cp1252", "cp850", "mac-roman"]),
        (["Łódź", "Kraków", "Gdańsk"], ["cp1250", "iso8859-2"]),
        (["Αθήνα", "Πάτρα", "νότος"], ["cp1253"]),
        (["東京", "大阪", "さくら"], ["cp932", "euc_jp"]),
    ],
)
def test_new_rows_in_another_code_page_keep_their_categories(tmp_path, words, pages):
    frame = FRAME.assign(city=words * 8)
    schema = read(saved(tmp_path, frame.to_csv(index=False))).schema
    options = Options(letters=schema.letters).following(schema, labelled=False)
    for page in (*pages, "utf-8"):
        for rows in (1, 24):
            path = saved(tmp_path, frame[:rows].to_csv(index=False).encode(page))
            assert list(read(path, options).x.city) == list(frame.city[:rows]), page


def test_western_punctuation_is_not_taken_for_known_letters(tmp_path):
    path = saved(tmp_path, "a,label\n5 €,“it’s”\n".encode("cp1252"))
    assert list(read(path, Options(letters="Äöí")).y) == ["“it’s”"]


def test_a_code_page_that_cannot_be_told_is_asked_for(tmp_path):
    path = saved(tmp_path, FRAME.assign(city="Москва").to_csv(index=False).encode("cp1251"))
    for letters in (None, "東京"):
        with pytest.raises(InputError, match="name its encoding"):
            read(path, Options(letters=letters))


def pictures(folder, arrays):
    paths = [str(folder / f"{i}.tif") for i in range(len(arrays))]
    for path, values in zip(paths, arrays, strict=True):
        Image.fromarray(values).save(path)
    return paths


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (np.uint16, 0, 4095),
        (np.uint16, 30_000, 31_023),
        (np.int32, -1024, 3071),
        (np.float32, 0, 1),
        (np.float32, -4, 4),
    ],
)
def test_deep_images_share_one_scale_that_a_hot_pixel_does_not_move(tmp_path, dtype, low, high):
    ramp = np.linspace(0, 1, 32).repeat(32).reshape(32, 32)
    bright, dark, hot = ((low + share * (high - low) * ramp).astype(dtype) for share in (1, 0.2, 0.2))
    hot[0, 0] = 60_000
    paths = pictures(tmp_path, [bright, dark, hot])
    found = [np.asarray(images.open_image(path, images.levels_of(paths)))[1:, :, 0] for path in paths]
    np.testing.assert_allclose(found, [255 * share * ramp[1:] for share in (1, 0.2, 0.2)], atol=1)


def test_a_model_keeps_the_scale_of_its_images(tmp_path, random_weights):
    scene = RNG.random((40, 40))
    paths = pictures(tmp_path, [(top * scene).astype(np.uint16) for top in (4000, 250)])
    encoder = Images("resnet18", 32, random_weights).fit(paths)
    assert encoder.levels == {"I": [0, 4095]}
    np.testing.assert_allclose(encoder.transform(paths[1:]), encoder.transform(paths)[1:], atol=1e-5)
    alone = Images("resnet18", 32, random_weights).fit(paths[1:])
    assert not np.allclose(alone.transform(paths[1:]), encoder.transform(paths[1:]), atol=1e-3)
    assert (
        Images("resnet18", 32, random_weights).for_inputs([paths[1:], paths[:1]]).fit(paths[1:]).levels
        == encoder.levels
    )
