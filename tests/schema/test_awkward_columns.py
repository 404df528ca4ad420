"""Columns that are easily misread, each beside the look-alikes that must be left alone."""

import json

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import InputError, MultiTaskRegressor, load
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.methods.multitask.table import trees
from hgnn_jax.methods.multitask.table.forest import Tree, sum_of_trees
from tests.schema.test_columns import MOMENTS, NUMBERS, csv, encoded, feature, fitted_on

RNG = np.random.default_rng(0)


def distinct_rows(x):
    return len(np.unique(x, axis=0))


@pytest.mark.parametrize(
    "values",
    [
        ["AA", "Aa", "aa"],
        ["mW", "MW", "kW"],
        ["250.1", "250.10", "V58.6"],
        ["250", "250.0", "250.00", "V58.6"],
        ["1.1", "1.10", "1.2", "1.9"],
        [*(f"{n}.{n % 7}" for n in range(200, 230)), "250.1", "250.10", "V58.6"],
    ],
)
def test_spellings_that_repeat_stay_apart(tmp_path, values):
    frame = pd.DataFrame({"a": values * 10, "b": 1})
    assert distinct_rows(TableEncoder().fit(frame).transform(frame)) == len(values)
    encoder, _ = fitted_on(csv(tmp_path, **frame))
    assert distinct_rows(encoded(encoder, csv(tmp_path, **frame))) == len(values)


def test_a_rare_or_new_spelling_is_its_category():
    encoder = TableEncoder().fit(pd.DataFrame({"a": ["Red"] * 9 + ["red"] * 3 + ["RED"] + ["blue"] * 5}))
    usual, other, rare, new, blue = encoder.transform(
        pd.DataFrame({"a": ["Red", "red", "RED", "rEd", "blue"]})
    )
    assert [usual.tolist(), other.tolist(), blue.tolist()] == [[0, 1, 0], [0, 1, 1], [1, 0, 0]]
    assert (rare == usual).all() and (new == usual).all()


def test_hundreds_of_codes_that_differ_by_case_are_scored_apart():
    codes = np.array([f"{case}{n}" for n in range(250) for case in "aA"] * 3)
    frame, y = pd.DataFrame({"a": codes}), np.char.isupper(codes).astype(float)
    model = MultiTaskRegressor("dmtl", "none", steps=1, hidden=2).fit(frame, y)
    encoder = model.learnt_.encoder
    assert np.corrcoef(feature(encoder, encoder.transform(frame), "score 0 of its spelling"), y)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        *((name, RNG.permutation(90_000)[:60], "number") for name in ("house_price_index", "ReynoldsNumber")),
        *((name, RNG.permutation(90_000)[:60], "number") for name in ("flow_obs", "world record")),
        *((name, RNG.permutation(90_000)[:60], "id") for name in ("customer_number", "InvoiceNo", "index")),
        ("image_index", np.arange(500, 560), "id"),
        ("timestamp", 1_700_000_000 + RNG.permutation(10**7)[:60], "date"),
        ("revenue", 1_700_000_000 + RNG.permutation(10**7)[:60], "number"),
        ("barcode", 20230000000000 + RNG.permutation(10**6)[:60] * 9973, "number"),
        ("rating", ["*", "**", "***"] * 20, "category"),
        ("protein", ["0", "+", "++"] * 20, "category"),
        ("dose", ["0.5", "0.50", "1.5", "1.50", "2", "2.00"] * 10, "number"),
        ("price", [f"{'$€'[i % 2]}{n}" for i, n in enumerate(NUMBERS)], "mixed"),
    ],
)
def test_names_and_cells_that_only_look_like_something_else(name, values, kind):
    assert TableEncoder().fit(pd.DataFrame({name: values, "b": 0.5})).schema[name].type == kind


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S+0200", "%Y%m%d_%H%M%S", "%Y%m%d-%H%M%S"),
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d %H%M", "%Y-%m-%d-%H:%M:%S", "%Y-%m-%d_%H-%M-%S"),
        *("%Y-%m-%d-%H.%M.%S.%f", "%Y:%m:%d %H:%M:%S", "%Y-%m-%d %H:%M:%S,000", "%Y.%m.%d.%H.%M.%S"),
        *("%Y_%m_%d_%H_%M", "%Y-%m-%dT%Hh%Mm%Ss", "%d%b%Y:%H:%M:%S", "%Y%m%d%H%M%S000"),
        *("%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)"),
        *(1, 1000, 10**9),
    ],
)
def test_timestamps_as_machines_write_them(tmp_path, spelling):
    seconds = (MOMENTS - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    cells = MOMENTS.dt.strftime(spelling) if isinstance(spelling, str) else seconds * spelling
    encoder, frame = fitted_on(csv(tmp_path, time=cells, a=NUMBERS))
    np.testing.assert_allclose(feature(encoder, encoder.transform(frame), "days since 1970"), seconds / 86400)
    np.testing.assert_array_equal(
        encoded(encoder, csv(tmp_path, time=cells[:1], a=NUMBERS[0])), encoder.transform(frame)[:1]
    )


FORMS = {
    "typed": lambda at: at,
    "ISO": lambda at: at.astype(str),
    "compact": lambda at: at.dt.strftime("%Y%m%dT%H%M%S%z"),
    "named": lambda at: at.dt.strftime("%a %b %d %H:%M:%S %Z %Y"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "UTC"])
def test_the_same_moments_in_any_zone_are_on_trainings_clock(zone, form):
    at = MOMENTS.dt.tz_localize("UTC").dt.tz_convert(zone)
    encoder = TableEncoder().fit(FORMS[form](at).to_frame("at"))
    later = [write(at.dt.tz_convert(other)) for write in FORMS.values() for other in ("UTC", "Europe/Berlin")]
    for cells in (*later, at.dt.tz_localize(None)):
        hours = feature(encoder, encoder.transform(cells.to_frame("at")), "hour")
        np.testing.assert_allclose(hours, at.dt.hour + at.dt.minute / 60, atol=1e-6)


def test_small_values_of_a_wide_column_stay_apart_and_other_columns_get_no_logarithm():
    rng = np.random.default_rng(0)
    sizes = np.sort(10 ** rng.uniform(-40, 0, 500))
    few = np.where(np.arange(500) < 15, sizes, np.linspace(0.01, 1, 500))
    ordinary = [rng.normal(size=500), rng.lognormal(size=500), rng.poisson(2, 500), rng.random(500)]
    x = np.column_stack([*ordinary, sizes, -sizes, few])
    scaling = fit_scaling(x, "auto", is_table=True)
    scaled = scaling.transform(x)
    assert scaling.logged == (4, 5, 6) and scaling.inputs == 7
    np.testing.assert_allclose(np.corrcoef(scaled[:, 7:9].T, np.log(sizes))[-1, :2], [1, -1], atol=1e-6)
    assert np.isfinite(scaling.transform(np.zeros((1, 7)))).all()
    assert not fit_scaling(x, "columns", is_table=True).logged


@pytest.mark.parametrize("gap", [1.0, 1e-6, float(np.spacing(np.float32(1)))])
def test_a_threshold_leaves_the_value_that_it_sits_on_and_never_passes_the_next(gap):
    values = np.array([0, 1, 1 + gap], np.float32)
    children, is_leaf = np.array([[1, 2], [0, 0], [0, 0]]), np.array([False, True, True])
    tree = Tree(np.zeros(3, int), np.ones(3), children, is_leaf, np.arange(3.0)[:, None], 1)
    (moved,) = trees._with_midway_thresholds([tree], values[:, None])
    in_float32 = moved._replace(threshold=np.float32(moved.threshold))
    assert sum_of_trees([in_float32], values[:, None]).ravel().tolist() == [1, 1, 2]
    assert moved.threshold[0] == pytest.approx(1 + 0.5031831 * gap, abs=2e-7)  # just past halfway


@pytest.mark.parametrize("sep", [";", ",", "\t"])
@pytest.mark.parametrize("unit", ["", " €"])
def test_points_beside_whole_hundreds_mark_thousands(tmp_path, sep, unit):
    cells, values = [f"{n}{unit}" for n in ("850", "1.250", "12.005", "999")], [850, 1250, 12005, 999]
    path = csv(tmp_path, sep=sep, a=cells, b=["1.5", "2", "3", "4"])
    encoder, frame = fitted_on(path)
    assert list(frame.a) == values and list(frame.b) == [1.5, 2, 3, 4]
    assert encoded(encoder, csv(tmp_path, sep=sep, a=["2.125"], b=["2.125"])).tolist() == [[2125, 2.125]]
    frame = pd.DataFrame({"a": cells})
    assert list(TableEncoder().fit(frame).transform(frame)[:, 0]) == values


def test_points_are_asked_about_only_where_nothing_tells(tmp_path):
    unclear = ["1.250", "2.375", "10.500"]
    with pytest.raises(InputError, match="line 2, column 'a': '1.250' has a point .* --decimal"):
        fitted_on(csv(tmp_path, sep=";", a=unclear, b=1))
    for mark, first in ((",", 1250), (".", 1.25)):
        encoder, frame = fitted_on(csv(tmp_path, sep=";", a=unclear, b=1), decimal=mark)
        assert frame.a[0] == encoded(encoder, csv(tmp_path, sep=";", a=unclear, b=1))[0, 0] == first
    for sep, a, b in (
        (",", unclear, 1),
        (";", unclear, 0.5),
        (";", ["1.250", "0.375"], 1),
        (",", ["1.250", "2"], 1),
    ):
        assert fitted_on(csv(tmp_path, sep=sep, a=a, b=b))[1].a[0] == 1.25


def test_points_mark_thousands_in_labels_and_in_one_file_of_several(tmp_path):
    rents = np.arange(700, 1500, 25)
    csv(
        tmp_path,
        "de.csv",
        ";",
        a=[f"{n:,}".replace(",", ".") for n in rents],
        label=[f"{n:,}".replace(",", ".") for n in rents],
    )
    csv(tmp_path, "en.csv", a=rents + 0.5, label=rents + 0.5)
    data = read(tmp_path)
    assert list(data.x.a) == list(map(float, data.y)) == [*rents, *(rents + 0.5)]


@pytest.mark.parametrize(
    "mark", ["***", "*", "#DIV/0!", "#VALUE!", "#WERT!", "#NV", "####", "---", "Err:502", "n.a."]
)
@pytest.mark.parametrize("count", [1, 30])
def test_what_stands_in_for_a_number_is_a_gap(tmp_path, mark, count):
    cells = [mark] * count + list(map(str, NUMBERS))
    encoder, frame = fitted_on(csv(tmp_path, a=cells, b=1))
    np.testing.assert_array_equal(frame.a, [np.nan] * count + list(NUMBERS))
    np.testing.assert_array_equal(
        encoded(encoder, csv(tmp_path, a=[mark], b=1)), encoder.transform(frame[:1])
    )
    assert TableEncoder().fit(pd.DataFrame({"a": cells})).schema["a"].type == "number"


def test_the_users_own_marks_are_gaps_in_every_later_table(tmp_path):
    cells = ["-200", "-200.0", "N.D.", *map(str, NUMBERS)]
    encoder, frame = fitted_on(csv(tmp_path, a=cells, b=1), missing=("-200", "n.d."))
    np.testing.assert_array_equal(frame.a, [np.nan] * 3 + list(NUMBERS))
    gap = encoder.transform(frame[:1])
    np.testing.assert_array_equal(encoder.transform(pd.DataFrame({"a": [-200.0], "b": 1})), gap)
    np.testing.assert_array_equal(encoded(encoder, csv(tmp_path, a=["gone"], b=1), missing=("gone",)), gap)
    matrix = np.append(-200, NUMBERS)[:, None]
    assert TableEncoder(missing=("-200",)).fit(matrix).transform(matrix[:1]).tolist() == [
        [np.median(NUMBERS), 1]
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["1 day, 2:30:00", "0:00:30"],
        ["26:30:00", "00:00:30"],
        ["1 days 02:30:00", "0 days 00:00:30"],
        ["P1DT2H30M", "PT30S"],
    ],
)
def test_durations_in_text_are_seconds(tmp_path, cells):
    encoder, frame = fitted_on(csv(tmp_path, a=cells, b=1))
    assert list(frame.a) == [95_400, 30] and encoded(encoder, csv(tmp_path, a=cells[1:], b=1))[0, 0] == 30


def test_shares_become_trainings_percentages_once_and_another_currency_is_refused(tmp_path):
    encoder, _ = fitted_on(csv(tmp_path, a=["10%", "90%"], b=["$1", "$2"]))
    for cell, value in ((0.5, 50), (0.005, 0.5), ("0.5%", 0.5), (50, 50)):
        assert encoded(encoder, csv(tmp_path, a=[cell], b=1))[0, 0] == value
    assert encoder.transform(pd.DataFrame({"a": [0.5], "b": 1}))[0, 0] == 50
    with pytest.raises(InputError, match=r"'€2' is not a number in \$"):
        encoded(encoder, csv(tmp_path, a=["5%"], b=["€2"]))


def test_a_saved_model_has_only_salted_digests_of_identifiers(tmp_path):
    i = np.arange(900)
    frame = pd.DataFrame(
        {
            "contact": [f"user{n}@private.example" for n in i % 6],
            "owner": [f"Secret {chr(97 + n)}name" for n in i % 24],
            "patient": [f"secret-{n}" for n in i % 5],
            "badge": [f"{'secret' if n % 2 else 'SECRET'}{n % 75:04}" for n in i],
            "token": ["secret" + "".join(chr(97 + int(c)) for c in str(n)) for n in i % 300],
            "account_no": [f"{n:07}" for n in 77_001 + i % 30],
            "colour": np.where(i % 2, "red", "blue"),
        }
    )
    saved = []
    for name in "ab":
        model = MultiTaskRegressor("dmtl", "none", steps=1, hidden=2).fit(frame, i % 7 / 2)
        model.save(tmp_path / name)
        text = (tmp_path / name / "model.json").read_text().lower()
        assert '"red"' in text and not any(part in text for part in ("secret", "@private", '77002"'))
        saved.append(set(json.loads(text)["learnt"]["encoder"]["categories"]["patient"]))
        np.testing.assert_array_equal(load(tmp_path / name).predict(frame), model.predict(frame))
    assert len(saved[0]) == 5 and saved[0].isdisjoint(saved[1])
    encoder = load(tmp_path / "a").learnt_.encoder
    retyped = frame.assign(contact=frame.contact.str.upper(), account_no=frame.account_no.astype(int))
    np.testing.assert_array_equal(encoder.transform(retyped), encoder.transform(frame))
    columns = [entry.get("column") for entry in encoder.describe()]
    for name in frame.columns.drop("token"):
        assert distinct_rows(encoder.transform(frame)[:, np.array(columns) == name]) == frame[name].nunique()
