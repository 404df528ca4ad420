"""What a column is taken for, what it becomes, and that a value means the same in every file."""

import numpy as np
import pandas as pd
import pytest

from hgnn_jax.core.errors import InputError
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.schema import labels

RNG = np.random.default_rng(0)
NUMBERS = RNG.uniform(1, 90, 40).round(2)
MOMENTS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 10**6, 40), "min"))


def csv(tmp_path, name="t.csv", sep=",", **columns):
    pd.DataFrame(columns).to_csv(tmp_path / name, index=False, sep=sep)
    return tmp_path / name


def fitted_on(path, **options):
    """As the commands do it."""
    data = read(path, Options(labelled=False, header=True, **options))
    return TableEncoder(data.schema).fit(data.x), data.x


def encoded(encoder, path, **options):
    return encoder.transform(read(path, Options(**options).following(encoder.schema, labelled=False)).x)


def feature(encoder, x, name):
    return x[:, [entry.get("derived") for entry in encoder.describe()].index(name)]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("Unnamed: 0", np.arange(40), "id"),
        ("anything", np.arange(1, 41), "id"),
        ("PatientID", RNG.permutation(10**6)[:40], "id"),
        ("key", [f"{n:x}-a{n}" for n in RNG.integers(0, 10**9, 40)], "id"),
        ("email", [f"user{i}@example.org" for i in range(40)], "id"),
        ("day", np.arange(40), "number"),
        ("salary", RNG.permutation(10**6)[:40], "number"),
        ("store_id", RNG.integers(0, 5, 40), "number"),
        ("zip", np.tile(RNG.integers(10000, 99999, 30), 2), "mixed"),
        ("wait", pd.to_timedelta(NUMBERS, "m"), "number"),
        ("weight", [f"{n} kg" for n in NUMBERS], "number"),
        ("weight", [f"{n} {'kg' if i % 2 else 'lb'}" for i, n in enumerate(NUMBERS)], "mixed"),
        ("lead", [str(n) if n > 40 else "not detected" for n in NUMBERS], "mixed"),
        ("term", ["36 months", "60 months"] * 20, "category"),
        ("age", ["<18", "18-64", ">64", "18-64"] * 10, "category"),
        ("city", ["New York", "San Jose", "Oslo", "Oslo"] * 10, "category"),
        ("version", ["1.2.10", "1.3.11"] * 20, "category"),
        ("when", MOMENTS.dt.date, "date"),
        ("when", MOMENTS.dt.tz_localize("Asia/Tokyo"), "date"),
        ("when", MOMENTS.dt.to_period("M"), "date"),
        ("when", MOMENTS.dt.strftime("%Y%m%d").astype(int), "date"),
        ("remark", [f"the parcel {i} came late" for i in range(40)], "text"),
        ("remark", [f"这个产品{i}非常好用" for i in range(40)], "text"),
        ("when", MOMENTS.dt.to_period("Q").astype(str), "date"),
        ("when", MOMENTS.dt.date.astype("date32[pyarrow]"), "date"),
        ("tags", ["|".join(RNG.choice(["red", "big", "flat", "new", "old"], 4)) for _ in range(40)], "text"),
        ("remark", [None] * 40, "empty"),
    ],
)
def test_what_a_column_is_taken_for(name, values, kind, caplog):
    frame = pd.DataFrame({name: values}).assign(other=0.5)
    encoder = TableEncoder().fit(frame)
    assert encoder.schema[name].type == kind
    assert encoder.transform(frame).shape[1] == len(encoder.describe())
    assert any(entry.get("column") == name for entry in encoder.describe()) == (kind != "id")
    assert (f"column {name!r}: left out" in caplog.text) == (kind == "id")


def test_lists_in_a_frame_are_refused():
    with pytest.raises(InputError, match="column 'a' holds lists"):
        TableEncoder().fit(pd.DataFrame({"a": [[1], [2]]}))


def test_an_identifier_is_not_needed_later_and_may_hold_anything(tmp_path):
    encoder, _ = fitted_on(csv(tmp_path, id=np.arange(40), a=NUMBERS))
    for later in ({}, {"id": ["inf", *range(39)]}, {"extra": ["1,234"] * 40}):
        np.testing.assert_array_equal(encoded(encoder, csv(tmp_path, a=NUMBERS, **later))[:, 0], NUMBERS)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.000+02:00", "%Y/%m/%d %H:%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%m/%d/%y %H:%M", "%d.%m.%y %H:%M"),
        *("%d %b %Y %H:%M", "%B %d, %Y at %H:%M", "%d-%b-%y %H:%M", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S +0000", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_dates_in_any_spelling_give_a_trend_and_cycles(tmp_path, spelling, caplog):
    encoder, frame = fitted_on(csv(tmp_path, when=MOMENTS.dt.strftime(spelling), a=NUMBERS), time=None)
    x = encoder.transform(frame)
    expected = {
        "days since 1970": [moment.timestamp() / 86400 for moment in MOMENTS],
        "weekday, from Monday as 0": [moment.weekday() for moment in MOMENTS],
        "day of the month": [moment.day for moment in MOMENTS],
        "hour": [moment.hour + moment.minute / 60 for moment in MOMENTS],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(feature(encoder, x, name), values, atol=1e-6)
    np.testing.assert_allclose(encoder.transform(frame.assign(when=MOMENTS)), x)
    assert not caplog.text


def test_a_time_alone_has_only_the_days_cycle_and_a_gap_is_flagged():
    frame = pd.DataFrame({"at": ["6:00 am", "18:00", "12:30 AM", None] * 5})
    encoder = TableEncoder().fit(frame)
    x = encoder.transform(frame)[:4]
    assert list(feature(encoder, x, "hour")) == [6, 18, 0.5, 6] and x.shape == (4, 4)
    assert list(feature(encoder, x, "is missing")) == [0, 0, 0, 1]


def test_dates_that_have_lost_their_format_are_refused_unless_they_are_few(tmp_path):
    encoder, _ = fitted_on(csv(tmp_path, when=MOMENTS, a=1))
    for cells in (["2024-05-10", 45422], ["2024-05-10", 45422.5], [None, 19853]):
        with pytest.raises(InputError, match="line 3, column 'when': .* count of days"):
            encoded(encoder, csv(tmp_path, when=cells, a=1))
    with pytest.raises(InputError, match="row 1, column 'when': '45422' looks like a count of days"):
        encoder.transform(pd.DataFrame({"when": [45422], "a": 1}))
    x = encoded(encoder, csv(tmp_path, when=[None, 99999, 0, 45422, *["2024-05-10"] * 5], a=1))
    assert (x[:4] == x[0]).all() and (x[4] != x[0]).any()


@pytest.mark.parametrize("counts", [30, 50, 90])
def test_a_training_column_of_dates_and_counts_of_days_is_refused(tmp_path, counts):
    when = [*pd.date_range("2024-01-01", periods=100 - counts).strftime("%F"), *range(45400, 45400 + counts)]
    with pytest.raises(InputError, match=f"line {102 - counts}, column 'when': '45400' looks like a count"):
        fitted_on(csv(tmp_path, when=when, a=1))


def test_codes_of_five_digits_with_a_few_that_look_like_dates_are_no_dates():
    codes = [*map(str, range(45400, 45497)), "2020-11", "2021-10", "2022-12"]
    encoder = TableEncoder().fit(pd.DataFrame({"part": codes}))
    assert [column.type for column in encoder.schema.features] == ["mixed"]


def test_day_and_month_are_never_swapped_silently(tmp_path, caplog):
    def days(encoder, cells, **options):
        x = encoded(encoder, csv(tmp_path, when=cells, a=1), **options)
        return [str(np.datetime64(int(day), "D")) for day in feature(encoder, x, "days since 1970")]

    unclear = ["01/02/2024", "03/04/2024", "05/06/2024"]
    proven, _ = fitted_on(csv(tmp_path, when=[*unclear, "25/12/2024"], a=1))
    assert days(proven, unclear[:1]) == ["2024-02-01"] and not caplog.text
    assert days(proven, ["01/02/2024", "03/25/2024"]) == ["2024-01-02", "2024-03-25"]
    assert "another way than in training; taking the month first" in caplog.text

    guessed, _ = fitted_on(csv(tmp_path, when=unclear, a=1))
    assert "taking the month first. If that is wrong, give --date-order" in caplog.text
    with pytest.raises(InputError, match="train again with --date-order dmy"):
        days(guessed, ["25/12/2024"])
    told, _ = fitted_on(csv(tmp_path, when=unclear, a=1), date_order="dmy")
    assert days(told, unclear[:1]) == ["2024-02-01"]

    plain, _ = fitted_on(csv(tmp_path, when=["2024-01-01", "2024-05-05"], a=1))
    with pytest.raises(InputError, match="line 2, column 'when': '01/02/2024' may have the day or the month"):
        days(plain, unclear)
    assert days(plain, unclear[:1], date_order="mdy") == ["2024-01-02"]
    with pytest.raises(InputError, match="line 3.*'12/25/2024' has no day first, but.*'25/12/2024' has"):
        fitted_on(csv(tmp_path, when=["25/12/2024", "12/25/2024"], a=1))


@pytest.mark.parametrize(
    "spell",
    [
        *("{} kg".format, "{}mg/dL".format, "{} °C".format, "${}".format, "{}%".format, "{} µg".format),
        lambda n: f"{n} €".replace(".", ","),
    ],
)
def test_numbers_with_a_unit_are_numbers_in_a_file_and_in_a_frame(tmp_path, spell):
    cells = list(map(spell, NUMBERS))
    encoder, frame = fitted_on(csv(tmp_path, a=cells, b=1))
    np.testing.assert_allclose(encoder.transform(frame)[:, 0], NUMBERS)
    frame = pd.DataFrame({"a": cells})
    np.testing.assert_allclose(TableEncoder().fit(frame).transform(frame)[:, 0], NUMBERS)
    with pytest.raises(InputError, match="row 2, column 'a': '3 stone' is not a number"):
        encoder.transform(pd.DataFrame({"a": [cells[0], "3 stone"], "b": 1}))


def test_detection_limits_and_words_among_numbers_lose_no_number(tmp_path, caplog):
    cells = ["<4"] * 25 + ["> 100", *map(str, NUMBERS)]
    encoder, frame = fitted_on(csv(tmp_path, a=cells, b=1))
    np.testing.assert_allclose(encoder.transform(frame)[24:, 0], [2, 105, *NUMBERS])
    assert "limits such as <5" in caplog.text
    encoder, frame = fitted_on(csv(tmp_path, a=["ND"] * 25 + cells[26:], b=1))
    x = encoder.transform(frame)
    np.testing.assert_allclose(feature(encoder, x, "number")[25:], NUMBERS)
    assert list(feature(encoder, x, "has no number")) == [1] * 25 + [0] * 40


@pytest.mark.parametrize("training", [(True, False), ("yes", "no"), (1, 0), ("TRUE", "FALSE"), ("Y", "N")])
def test_truth_values_in_any_spelling(tmp_path, training):
    encoder, frame = fitted_on(csv(tmp_path, a=training * 5, b=1))
    for later in (("True", "False"), (1, 0), (1.0, 0.0), ("YES", "no"), ("t", "f")):
        np.testing.assert_array_equal(
            encoded(encoder, csv(tmp_path, a=later, b=1)), encoder.transform(frame[:2])
        )
        np.testing.assert_array_equal(
            encoder.transform(frame[:2].assign(a=later)), encoder.transform(frame[:2])
        )


def test_a_category_is_found_however_a_spreadsheet_has_rewritten_it(tmp_path):
    frame = pd.DataFrame({"a": ["007", "1.50", "None", "NA", "Oslo"] * 3, "b": 1})
    encoder = TableEncoder().fit(frame)
    later = csv(tmp_path, a=["7", "1.5", "None", "NA", " OSLO "], b=1)
    np.testing.assert_array_equal(encoded(encoder, later), encoder.transform(frame[:5]))
    assert len(np.unique(encoder.transform(frame), axis=0)) == 5


def test_the_decimal_mark_and_the_percent_sign_are_remembered(tmp_path, caplog):
    german, _ = fitted_on(csv(tmp_path, sep=";", a=["1.234,5", "2,5"], b=["1,25", "3,5"]))
    assert encoded(german, csv(tmp_path, sep=";", a=["1.234"], b=["1,234"])).tolist() == [[1234, 1.234]]
    assert encoded(german, csv(tmp_path, a=["1234.5"], b=["1.25"])).tolist() == [[1234.5, 1.25]]
    shares, _ = fitted_on(csv(tmp_path, a=[0.1, 0.9], b=1))
    assert (
        encoded(shares, csv(tmp_path, a=["50%"], b=1))[0, 0] == 0.5 and "dividing them by 100" in caplog.text
    )
    percent, _ = fitted_on(csv(tmp_path, a=["0.1%", "0.9%"], b=1))
    assert encoded(percent, csv(tmp_path, a=[0.5], b=1))[0, 0] == 0.5
    assert "column 'a' has numbers without a unit, and elsewhere with %" in caplog.text


def test_labels_and_tasks_have_one_spelling(tmp_path, caplog):
    data = read(csv(tmp_path, a=1, label=["1", "1.0", "+1", "1", "0", "007"], task=["True", "TRUE", "1"] * 2))
    assert list(data.y) == ["1", "1", "1", "1", "0", "007"] and data.names == ["1"]
    assert "among the labels, counting '+1' as '1', '1.0' as '1'" in caplog.text
    assert list(labels.encode_classes(["2", "2.0", "2", "a", "A"], 5)[0]) == ["2", "A", "a"]
    assert list(labels.positions(np.array([True, "no", 1.0], object), np.array(["false", "true"]))) == [
        1,
        0,
        1,
    ]
    long_codes = ["12345678901234567890", "12345678901234567891"]
    assert list(labels.encode_classes(long_codes, 2)[0]) == long_codes


def test_na_is_no_class_unless_it_is_a_code_among_others(tmp_path):
    for others in (["yes", "no"], ["1", "2"]):
        with pytest.raises(InputError, match="line 3, column 'label': the cell is empty"):
            read(csv(tmp_path, a=1, label=[others[0], "NA", others[1]]))
    assert list(read(csv(tmp_path, a=1, label=["EU", "NA", "AS"])).y) == ["EU", "NA", "AS"]
