"""Finding the time and the subject, and tasks that several columns name."""

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.schema.dependence import Context, with_time_and_subject
from hgnn_jax.schema.schema import Schema
from hgnn_jax.schema.table import Table
from hgnn_jax.schema.task_names import find_tasks
from tests.helpers import coin_flips, shops_by_week

RNG, ROWS = np.random.default_rng(0), 600
STEP, SHOP = np.divmod(np.arange(ROWS), 10)
DAYS = pd.Timestamp("2024") + pd.to_timedelta(STEP, "D")
NOISE, AGE = RNG.normal(size=ROWS), RNG.integers(18, 80, ROWS)


def roles(columns, labels=NOISE, tasks=SHOP, time="auto", subject="auto", types=None, seed=0):
    """The time and the subject that are found in these columns, with the rows shuffled."""
    order = np.random.default_rng(seed).permutation(len(labels))
    table = Table.of(pd.DataFrame(columns).assign(other=np.cos(np.arange(len(labels)))).iloc[order], "X")
    schema = Schema.of_features(table.names).fit(table, types)
    context = Context(np.broadcast_to(tasks, len(labels))[order], np.asarray(labels)[order])
    schema, _ = with_time_and_subject(schema, table, context, time, subject)
    return schema.time, schema.subject


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", DAYS),
        ("Datum", DAYS.strftime("%d.%m.%Y")),
        ("time", 1960 + STEP),
        ("time", 1990 + STEP / 12),
        ("week", STEP + 1),
        ("FiscalYear", 1960 + STEP),
        ("t", STEP - 8),
        ("order_date", 45292 + STEP),  # as Excel counts days
        ("DateOfSale", 45292 + np.arange(ROWS) ** 2 // 300),  # in uneven steps
        ("date", 45292 + np.arange(ROWS) ** 2 // 300),
        ("report_date", DAYS.year * 100 + STEP // 12 * 100 + STEP % 12 + 1),  # 202401
    ],
)
def test_a_time_axis_is_found(name, values):
    assert roles({name: values}) == (name, None)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date_of_birth", DAYS),
        ("DOB", DAYS),
        ("d", pd.Timestamp("1940") + pd.to_timedelta(RNG.integers(0, 22000, ROWS), "D")),
        ("birth_year", 1960 + STEP),
        ("year", RNG.integers(2000, 2015, ROWS)),  # of a car
        ("month", RNG.integers(1, 13, ROWS)),
        ("time", RNG.exponential(9, ROWS)),  # a duration
        ("Time", RNG.choice(np.arange(6, 66, 6), ROWS, p=[0.02] * 5 + [0.3] + [0.02] * 3 + [0.54])),  # a term
        ("time", RNG.integers(1, 90, ROWS).clip(max=60)),  # survival, until the study's end
        ("opens", [f"{n % 24:02}:30" for n in STEP]),
        ("when", DAYS.where(STEP % 2 == 0)),
        ("birth_date", 25569 + STEP),
        ("start_date", 20000 + np.arange(ROWS) ** 2 // 17),  # scattered over 58 years
        ("arrival_date", STEP % 31 + 1),  # a day of the month
        ("sales_to_date", 45292 + STEP),
    ],
)
def test_other_dates_and_numbers_are_no_time_axis(name, values):
    assert roles({name: values}) == (None, None)


def test_beside_a_subject_dates_in_numbers_are_the_time_only_if_they_move():
    assert roles({"patient": SHOP, "visit_date": 45292 + STEP}, tasks=0) == ("visit_date", "patient")
    assert roles({"patient": SHOP, "entry_date": 45292 + SHOP}, tasks=0) == (None, "patient")


def test_a_time_may_have_ever_more_rows():
    assert roles({"time": np.sqrt(np.arange(ROWS)) // 1}, tasks=0) == ("time", None)


@pytest.mark.parametrize("time", ["auto", 0])
@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ("7D", {"year": "%G", "week": "%V"}),
        ("7D", {"Year": "%G", "week_of_year": "%V", "day_of_week": "%u"}),
        ("31D", {"order_year": "%Y", "order_month": "%m"}),
        ("1D", {"yr": "%Y", "day": "%d", "month": "%m"}),
        ("1h", {"day": "%j", "hour": "%H"}),
    ],
)
@pytest.mark.parametrize("spelling", [int, str])
def test_a_time_in_several_columns_orders_the_rows_as_its_dates_do(step, parts, time, spelling):
    dates, coarsest = pd.date_range("2022-12-05", periods=60, freq=step)[STEP], next(iter(parts))
    frame = pd.DataFrame({name: dates.strftime(form).map(spelling) for name, form in parts.items()})
    table = Table.of(frame.astype({coarsest: int}).assign(model_year=2000 + AGE % 9), "X")
    typed = Schema.of_features(table.names).fit(table)
    schema, read = with_time_and_subject(typed, table, Context(SHOP, NOISE), time, "auto")
    assert (schema.time, schema.subject) == (coarsest, None)
    np.testing.assert_array_equal(read[coarsest].rank(method="dense") - 1, STEP)
    for again in (table, Table.of(read, "X")):
        pd.testing.assert_frame_equal(schema.apply(again), read)


@pytest.mark.parametrize(
    ("year", "part", "step", "spelling"),
    [
        ("year", "month", "MS", lambda day: f"{day:%b}"),
        ("Year", "Month", "MS", lambda day: f"{day:%B}".upper()),
        ("year", "month", "MS", lambda day: f"M{day:%m}"),
        ("year", "quarter", "QS", lambda day: f"Q{day.quarter}"),
        ("year", "week", "7D", lambda day: f"Week {day.week}"),
        ("fiscal_year", "week", "7D", lambda day: day.week),
        ("sales_year", "day", "1D", lambda day: day.day_of_year),
    ],
)
def test_the_parts_of_a_time_may_be_words_or_lack_the_years_prefix(year, part, step, spelling):
    dates = pd.date_range("2022-12-05", periods=60, freq=step)[STEP]
    years = dates.isocalendar().year if part == "week" else dates.year
    table = Table.of(pd.DataFrame({year: np.asarray(years, int), part: dates.map(spelling)}), "X")
    typed = Schema.of_features(table.names).fit(table)
    schema, read = with_time_and_subject(typed, table, Context(SHOP, NOISE), "auto", "auto")
    assert (schema.time, schema.subject) == (year, None)
    np.testing.assert_array_equal(read[year].rank(method="dense") - 1, STEP)
    pd.testing.assert_frame_equal(schema.apply(table), read)


def test_a_month_is_not_joined_to_the_year_of_something_else():
    month, model_year = STEP % 12 + 1, 2000 + AGE % 3
    assert roles({"model_year": model_year, "month": np.roll(AGE, 1) % 12 + 1}, tasks=0) == (None, None)
    columns = {"model_year": model_year, "year": 2020 + STEP // 12 % 2, "month": month}
    assert roles(columns, tasks=SHOP + 10 * (STEP // 24)) == ("year", None)
    assert roles({"fiscal_year": 1960 + STEP, "month": AGE % 12 + 1}) == ("fiscal_year", None)


@pytest.mark.slow
def test_a_saved_model_carries_a_trend_from_one_years_weeks_into_the_next(tmp_path, brief_table_model):
    frame = shops_by_week(weeks=116)
    frame = frame.assign(**frame.week.dt.isocalendar()[["year", "week"]].astype(int))
    x, is_later = frame.drop(columns="sales"), frame.year == 2024
    MultiTaskRegressor(task="shop").fit(x[~is_later], frame.sales[~is_later]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.schema_.role["year"] == "time" and "shares_for_later_rows" in model.recipe_
    assert np.abs(model.predict(x[is_later]) - frame.sales[is_later]).mean() < 4  # a year adds 50 or more


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["patient", "subject#", "id", "who", "x7", "Nummer"])
@pytest.mark.parametrize("spelling", [int, "P{}".format, "Mrs A{}a Smith".format])
def test_coin_flips_show_the_subject_under_any_name(name, spelling, seed):
    frame = coin_flips(name, seed=seed)
    frame[name] = frame[name].map(spelling)
    assert roles(frame.drop(columns="outcome"), frame.outcome, 0, seed=seed) == (None, name)


@pytest.mark.parametrize(
    "labels", [AGE > 50, AGE + 0 * NOISE, AGE + 12 * NOISE, np.sin(AGE / 3) + NOISE / 4, NOISE]
)
def test_a_measurement_is_no_subject_however_closely_the_label_follows_it(labels):
    assert roles({"level": AGE}, labels) == (None, None)


def test_copies_of_rows_and_the_tasks_own_ids_are_no_subject():
    twice = pd.DataFrame({"income": RNG.integers(0, 10**5, 300), "other": 0.5}).loc[np.arange(ROWS) // 2]
    table = Table.of(twice, "X")
    context = Context(np.zeros(ROWS), NOISE[np.arange(ROWS) // 2] > 0)
    assert (
        with_time_and_subject(Schema.of_features(table.names).fit(table), table, context, None, "auto")[
            0
        ].subject
        is None
    )
    assert roles({"customer_id": SHOP}) == (None, None)


def test_with_subjects_only_a_date_that_moves_is_the_time():
    patient = np.arange(ROWS) % 50
    entry = pd.Timestamp("2020") + pd.to_timedelta(patient, "D")
    assert roles({"patient": patient, "day": STEP, "date": entry}, tasks=0) == (None, "patient")
    assert roles({"patient": patient, "date": entry, "seen": DAYS}, tasks=0) == ("seen", "patient")
    assert roles({"item_id": patient, "seen": DAYS}, tasks=0) == ("seen", None)  # a series, to be followed
    assert roles({"item_id": patient}, tasks=0) == (None, "item_id")


def test_the_users_word_comes_first():
    columns = {"patient": STEP, "seen": DAYS, "rank": AGE}
    assert roles(columns, time=None, subject=None) == (None, None)
    assert roles(columns, time="RANK", subject=None) == ("rank", None)
    assert roles(columns, time=None, subject=2) == (None, "rank")
    assert roles(columns, types={"patient": "number"}) == ("seen", None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "nope"}, "no column 'nope'"),
        ({"time": "kind"}, "neither dates nor numbers"),
        ({"time": "blank"}, "'blank' is empty, so it cannot be the time"),
        ({"subject": "blank"}, "'blank' is empty, so it cannot be the subject"),
        ({"time": "shop"}, "has the role 'task'"),
        ({"time": "week", "subject": "week"}, "both the time and the subject"),
        ({"subject": np.arange(240)}, "put the values in a column"),
        ({"task": ["shop", "nope"]}, "no column 'nope'"),
    ],
)
def test_a_bad_role_is_refused(settings, message):
    frame = shops_by_week().assign(kind=["a", "b"] * 120, blank=np.nan)
    with pytest.raises(InputError, match=message):
        MultiTaskRegressor(**{"task": "shop"} | settings).fit(frame.drop(columns="sales"), frame.sales)


def test_images_and_matrices_have_no_such_columns_unless_named_by_position(tmp_path):
    frame = coin_flips()
    x, plain = (
        frame.to_numpy()[:, [4, 0, 1, 2, 3]],
        {"sharing": "dmtl", "augment": "none", "steps": 5, "hidden": 2},
    )
    x[:, 0] = 0
    assert (
        MultiTaskClassifier(task=0, subject=4, **plain).fit(x, frame.outcome).schema_.role["4"] == "subject"
    )
    np.savez(tmp_path / "m.npz", x=x, y=frame.outcome)
    with pytest.raises(InputError, match="is no table, so --time and --subject"):
        read(tmp_path / "m.npz", Options(subject="4"))


def test_each_part_of_a_tasks_name_is_matched_on_its_own():
    known = np.array(["north / 007", "south / 12"], object)
    found, is_known = find_tasks(
        np.array(["north / 7", "south / 7", "east / 12", "north", "south / 12.0"]), known, 2
    )
    assert list(found) == [0, -1, -1, -1, 1] and list(is_known) == [True, True, False, False, True]
